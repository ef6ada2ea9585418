"""Knowing which worker holds each of a search's slow steps, so that a batch can say where to fetch its own."""

from cvdist.pairs import Holder, PairRef, StepKeys, StepOnFold


class StepHolders:
    """Owns the latest holder of each step that a worker has stored."""

    def __init__(self) -> None:
        self.step_keys: dict[int, StepKeys] = {}
        self.latest: dict[StepOnFold, Holder] = {}
        self._failed: set[StepOnFold] = set()

    def learn(self, news: dict[StepOnFold, Holder | None]) -> None:
        """A step that once could not be fetched is never counted on again."""
        for name, holder in news.items():
            if holder is None or name in self._failed:
                self._failed.add(name)
                self.latest.pop(name, None)
            else:
                self.latest[name] = holder

    def of(self, items: list[PairRef]) -> dict[StepOnFold, Holder]:
        if not self.latest:
            return {}
        names = {(item.fold, each.key) for item in items for each in self.step_keys[item.candidate][:-1]}
        return {name: self.latest[name] for name in names if name in self.latest}

    def keep_only(self, workers: set[str]) -> None:
        self.latest = {name: holder for name, holder in self.latest.items() if holder.address in workers}
