import random

from hypothesis import given
from hypothesis import strategies as st

from cvdist.engine.costs import Costs
from cvdist.engine.pending import PendingPairs
from cvdist.pairs import Fault, Outcome, PairRef


def items(count, start=0):
    return [PairRef(start + number, start + number, 0, "scores") for number in range(count)]


def costs_of(seconds, reused=0.0):
    costs = Costs()
    for item in items(2000):
        costs.learn(item, Outcome("ok", seconds=seconds, reused_seconds=reused))
    return costs


def test_batches_are_sized_from_measured_time():
    sizes = {
        seconds: len(PendingPairs([], items(2000), costs_of(seconds), True).take("a", 2).items)
        for seconds in (0.002, 0.2)
    }
    assert 100 < sizes[0.002] <= 175 and sizes[0.2] == 1
    assert len(PendingPairs([], items(2000), Costs(), True).take("a", 2).items) == 1
    assert len(PendingPairs([], items(2000), costs_of(0.002), False).take("a", 2).items) == 1


def test_a_lane_is_divided_only_where_that_beats_repeating_its_shared_work():
    for own, prefix, divided in ((1.0, 1.0, True), (0.01, 5.0, False)):
        backlog = PendingPairs([items(40)], [], costs_of(own, prefix), True)
        backlog.take("owner", 2)
        assert (backlog.take("idle", 2) is not None) == divided


@given(st.lists(st.integers(1, 30), max_size=5), st.integers(0, 30), st.integers(1, 6), st.integers())
def test_whatever_goes_wrong_every_pair_gets_exactly_one_outcome(lane_sizes, loose, slots, seed):
    rng = random.Random(seed)
    lanes = [items(size, 100 * (number + 1)) for number, size in enumerate(lane_sizes)]
    expected = sorted(item.position for lane in (*lanes, items(loose)) for item in lane)
    backlog, running, finished = PendingPairs(lanes, items(loose), Costs(), True), {}, []
    while backlog.pending or running:
        for slot in set(range(slots)) - running.keys():
            if batch := backlog.take(slot, slots):
                running[slot] = batch
        slot = rng.choice(sorted(running))
        batch, luck = running.pop(slot), rng.random()
        if luck < 0.15:
            backlog.release(slot)
            finished += [item for item, _ in backlog.lost(batch)]
            continue
        reached = rng.randrange(len(batch.items)) + (luck > 0.3)
        for item in batch.items[:reached]:
            backlog.finished(item, Outcome("ok", seconds=rng.random() / 50))
        finished += batch.items[:reached]
        backlog.give_back(slot, batch.items[reached + (luck <= 0.3) :])
        if luck <= 0.3 and backlog.fault(slot, batch.items[reached], Fault("crashed", "", luck < 0.2, luck > 0.25)):
            finished.append(batch.items[reached])
    assert sorted(item.position for item in finished) == expected
