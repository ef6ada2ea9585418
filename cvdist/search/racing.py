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


def still_in_the_race(scores: np.ndarray) -> np.ndarray:
    """A one-sided test against the leader, in a two-way analysis of variance with folds as blocks."""
    stays = np.isfinite(scores).all(axis=1)
    while True:  # hopeless candidates inflate the noise, so look again once they are gone
        field = scores[stays]
        freedom = (field.shape[0] - 1) * (field.shape[1] - 1)
        if freedom < MIN_DEGREES_OF_FREEDOM:
            return stays
        means = field.mean(axis=1)
        residuals = field - means[:, None] - field.mean(axis=0) + field.mean()
        error = np.sqrt(2 * (residuals**2).sum() / freedom / field.shape[1])
        close = means.max() - means <= stats.t.ppf(1 - LEVEL, freedom) * error + 1e-12
        stays[stays] = close
        if close.all() or field.shape[1] <= OPENING_FOLDS:
            return stays
