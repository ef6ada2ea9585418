"""Racing: folds run in waves, and candidates that are clearly behind run no more of them."""

import numpy as np
from scipy import stats

from cvdist.pairs import Fold
from cvdist.search.rounds import Round

OPENING_FOLDS = 2
LEVEL = 0.05
MIN_DEGREES_OF_FREEDOM = 4


def racing_rounds(folds: list[Fold]) -> list[Round]:
    waves = [
        Round(folds[:count], still_in_the_race, "dropped from the race") for count in range(OPENING_FOLDS, len(folds))
    ]
    return [*waves, Round(folds)]


def interaction_variance(scores: np.ndarray) -> float:
    """What is left of a (candidate, fold) table's variance once each candidate's and each fold's level is removed."""
    residuals = scores - scores.mean(axis=1, keepdims=True) - scores.mean(axis=0) + scores.mean()
    return float((residuals**2).sum() / ((scores.shape[0] - 1) * (scores.shape[1] - 1)))


def still_in_the_race(scores: np.ndarray) -> np.ndarray:
    """A one-sided test against the leader, in a two-way analysis of variance with folds as blocks."""
    stays = np.isfinite(scores).all(axis=1)
    while True:  # hopeless candidates inflate the noise, so look again once they are gone
        field = scores[stays]
        freedom = (field.shape[0] - 1) * (field.shape[1] - 1)
        if freedom < MIN_DEGREES_OF_FREEDOM:
            return stays
        means = field.mean(axis=1)
        error = np.sqrt(2 * interaction_variance(field) / field.shape[1])
        close = means.max() - means <= stats.t.ppf(1 - LEVEL, freedom) * error + 1e-12
        stays[stays] = close
        if close.all() or field.shape[1] <= OPENING_FOLDS:
            return stays
