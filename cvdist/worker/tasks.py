"""The functions that Dask calls. Arguments and results are bytes, so the scheduler imports nothing."""

import pickle
from contextlib import suppress

from distributed import get_worker

from cvdist.pairs import Batch, Outcome
from cvdist.usercode import NamesInUse
from cvdist.worker.isolation import run_isolated
from cvdist.worker.payload import Payload, pack_result
from cvdist.worker.state import WorkerState


def add_payloads(state: WorkerState | bytes, *payloads: Payload) -> WorkerState:
    """Add to a worker's state, which the first call makes from its packed context."""
    if isinstance(state, bytes):
        state = WorkerState(pickle.loads(state))
    state.payloads += payloads
    return state


def run_batch(state: WorkerState, packed: bytes) -> list[bytes]:
    """Any separately packed outcomes, and last the packed reply."""
    batch: Batch = pickle.loads(packed)
    worker = get_worker()
    if not batch.isolated:
        with suppress(Exception):  # `run_on_worker` meets it again, and reports it
            try:
                state.unpack()
            except NamesInUse:
                batch.isolated = True
    if batch.isolated:
        task, limit = worker.state.tasks[worker.get_current_task()], worker.memory_manager.memory_limit
        return run_isolated(state, batch, worker.local_directory, limit, lambda: task.state == "cancelled")
    state.threaded = worker.state.nthreads > 1
    outcomes: list[Outcome] = []
    reply = state.run_on_worker(batch, outcomes.append)
    reply.outcomes = outcomes
    return [pack_result(reply)]
