from collections import Counter
from itertools import count, islice

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from cvdist.engine.costs import Costs
from cvdist.engine.pending import PendingPairs
from cvdist.pairs import Fault, Holder, Outcome, PairRef, StepKey

FAULTS = st.none() | st.builds(Fault, st.just("crashed"), st.just(""), st.booleans(), st.booleans())


def items(size):
    return [PairRef(number, number, 0, "scores") for number in range(size)]


def costs_of(seconds, reused=0.0, stored=0.0):
    costs = Costs()
    for item in items(2000):
        costs.learn(item, Outcome("ok", seconds=seconds, reused_seconds=reused, stored_seconds=stored))
    return costs


def test_batches_are_sized_from_measured_time():
    sizes = {
        seconds: len(PendingPairs([], items(2000), costs_of(seconds), True).take("a", 2).items)
        for seconds in (0.002, 0.2)
    }
    assert 100 < sizes[0.002] <= 175 and sizes[0.2] == 1
    assert len(PendingPairs([], items(2000), Costs(), True).take("a", 2).items) == 1
    assert len(PendingPairs([], items(2000), costs_of(0.002), False).take("a", 2).items) == 1


def test_a_group_is_divided_only_where_that_beats_repeating_its_shared_work():
    for own, prefix, divided in ((1.0, 1.0, True), (0.01, 5.0, False)):
        backlog = PendingPairs([items(40)], [], costs_of(own, prefix), True)
        backlog.take("owner", 2)
        assert (backlog.take("idle", 2) is not None) == divided


def test_a_slow_step_is_cheap_to_take_over_only_on_the_fold_where_a_worker_has_stored_it():
    for stored_on, divided in ((0, True), (1, False)):
        costs = costs_of(0.01, reused=5.0, stored=5.0)
        costs.holders.step_keys = dict.fromkeys(range(40), (StepKey("slow"), StepKey("")))
        costs.holders.latest[stored_on, "slow"] = Holder("owner", "", 5.0, 0)
        backlog = PendingPairs([items(40)], [], costs, False)
        assert backlog.take("owner", 2).takes_turns != divided
        assert (backlog.take("idle", 2) is not None) == divided


class Rounds(RuleBasedStateMachine):
    """The dispatcher's part is played at random: slots come and go, batches end in every way, and rounds follow."""

    @initialize(slots=st.integers(1, 64), batching=st.booleans())
    def start(self, slots, batching):
        self.slots, self.joined, self.batching, self.costs = set(range(slots)), slots, batching, Costs()
        self.pending, self.running, self.answers, self.asked = PendingPairs([], [], self.costs, True), [], [], []

    @precondition(lambda self: not self.pending.pending and not self.running)
    @rule(sizes=st.lists(st.integers(1, 30), max_size=6), loose=st.integers(0, 30))
    def next_round(self, sizes, loose):
        refs = (PairRef(at, at % 40, at // 40, "scores") for at in count(len(self.asked)))
        groups = [list(islice(refs, size)) for size in (*sizes, loose)]
        self.asked += [item for group in groups for item in group]
        self.pending = PendingPairs(groups[:-1], groups[-1], self.costs, self.batching)

    @rule(ahead=st.booleans())
    def fill(self, ahead=False):
        busy = Counter(slot for slot, _ in self.running)
        for slot in sorted(self.slots):
            if busy[slot] == ahead and (batch := self.pending.take(slot, len(self.slots), ahead)):
                self.running.append((slot, batch))

    @precondition(lambda self: len(self.slots) < 64)
    @rule()
    def join(self):
        self.slots.add(self.joined)
        self.joined += 1

    @precondition(lambda self: len(self.slots) > 1)
    @rule(which=st.integers(0))
    def leave(self, which):
        self.slots.remove(slot := sorted(self.slots)[which % len(self.slots)])
        self.pending.release(slot)

    @precondition(lambda self: self.running)
    @rule(which=st.integers(0))
    def lose(self, which):
        slot, batch = self.running.pop(which % len(self.running))
        self.pending.release(slot)
        self.answers += [item for item, _ in self.pending.lost(batch)]

    @precondition(lambda self: self.running)
    @rule(which=st.integers(0), reached=st.floats(0, 1), seconds=st.floats(0, 2), fault=FAULTS)
    def finish(self, which=0, reached=1, seconds=0.01, fault=None):
        slot, batch = self.running.pop(which % len(self.running))
        done, rest = batch.items[: (end := round(reached * len(batch.items)))], batch.items[end:]
        for item in done:
            self.pending.finished(item, Outcome("ok", seconds=seconds, reused_seconds=seconds * (which % 3)))
        self.answers += done
        self.pending.give_back(slot, rest[1:] if fault else rest)
        if fault and rest and self.pending.fault(slot, rest[0], fault):
            self.answers.append(rest[0])
        if slot not in self.slots:
            self.pending.release(slot)

    @rule()
    def run_out_of_time(self):
        assert self.pending.seconds_owed() >= 0
        self.answers += self.pending.drop_unbegun()

    @invariant()
    def every_pair_is_in_one_place(self):
        out = self.answers + [item for _, batch in self.running for item in batch.items]
        assert len(set(out)) == len(out) == len(self.asked) - self.pending.pending

    def teardown(self):
        while getattr(self, "asked", None) and (self.pending.pending or self.running):
            self.fill()
            assert self.running, "pairs are pending, but no slot is given any"
            self.finish()
        assert sorted(getattr(self, "answers", [])) == getattr(self, "asked", [])


TestRounds = Rounds.TestCase
TestRounds.settings = settings(max_examples=150, stateful_step_count=40)
