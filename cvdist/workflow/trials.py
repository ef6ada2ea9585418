"""A candidate with its results, and the order of merit."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvdist.pairs import Candidate, Outcome
from cvdist.search.space import Family

ROUNDING = 1e-12


@dataclass(eq=False)
class Trial:
    family: Family
    candidate: Candidate
    outcomes: list[Outcome]
    scores: np.ndarray  # of the deciding metric, by fold
    means: dict[str, float]  # NaN unless every fold succeeded

    @property
    def params(self) -> dict[str, Any]:
        return self.family.params_of[self.candidate]

    @cached_property
    def mean(self) -> float:
        return next(iter(self.means.values()))

    @cached_property
    def std(self) -> float:
        return float(self.scores.std())

    @property
    def is_complete(self) -> bool:
        return math.isfinite(self.mean)


def ranked(trials: list[Trial]) -> list[Trial]:
    """Best mean first; among means equal but for rounding, the steadiest; incomplete candidates last."""
    place = {trial: number for number, trial in enumerate(trials)}
    level, top = {}, math.inf
    for trial in sorted((each for each in trials if each.is_complete), key=lambda each: -each.mean):
        if top - trial.mean > ROUNDING * max(abs(trial.mean), np.abs(np.nan_to_num(trial.scores)).max()):
            top = trial.mean
        steadiness = float(f"{trial.std:.9g}") if math.isfinite(trial.std) else 0
        level[trial] = (-top, steadiness, place[trial])
    return sorted(level, key=level.__getitem__) + [each for each in trials if not each.is_complete]
