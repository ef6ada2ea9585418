"""Keeping every slot busy until no pair is pending. At most two tasks per slot are in flight."""

import logging
import time
from collections import Counter
from collections.abc import Callable

from tblib import Traceback

from cvdist.engine.pending import PendingPairs
from cvdist.engine.pool import Event, Pool, Slot
from cvdist.engine.step_holders import StepHolders
from cvdist.pairs import Outcome, PairRef
from cvdist.signals import raise_if_asked_to_stop

logger = logging.getLogger(__name__)

Finished = list[tuple[PairRef, Outcome]]

BUDGET_CHECK_SECONDS = 0.02
MOST_TURNS_IN_A_ROW = 20  # the scheduler remembers every task in a chain of batches that wait for each other


class Dispatcher:
    """Owns the batches that are in flight in one round. It moves pairs between `PendingPairs` and a `Pool`."""

    def __init__(
        self,
        pool: Pool,
        pending: PendingPairs,
        holders: StepHolders,
        fit_timeout: float | None,
        deadline: float | None,
        notes_files: bool,
    ) -> None:
        self._pool, self._pending, self._fit_timeout, self._deadline = pool, pending, fit_timeout, deadline
        self._holders, self._notes_files = holders, notes_files
        self._in_flight: Counter[Slot] = Counter()
        self._in_a_row: Counter[Slot] = Counter()
        self._slots: list[Slot] = []
        self._next_budget_check = 0.0
        self.on_start: Callable[[list[PairRef]], object] = lambda items: None

    def run(self, record: Callable[[Finished, int], None]) -> list[PairRef]:
        """Pass each outcome to `record`, with the number of workers. Returns the pairs that there was no time for."""
        late: list[PairRef] = []
        while self._pending.pending or self._in_flight:
            raise_if_asked_to_stop()
            if self._budget_is_spoken_for():
                late, self._deadline = self._pending.drop_unbegun(), None
                continue
            self._fill()
            self._pool.show(self._pending.backlog())
            events = self._pool.wait()
            record([each for event in events for each in self._settle(event)], self._pool.count_workers())
            for _, _, reply in events:
                if reply and reply.raised:
                    if reply.traceback:
                        reply.raised.__traceback__ = Traceback.from_dict(reply.traceback).as_traceback()
                    raise reply.raised
        self._pool.show(None)
        return late

    def _fill(self) -> None:
        slots = self._pool.slots()
        if slots != self._slots:
            for gone in set(self._slots).difference(slots):
                self._pending.release(gone)
            self._slots = slots
            self._holders.keep_only({slot.worker for slot in slots})
        for slot in slots:
            if not self._in_flight[slot] and not self._send(slot, ahead=False):
                break  # nothing for this one; only slots with a group of their own may still have work
        for slot in slots:
            if not self._in_flight[slot] and self._pending.has_group(slot):
                self._send(slot, ahead=False)
            elif self._in_flight[slot] == 1 and self._may_queue(slot):
                self._send(slot, ahead=True)

    def _may_queue(self, slot: Slot) -> bool:
        return slot.can_queue and self._deadline is None and self._in_a_row[slot] < MOST_TURNS_IN_A_ROW

    def _send(self, slot: Slot, ahead: bool) -> bool:
        batch = self._pending.take(slot, len(self._slots), ahead)
        if batch is None:
            return False
        batch.slot, batch.timeout, batch.notes_files = slot.number, self._fit_timeout, self._notes_files
        batch.isolated |= self._fit_timeout is not None
        batch.takes_turns |= batch.isolated
        batch.holders = self._holders.of(batch.items)
        self._in_flight[slot] += 1
        self._in_a_row[slot] = self._in_a_row[slot] + 1 if ahead and batch.takes_turns else 0
        self.on_start(batch.items)
        self._pool.submit(slot, batch)
        return True

    def _settle(self, event: Event) -> Finished:
        slot, batch, reply = event
        self._in_flight[slot] -= 1
        if not self._in_flight[slot]:
            del self._in_flight[slot]
        if reply is None:
            logger.info("The worker %s was lost. Its %d pairs run again.", slot.worker, len(batch.items))
            self._pending.release(slot)
            return self._pending.lost(batch)
        self._holders.learn(reply.stored)
        finished = list(zip(batch.items, reply.outcomes))
        for item, outcome in finished:
            self._pending.finished(item, outcome)
        rest = batch.items[len(finished) :]
        if reply.fault and rest:
            self._pending.give_back(slot, rest[1:])
            if verdict := self._pending.fault(slot, rest[0], reply.fault):
                verdict.seconds = (self._fit_timeout or 0.0) if verdict.status == "timeout" else 0.0
                verdict.started = time.time() - verdict.seconds
                verdict.fit_time = verdict.seconds
                finished.append((rest[0], verdict))
            else:
                logger.info("A pair runs again by itself, because %s.", reply.fault.cause.splitlines()[-1])
        else:
            self._pending.give_back(slot, rest)
        if slot not in self._slots:
            self._pending.release(slot)
        for _, outcome in finished:
            outcome.worker = slot.worker
        return finished

    def _budget_is_spoken_for(self) -> bool:
        """Whether the candidates that have begun will use up the time."""
        now = time.monotonic()
        if self._deadline is None or not self._pending.begun or now < min(self._next_budget_check, self._deadline):
            return False
        self._next_budget_check = now + BUDGET_CHECK_SECONDS + self._pending.pending * 1e-5
        return now + self._pending.seconds_owed() / max(1, len(self._pool.slots())) >= self._deadline
