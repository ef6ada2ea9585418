"""Where batches run, as the dispatcher sees it, and the simplest such place: this process."""

import warnings
from typing import NamedTuple, Protocol

from cvdist.pairs import Batch, Reply, Study
from cvdist.worker import guard
from cvdist.worker.desk import Desk, Supplies


class Slot(NamedTuple):
    """Room for one fit at a time."""

    worker: str
    number: int
    can_queue: bool = False  # a second batch sent to it waits for the first


class Event(NamedTuple):
    slot: Slot
    batch: Batch
    reply: Reply | None  # None: the worker was lost


class Pool(Protocol):
    def stock(self, supplies: Supplies) -> None: ...

    def slots(self) -> list[Slot]: ...

    def submit(self, slot: Slot, batch: Batch) -> None: ...

    def wait(self) -> list[Event]:
        """What has finished. Returns within a moment even if nothing has."""

    def close(self) -> None: ...


class InProcess:
    def __init__(self, study: Study) -> None:
        self._desk = Desk(study)
        self._next: list[tuple[Slot, Batch]] = []

    def stock(self, supplies: Supplies) -> None:
        self._desk.stock(supplies)

    def slots(self) -> list[Slot]:
        return [Slot("driver", 0)]

    def submit(self, slot: Slot, batch: Batch) -> None:
        self._next.append((slot, batch))

    def wait(self) -> list[Event]:
        slot, batch = self._next.pop()
        reply = Reply()
        try:
            with guard.in_driver(list(warnings.filters)):
                for outcome in self._desk.work(batch):
                    reply.outcomes.append(outcome)
        except BaseException as error:  # raised again once the finished pairs are saved
            reply.raised = error
        return [Event(slot, batch, reply)]

    def close(self) -> None:
        self._desk.trails.clear()
