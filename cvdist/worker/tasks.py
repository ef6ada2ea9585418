"""The functions that Dask calls. Arguments and results are bytes, so the scheduler imports nothing."""

import pickle
import weakref
from contextlib import suppress
from pathlib import Path

from distributed import get_worker

from cvdist.pairs import Batch, Outcome
from cvdist.usercode import NamesInUse
from cvdist.worker import payload
from cvdist.worker.isolation import run_isolated
from cvdist.worker.payload import OnDisk, Payload, SharedFrames, pack_result
from cvdist.worker.state import Context, WorkerState
from cvdist.worker.step_store import StepStore


class StateOnDask(WorkerState):
    """The state that a Dask worker holds as the result of a task, and passes to each batch."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.step_store: StepStore = StepStore()

    def __call__(self, packed: bytes, earlier: object = None) -> list[bytes]:
        """Run a batch, once an `earlier` one has ended. Returns any separately packed outcomes, and last the reply."""
        batch: Batch = pickle.loads(packed)
        worker = get_worker()
        if not batch.isolated:
            with suppress(Exception):  # `run_on_worker` meets it again, and reports it
                try:
                    self.unpack()
                except NamesInUse:
                    batch.isolated = True
        if batch.isolated:
            task, limit = worker.state.tasks[worker.get_current_task()], worker.memory_manager.memory_limit
            return run_isolated(self, batch, worker.local_directory, limit, lambda: task.state == "cancelled")
        self.threaded = worker.state.nthreads > 1
        outcomes: list[Outcome] = []
        reply = self.run_on_worker(batch, outcomes.append)
        reply.outcomes, reply.stored = outcomes, self.step_store.news()
        return [pack_result(reply)]


def hold(shared: SharedFrames) -> OnDisk | None:
    """Keep a payload for this machine's other workers."""
    return shared.move_to_disk(get_worker().local_directory)


def link(stored: OnDisk) -> OnDisk | None:
    """This worker's own name for a payload that another holds. `add_payloads` takes it over."""
    return payload.linked(stored, get_worker().local_directory)


def add_payloads(state: WorkerState | bytes, *payloads: Payload | SharedFrames) -> WorkerState:
    """Add to a worker's state, which the first call makes from its packed context."""
    if isinstance(state, bytes):
        state = StateOnDask(pickle.loads(state))
    for each in payloads:
        if isinstance(each, SharedFrames):
            state.held.append(each)
        elif isinstance(each, tuple) and Path(each[0]).parent == Path(get_worker().local_directory):
            weakref.finalize(state, payload.remove, each[0])
        state.payloads.append(each.on_disk or each.frames if isinstance(each, SharedFrames) else each)
    return state
