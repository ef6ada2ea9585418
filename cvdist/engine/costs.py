"""What pairs are expected to cost, learnt from those that have finished."""

from collections import defaultdict

from cvdist.engine.step_holders import StepHolders
from cvdist.pairs import Outcome, PairRef


class Costs:
    """Owns the estimates of a pair's seconds: its candidate's own, times a factor for its fold's size."""

    def __init__(self) -> None:
        self.holders = StepHolders()
        self._seconds: dict[int, float] = {}
        self._reused: dict[int, tuple[float, float]] = {}  # all the seconds, and those that fetching would save
        self._took: dict[int, float] = defaultdict(float)  # by fold, for the candidates that another fold has measured
        self._expected: dict[int, float] = defaultdict(float)
        self.typical: float | None = None  # a pair's own work, lately
        self._typical_shared = 0.0, 0.0
        self.mean, self._count = 0.0, 0  # of all that pairs have taken
        self.longest = 0.0

    def learn(self, item: PairRef, outcome: Outcome) -> None:
        self._count += 1
        self.mean += (outcome.seconds - self.mean) / self._count
        own = outcome.seconds - outcome.shared_seconds
        self.longest = max(self.longest, own)
        if self.knows(item) and not outcome.shared_seconds:
            self._took[item.fold] += own
            self._expected[item.fold] += self._seconds[item.candidate]
        # The least seen: a pair that began a stolen group also paid for work that it usually finds done.
        if (seconds := outcome.seconds / self._factor(item)) < self._seconds.get(item.candidate, float("inf")):
            self._seconds[item.candidate] = seconds
            self._reused[item.candidate] = outcome.reused_seconds, outcome.stored_seconds
        own /= self._factor(item)
        self.typical = own if self.typical is None else 0.7 * self.typical + 0.3 * own
        self._typical_shared = outcome.shared_seconds + outcome.reused_seconds, outcome.stored_seconds

    def _factor(self, item: PairRef) -> float:
        took, expected = self._took[item.fold], self._expected[item.fold]
        return took / expected if took > 0 and expected > 0 else 1.0

    def of(self, item: PairRef) -> float:
        """Seconds for a pair that follows its neighbour in the group."""
        return self._seconds.get(item.candidate, self.typical or 0.0) * self._factor(item)

    def to_set_up(self, item: PairRef) -> float:
        """The further seconds that a pair takes on a worker that has none of its shared work."""
        reused, stored = self._reused.get(item.candidate, self._typical_shared)
        return max(0.0, reused - stored) if stored and self.holders.of([item]) else reused

    def knows(self, item: PairRef) -> bool:
        return item.candidate in self._seconds
