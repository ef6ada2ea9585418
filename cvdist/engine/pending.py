"""Which pairs a free worker slot gets next. Pure bookkeeping: it knows nothing of Dask.

A slot keeps to its group, because its worker holds that group's shared work. An idle slot takes over the end of
another's group only where that finishes sooner in spite of repeating the shared work.
"""

import math
import time
from collections import Counter, deque
from collections.abc import Hashable, Iterator
from itertools import accumulate, islice

from cvdist.engine.costs import Costs
from cvdist.engine.demand import Backlog
from cvdist.pairs import Batch, Fault, Outcome, PairRef

BATCH_SECONDS = 0.35  # so a pair of 0.2 s or more travels by itself
SHORTEST_BATCH_SECONDS = 0.06
MAX_BATCH = 1000
LOOK_AHEAD = 64
MOST_WAVES_HELD_BACK, ENOUGH_TO_EVEN_OUT = 4, 200
WORTH_STEALING_SECONDS = 0.02
TASK_SECONDS = 0.005  # of the driver's time
TURN_SECONDS = 0.02  # what it costs a batch to wait for the one before
MAX_UNEXPLAINED_DEATHS = 4
MAX_WORKERS_LOST = 12

PairGroup = deque[PairRef]


class PendingPairs:
    """Owns the pairs of one round that no worker has now, and what is known of those that killed a process."""

    def __init__(self, groups: list[list[PairRef]], loose: list[PairRef], costs: Costs, batching: bool) -> None:
        self._waiting: deque[PairGroup] = deque(map(deque, groups))
        self._loose: PairGroup = deque(loose)
        self._owned: dict[Hashable, PairGroup] = {}
        self._busy_until: dict[Hashable, float] = {}
        self._solo: PairGroup = deque()  # to run in a child process and share nothing
        self._costs, self._batching = costs, batching
        self._shared = {item.position for group in groups for item in group}
        self._suspects: set[int] = set()  # candidates that were running when something died
        self._guilty: set[int] = set()
        self._deaths: Counter[int] = Counter()
        self._losses: Counter[int] = Counter()
        self.pending = len(self._shared) + len(loose)
        self.begun: set[int] = set()
        self._total, self._finished, self._began = self.pending, 0, time.monotonic()

    def take(self, slot: Hashable, slots: int, ahead: bool = False) -> Batch | None:
        """The slot's next batch. With `ahead` it is still busy, and gets one only to hide the round trip."""
        if not self.pending or (ahead and not self._worth_sending_ahead(slot, slots)):
            return None
        group = self._owned.get(slot)
        if not group and self._waiting:
            if ahead and len(self._waiting) < 2 * slots:
                return None
            if not self._owned and not self._loose and self._costs.typical is None:
                self._spread(slots)
            group = self._owned[slot] = self._longest_waiting()
            self._join_short_groups(group, slots)
        group = group or self._loose
        if not group and ahead:
            return None
        if not group and self._solo:
            self.pending -= 1
            return Batch([self._solo.popleft()], isolated=True, alone=True)
        if not group:
            group = self._owned[slot] = self._steal(slots)
        if not group:
            return None
        items = [group.popleft() for _ in range(self._batch_size(group, slots))]
        self.pending -= len(items)
        start = max(time.monotonic(), self._busy_until[slot] if ahead else 0.0)
        self._busy_until[slot] = start + sum(map(self._costs.of, items))
        candidates = {item.candidate for item in items}
        self.begun |= candidates
        risky = not (self._suspects.isdisjoint(candidates) and self._guilty.isdisjoint(candidates))
        isolated = risky or any(item.position in self._losses for item in items)
        return Batch(items, isolated=isolated, takes_turns=self._costs.to_set_up(items[0]) > TURN_SECONDS)

    def _spread(self, slots: int) -> None:
        """Five folds must not become five long tasks on a hundred workers: cut the groups into one for each slot."""
        groups, parts = list(map(list, self._waiting)), [1] * len(self._waiting)
        for _ in range(min(slots, self.pending) - len(groups)):
            parts[max(range(len(groups)), key=lambda at: len(groups[at]) / parts[at])] += 1
        self._waiting = deque(
            deque(group[len(group) * part // count : len(group) * (part + 1) // count])
            for group, count in zip(groups, parts)
            for part in range(count)
        )

    def _longest_waiting(self) -> PairGroup:
        """Of the next few groups, one not yet measured or else the longest, so that short ones fill the end."""
        best = max(range(min(LOOK_AHEAD, len(self._waiting))), key=lambda at: self._expected(self._waiting[at]))
        group = self._waiting[best]
        del self._waiting[best]
        return group

    def _join_short_groups(self, group: PairGroup, slots: int) -> None:
        """A task for each of many tiny groups would cost more than their fits."""
        room = BATCH_SECONDS / 2 - self._expected(group)
        while len(self._waiting) > 2 * slots and (room := room - self._expected(self._waiting[0])) > 0:
            group.extend(self._waiting.popleft())

    def _expected(self, group: PairGroup) -> float:
        if not self._costs.knows(group[0]):
            return math.inf
        return self._costs.of(group[0]) + len(group) * self._costs.of(group[-1])

    def has_group(self, slot: Hashable) -> bool:
        return bool(self._owned.get(slot))

    def _worth_sending_ahead(self, slot: Hashable, slots: int) -> bool:
        lead = 2 * BATCH_SECONDS + slots * TASK_SECONDS  # every slot may want its next batch at the same moment
        short = self._busy_until.get(slot, math.inf) - time.monotonic() < lead
        if not (short and self._costs.typical):
            return False
        # Near the end, a pair that waits behind a slow one would leave other slots idle.
        waves = min(MOST_WAVES_HELD_BACK, self._costs.longest / self._costs.typical)
        return self.pending > min(waves * slots, slots + ENOUGH_TO_EVEN_OUT)

    def _batch_size(self, group: PairGroup, slots: int) -> int:
        if not self._batching or self._costs.typical is None:
            return 1
        # Batches shrink towards the end, so that all slots finish together.
        fair_share = self.pending * self._costs.typical / (2 * slots)
        budget = min(BATCH_SECONDS, max(SHORTEST_BATCH_SECONDS, fair_share))
        unknown = 0
        for size, item in enumerate(islice(group, MAX_BATCH)):
            budget -= self._costs.of(item)
            unknown += not self._costs.knows(item)
            # Unmeasured candidates may be slow, and while they wait in a batch no other slot can have them.
            if budget < 0 or unknown > max(1, self.pending // (2 * slots)):
                return max(1, size)
        return min(len(group), MAX_BATCH)

    def _steal(self, slots: int) -> PairGroup:
        owned = [(owner, group) for owner, group in self._owned.items() if group]
        for owner, group in sorted(owned, key=lambda entry: -len(entry[1]))[:8]:
            if count := min(self._worth_stealing(owner, group), math.ceil(self.pending / slots * 1.5)):
                return deque(reversed([group.pop() for _ in range(count)]))
        return deque()

    def _worth_stealing(self, owner: Hashable, group: PairGroup) -> int:
        if self._costs.typical is None:
            return math.ceil(len(group) / 2)
        costs = list(map(self._costs.of, reversed(group)))
        now = time.monotonic()
        unaided = abs(self._busy_until.get(owner, now) - now) + sum(costs)  # overdue: as long again
        best, best_gain = 0, WORTH_STEALING_SECONDS
        for count, (item, taken) in enumerate(zip(reversed(group), accumulate(costs)), start=1):
            set_up = self._costs.to_set_up(item)
            gain = min(taken, unaided - set_up - taken) - set_up / 4
            if gain > best_gain:
                best, best_gain = count, gain
        return best

    def finished(self, item: PairRef, outcome: Outcome) -> None:
        self._finished += 1
        self._costs.learn(item, outcome)
        self._suspects.discard(item.candidate)

    def give_back(self, slot: Hashable, items: list[PairRef]) -> None:
        """Pairs that were handed out but not reached."""
        self.pending += len(items)
        if items and items[0].position in self._shared:
            self._owned.setdefault(slot, deque()).extendleft(reversed(items))
        else:
            self._loose.extendleft(reversed(items))

    def release(self, slot: Hashable) -> None:
        """The slot is gone; its group is free for others."""
        self._busy_until.pop(slot, None)
        if group := self._owned.pop(slot, None):
            self._waiting.appendleft(group)

    def fault(self, slot: Hashable, item: PairRef, fault: Fault) -> Outcome | None:
        """A child process died at this pair. Returns the verdict, or None if the pair gets another go."""
        self._deaths[item.position] += 1
        was_shared = item.position in self._shared
        if (fault.certain and not was_shared) or self._deaths[item.position] >= MAX_UNEXPLAINED_DEATHS:
            self._guilty.add(item.candidate)
            return Outcome(fault.status, error=fault.cause)
        self.pending += 1
        retry = [item]
        if was_shared and fault.in_shared_work:  # the rest of the group would meet the same end
            retry += self._owned.pop(slot, ())
        self._shared -= {each.position for each in retry}
        self._solo.extendleft(reversed(retry))
        return None

    def lost(self, batch: Batch) -> list[tuple[PairRef, Outcome]]:
        """A worker vanished with this batch. Its pairs run again in child processes, which shows who did it."""
        verdicts, again = [], []
        for item in batch.items:
            self._losses[item.position] += 1
            self._suspects.add(item.candidate)
            if self._losses[item.position] < MAX_WORKERS_LOST:
                again.append(item)
            else:
                cause = f"its worker was lost {MAX_WORKERS_LOST} times while this pair ran"
                verdicts.append((item, Outcome("crashed", error=cause)))
        self.pending += len(again)
        if batch.alone or (again and self._losses[again[0].position] > 2):
            self._shared -= {item.position for item in again}
            self._solo.extend(again)
        elif again and again[0].position in self._shared:
            self._waiting.append(deque(again))
        else:
            self._loose.extend(again)
        return verdicts

    def _groups(self) -> Iterator[PairGroup]:
        yield from (*self._waiting, *self._owned.values(), self._loose, self._solo)

    def backlog(self) -> Backlog:
        """Until a pair has finished, each is taken to last as long as the first have run."""
        each = max(1.0, time.monotonic() - self._began) if self._costs.typical is None else self._costs.mean
        return Backlog(self.pending, self.pending * each, self._finished / max(1, self._total))

    def seconds_owed(self) -> float:
        """The work left for candidates that have begun, with what the workers are doing now."""
        now = time.monotonic()
        running = sum(max(0.0, end - now) for end in self._busy_until.values())
        return running + sum(
            self._costs.of(item) for group in self._groups() for item in group if item.candidate in self.begun
        )

    def drop_unbegun(self) -> list[PairRef]:
        dropped = []
        for group in self._groups():
            dropped += [item for item in group if item.candidate not in self.begun]
            kept = [item for item in group if item.candidate in self.begun]
            group.clear()
            group.extend(kept)
        self._waiting = deque(filter(None, self._waiting))
        self.pending -= len(dropped)
        return dropped
