"""The functions that Dask calls. Arguments and results are bytes, so the scheduler imports nothing."""

import pickle

from distributed import get_worker

from cvdist.pairs import Batch, Outcome
from cvdist.usercode import NamesInUse
from cvdist.worker.bench import Bench, pack_result
from cvdist.worker.isolation import run_isolated
from cvdist.worker.parcel import Parcel


def supply(bench: Bench | bytes, *parcels: Parcel) -> Bench:
    """Add parcels to a bench, which the first call makes from its packed context."""
    if isinstance(bench, bytes):
        bench = Bench(pickle.loads(bench), [])
    bench.parcels += parcels
    return bench


def run_batch(bench: Bench, packed: bytes) -> list[bytes]:
    """Any separately packed outcomes, and last the packed reply."""
    batch: Batch = pickle.loads(packed)
    worker = get_worker()
    if not batch.isolated:
        try:
            bench.desk().threaded = worker.state.nthreads > 1
        except NamesInUse:
            batch.isolated = True
        except Exception:
            pass  # `run` reports it
    if batch.isolated:
        task = worker.state.tasks[worker.get_current_task()]
        return run_isolated(bench, batch, worker.memory_manager.memory_limit, lambda: task.state == "cancelled")
    outcomes: list[Outcome] = []
    reply = bench.run(batch, outcomes.append, lambda: None)
    reply.outcomes = outcomes
    return [pack_result(reply)]
