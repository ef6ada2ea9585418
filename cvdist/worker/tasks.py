"""The functions that Dask calls. Arguments and results are bytes, so the scheduler imports nothing."""

import pickle
from contextlib import suppress

import cloudpickle
from distributed import get_worker

from cvdist.pairs import Batch, Outcome
from cvdist.worker.bench import Bench
from cvdist.worker.isolation import run_isolated
from cvdist.worker.parcel import Parcel


def open_bench(context: bytes) -> Bench:
    return Bench(pickle.loads(context), [])


def add_file(bench: Bench, path: str, sizes: list[int]) -> Bench:
    return _add(bench, (path, sizes))


def add_frames(bench: Bench, *frames: object) -> Bench:
    return _add(bench, list(frames))


def _add(bench: Bench, parcel: Parcel) -> Bench:
    bench.parcels.append(parcel)
    return bench


def run_batch(bench: Bench, packed: bytes) -> bytes:
    batch: Batch = pickle.loads(packed)
    worker = get_worker()
    if batch.isolated:
        task = worker.state.tasks[worker.get_current_task()]
        limit = worker.memory_manager.memory_limit
        reply = run_isolated(bench, batch, limit, is_cancelled=lambda: task.state == "cancelled")
    else:
        with suppress(Exception):  # `run` reports it
            bench.desk().threaded = worker.state.nthreads > 1
        outcomes: list[Outcome] = []
        reply = bench.run(batch, outcomes.append, lambda: None)
        reply.outcomes = outcomes
    return cloudpickle.dumps(reply)
