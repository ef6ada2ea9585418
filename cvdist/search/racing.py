"""Racing: folds run in waves, and candidates that are clearly behind run no more of them."""

import numpy as np
from scipy import stats

from cvdist.pairs import Candidate, Fold, Outcome
from cvdist.search.rounds import Procedure, Table, every_pair

OPENING_FOLDS = 2
LEVEL = 0.05
MIN_DEGREES_OF_FREEDOM = 4


def race(candidates: list[Candidate], folds: list[Fold], metric: str | None) -> Procedure[Table]:
    table: Table = [[] for _ in candidates]
    running, done = list(range(len(candidates))), 0
    while running and done < len(folds):
        wave = folds[done:] if len(running) == 1 else folds[done : max(OPENING_FOLDS, done + 1)]
        rows = yield from every_pair([candidates[number] for number in running], wave)
        for number, row in zip(running, rows):
            table[number] += row
        done += len(wave)
        scores = np.array([[outcome.score(metric) for outcome in table[number]] for number in running])
        running = [number for number, stays in zip(running, still_in_the_race(scores)) if stays]
    for row in table:
        row += [Outcome("skipped", error="dropped from the race") for _ in folds[len(row) :]]
    return table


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
