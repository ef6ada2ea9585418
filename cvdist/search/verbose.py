"""scikit-learn's lines for each fit. The driver prints them, because a worker's output may be far away."""

from joblib.logger import short_format_time

from cvdist.compat.patch_parallel import Request
from cvdist.pairs import Outcome, Pair

WIDTH = 80


class VerboseLines:
    """Prints one round's START and END lines, each once."""

    def __init__(self, request: Request) -> None:
        self._verbose = request.verbose
        self._counters = {pair[:2]: counters for pair, counters in zip(request.pairs, request.counters)}
        self._started: set[tuple[object, ...]] = set()

    def start(self, pair: Pair) -> None:
        if self._verbose > 9 and pair[:2] not in self._started:
            self._started.add(pair[:2])
            print(f"{self._position(pair)} START {_params(pair)}".ljust(WIDTH, "."), flush=True)

    def end(self, pair: Pair, outcome: Outcome) -> None:
        if outcome.status == "skipped":
            return
        self.start(pair)
        words = f"{params};" if (params := _params(pair)) else ""
        if self._verbose > 2:
            words += f" {outcome.status}" if outcome.scores is None else _scores(outcome)
        words += f" total time={short_format_time(outcome.fit_time + outcome.shared_seconds + outcome.score_time)}"
        opening = f"{self._position(pair)} END "
        print(opening + words.rjust(WIDTH - len(opening), "."), flush=True)

    def _position(self, pair: Pair) -> str:
        fold, candidate = self._counters.get(pair[:2], (None, None))
        text = f" {fold[0] + 1}/{fold[1]}" if fold and self._verbose > 2 else ""
        if candidate and self._verbose > 9:
            text += f"; {candidate[0] + 1}/{candidate[1]}"
        return f"[CV{text}]"


def _params(pair: Pair) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted((pair.candidate.params or {}).items()))


def _scores(outcome: Outcome) -> str:
    test, train = outcome.scores, outcome.train_scores
    if not isinstance(test, dict):
        return f", score={test:.3f}" if train is None else f", score=(train={train:.3f}, test={test:.3f})"
    trained = {name: f"train={train[name]:.3f}, " if train else "" for name in test}
    return "".join(f" {name}: ({trained[name]}test={test[name]:.3f})" for name in sorted(test))
