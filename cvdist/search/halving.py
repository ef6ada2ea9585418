"""Successive halving: all candidates train on a few rows, and the best third go on to three times as many."""

import math
from collections.abc import Callable

import numpy as np

from cvdist.pairs import Candidate, Fold, Outcome
from cvdist.search.rounds import Procedure, Table, every_pair

FACTOR = 3
MIN_ROWS = 60


def halve(
    candidates: list[Candidate], folds: list[Fold], subsample: Callable[[np.ndarray, int], np.ndarray], metric: str
) -> Procedure[Table]:
    """Only the finalists' scores, which come from whole folds, are in the table."""
    rows = min(len(fold.train) for fold in folds)
    by_candidates = math.floor(math.log(len(candidates), FACTOR) + 1e-9)
    rungs = max(0, min(by_candidates, math.floor(math.log(max(1, rows / MIN_ROWS), FACTOR))))
    running, dropped = candidates, {}
    for rung in range(rungs, 0, -1):
        smaller = [Fold(subsample(fold.train, len(fold.train) // FACTOR**rung), fold.test) for fold in folds]
        table = yield from every_pair(running, smaller)
        means = np.array([np.mean([outcome.score(metric) for outcome in row]) for row in table])
        # Failing on few rows says little about a candidate, so it gets another try on more.
        keep = np.isnan(means) & np.array([all(outcome.status in ("ok", "error") for outcome in row) for row in table])
        keep[np.argsort(-means, kind="stable")[: max(2, math.ceil(len(running) / FACTOR))]] = True
        for candidate in (each for each, kept in zip(running, keep) if not kept):
            dropped[candidate] = f"dropped by halving at {rows // FACTOR**rung:,} training rows"
        running = [each for each, kept in zip(running, keep) if kept]
    final = dict(zip(running, (yield from every_pair(running, folds))))
    return [final.get(each) or [Outcome("skipped", error=dropped[each]) for _ in folds] for each in candidates]
