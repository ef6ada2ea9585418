"""Where batches run, as the dispatcher sees it: in this process, on a joblib backend, or on Dask."""

import warnings
from contextlib import ExitStack
from typing import Any, NamedTuple, Protocol

import joblib
from sklearn import config_context, get_config

from cvdist.cluster.base import Cluster, JoblibBackend
from cvdist.engine.demand import Backlog
from cvdist.pairs import Batch, Reply, RoundInputs, SearchData
from cvdist.usercode import Sources
from cvdist.worker import fit_context
from cvdist.worker.state import Context, WorkerState


class Slot(NamedTuple):
    """Room for one fit at a time."""

    worker: str
    number: int
    can_queue: bool = False  # a second batch sent to it waits for a free thread


class Event(NamedTuple):
    """A batch has come back."""

    slot: Slot
    batch: Batch
    reply: Reply | None  # None: the worker was lost


class Pool(Protocol):
    """Owns the workers' side of one search."""

    def add(self, inputs: RoundInputs) -> None: ...

    def slots(self) -> list[Slot]: ...

    def count_workers(self) -> int: ...

    def submit(self, slot: Slot, batch: Batch) -> None: ...

    def show(self, backlog: Backlog | None) -> None:
        """Tell whoever may add workers what is left of the round, or that it is over."""

    def wait(self) -> list[Event]:
        """What has finished. Returns within a moment even if nothing has."""

    def close(self) -> None: ...


class InProcess:
    """Runs each batch in the calling thread."""

    def __init__(self, data: SearchData) -> None:
        self._state = WorkerState(Context(get_config()))
        self._state.add(data)
        self._submitted: list[tuple[Slot, Batch]] = []

    def add(self, inputs: RoundInputs) -> None:
        self._state.add(inputs)

    def slots(self) -> list[Slot]:
        return [Slot("driver", 0)]

    def count_workers(self) -> int:
        return 1

    def submit(self, slot: Slot, batch: Batch) -> None:
        self._submitted.append((slot, batch))

    def show(self, backlog: Backlog | None) -> None:
        """There are no more workers to be had."""

    def wait(self) -> list[Event]:
        slot, batch = self._submitted.pop()
        return [Event(slot, batch, _run(self._state, batch, list(warnings.filters)))]

    def close(self) -> None:
        self._state.caches.clear()


class JoblibPool(InProcess):
    """Runs batches on the joblib backend that the caller has chosen, a wave at a time."""

    def __init__(self, data: SearchData, workers: int, backend: str | None = None) -> None:
        super().__init__(data)
        self._state.threaded = True
        self._stack, self._workers = ExitStack(), workers
        self._parallel = self._stack.enter_context(joblib.Parallel(workers, backend, batch_size=1))

    def slots(self) -> list[Slot]:
        return [Slot("joblib", number) for number in range(2 * self._workers)]  # so that a wave ends more evenly

    def count_workers(self) -> int:
        return self._workers

    def wait(self) -> list[Event]:
        wave, self._submitted, filters = self._submitted, [], list(warnings.filters)
        replies = self._parallel(joblib.delayed(_run)(self._state, batch, filters) for _, batch in wave)
        return [Event(slot, batch, reply) for (slot, batch), reply in zip(wave, replies)]

    def close(self) -> None:
        super().close()
        self._stack.close()


def _run(state: WorkerState, batch: Batch, filters: list[Any]) -> Reply:
    reply = Reply()
    try:
        with fit_context.in_driver(filters), config_context(**state.context.config):
            state.run(batch, reply.outcomes.append)
    except BaseException as error:  # raised again once the finished pairs are saved
        reply.raised = error
    return reply


def open_pool(cluster: Cluster | JoblibBackend | None, data: SearchData, sources: Sources, timeout: float) -> Pool:
    if getattr(data.X, "is_streamed", False):
        from cvdist.engine.streaming import StreamingPool

        return StreamingPool(data)
    if cluster is None:
        return InProcess(data)
    if isinstance(cluster, JoblibBackend):
        return JoblibPool(data, cluster.workers)
    from cvdist.engine.dask_pool import DaskPool  # a search in this process never imports Dask

    return DaskPool(cluster, data, sources, timeout)
