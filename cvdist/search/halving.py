"""Successive halving: all candidates train on a few rows, and the best third go on to three times as many."""

import math
from collections.abc import Callable

import numpy as np

from cvdist.pairs import Fold
from cvdist.search.rounds import Round, best_share

FACTOR = 3
MIN_ROWS = 60


def halving_rounds(
    candidates: int, folds: list[Fold], subsample: Callable[[np.ndarray, int], np.ndarray]
) -> list[Round]:
    rows = min(fold.train_size for fold in folds)
    by_candidates = math.floor(math.log(candidates, FACTOR) + 1e-9)
    rungs = max(0, min(by_candidates, math.floor(math.log(max(1, rows / MIN_ROWS), FACTOR))))
    rounds = []
    for divisor in (FACTOR**rung for rung in range(rungs, 0, -1)):
        smaller = [Fold(subsample(fold.train, fold.train_size // divisor), fold.test) for fold in folds]
        reason = f"dropped by halving at {rows // divisor:,} training rows"
        rounds.append(Round(smaller, _survivors, reason, effort=1 / divisor))
    return [*rounds, Round(folds)]


def _survivors(scores: np.ndarray) -> np.ndarray:
    # Failing on few rows says little about a candidate, so it gets another try on more.
    return best_share(scores, 1 / FACTOR, least=2) | np.isnan(scores).any(axis=1)
