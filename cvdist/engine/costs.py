"""What pairs are expected to cost, learnt from those that have finished."""

from cvdist.pairs import Item, Outcome


class Costs:
    def __init__(self) -> None:
        self._seconds: dict[int, float] = {}
        self._reused: dict[int, float] = {}
        self.typical: float | None = None  # a pair's own work, lately
        self._typical_shared = 0.0

    def learn(self, item: Item, outcome: Outcome) -> None:
        # The least seen: a pair that began a stolen lane also paid for work that it usually finds done.
        if outcome.seconds < self._seconds.get(item.candidate, float("inf")):
            self._seconds[item.candidate] = outcome.seconds
            self._reused[item.candidate] = outcome.reused_seconds
        own = outcome.seconds - outcome.shared_seconds
        self.typical = own if self.typical is None else 0.7 * self.typical + 0.3 * own
        self._typical_shared = outcome.shared_seconds + outcome.reused_seconds

    def of(self, item: Item) -> float:
        """Seconds for a pair that follows its neighbour in the lane."""
        return self._seconds.get(item.candidate, self.typical or 0.0)

    def to_set_up(self, item: Item) -> float:
        """The further seconds that a pair takes on a worker that has none of its shared work."""
        return self._reused.get(item.candidate, self._typical_shared)

    def knows(self, item: Item) -> bool:
        return item.candidate in self._seconds
