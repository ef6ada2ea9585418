"""Keeping every slot busy until the backlog is empty. At most two tasks per slot are in flight."""

import time
from collections import Counter
from collections.abc import Callable

from tblib import Traceback

from cvdist.engine.backlog import Backlog
from cvdist.engine.pool import Event, Pool, Slot
from cvdist.pairs import OUT_OF_TIME, Item, Outcome

Finished = list[tuple[Item, Outcome]]

BUDGET_CHECK_SECONDS = 0.1


class Dispatcher:
    def __init__(self, pool: Pool, backlog: Backlog, fit_timeout: float | None, deadline: float | None) -> None:
        self._pool, self._backlog, self._fit_timeout, self._deadline = pool, backlog, fit_timeout, deadline
        self._in_flight: Counter[Slot] = Counter()
        self._slots: list[Slot] = []
        self._next_budget_check = 0.0

    def run(self, record: Callable[[Finished, int], None]) -> None:
        while self._backlog.pending or self._in_flight:
            if skipped := self._skipped_for_time():
                record(skipped, len(self._slots))
                continue
            self._fill()
            events = self._pool.wait()
            record([each for event in events for each in self._settle(event)], len(self._slots))
            for _, _, reply in events:
                if reply and reply.raised:
                    if reply.traceback:
                        reply.raised.__traceback__ = Traceback.from_dict(reply.traceback).as_traceback()
                    raise reply.raised

    def _fill(self) -> None:
        slots = self._pool.slots()
        if slots != self._slots:
            for gone in set(self._slots).difference(slots):
                self._backlog.release(gone)
            self._slots = slots
        for slot in slots:
            if not self._in_flight[slot] and not self._send(slot, ahead=False):
                break  # nothing for this one; only slots with a lane of their own may still have work
        for slot in slots:
            if not self._in_flight[slot] and self._backlog.has_lane(slot):
                self._send(slot, ahead=False)
            elif self._in_flight[slot] == 1 and slot.can_queue and self._deadline is None:
                self._send(slot, ahead=True)

    def _send(self, slot: Slot, ahead: bool) -> bool:
        batch = self._backlog.take(slot, len(self._slots), ahead)
        if batch is None:
            return False
        batch.slot, batch.timeout = slot.number, self._fit_timeout
        batch.isolated |= self._fit_timeout is not None
        self._in_flight[slot] += 1
        self._pool.submit(slot, batch)
        return True

    def _settle(self, event: Event) -> Finished:
        slot, batch, reply = event
        self._in_flight[slot] -= 1
        if not self._in_flight[slot]:
            del self._in_flight[slot]
        if reply is None:
            self._backlog.release(slot)
            return self._backlog.lost(batch)
        finished = list(zip(batch.items, reply.outcomes))
        for item, outcome in finished:
            self._backlog.finished(item, outcome)
        rest = batch.items[len(finished) :]
        if reply.fault and rest:
            self._backlog.give_back(slot, rest[1:])
            if verdict := self._backlog.fault(slot, rest[0], reply.fault):
                verdict.seconds = (self._fit_timeout or 0.0) if verdict.status == "timeout" else 0.0
                verdict.started = time.time() - verdict.seconds
                finished.append((rest[0], verdict))
        else:
            self._backlog.give_back(slot, rest)
        if slot not in self._slots:
            self._backlog.release(slot)
        for _, outcome in finished:
            outcome.worker = slot.worker
        return finished

    def _skipped_for_time(self) -> Finished:
        """Stop starting candidates once those begun will use up the budget."""
        now = time.monotonic()
        if self._deadline is None or not self._backlog.begun or now < min(self._next_budget_check, self._deadline):
            return []
        self._next_budget_check = now + BUDGET_CHECK_SECONDS + self._backlog.pending * 1e-5
        if now + self._backlog.seconds_owed() / max(1, len(self._slots)) < self._deadline:
            return []
        self._deadline = None
        return [(item, Outcome("skipped", error=OUT_OF_TIME)) for item in self._backlog.drop_unbegun()]
