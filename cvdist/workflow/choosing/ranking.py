"""A candidate with its results, and the order of merit."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvdist.pairs import Candidate, Outcome
from cvdist.search.space import ModelSpace

ROUNDING = 1e-12


@dataclass(eq=False)
class CandidateResult:
    """One candidate's outcomes on all the folds."""

    space: ModelSpace
    candidate: Candidate
    outcomes: list[Outcome]
    scores: np.ndarray  # of the deciding metric, by fold
    means: dict[str, float]  # NaN unless every fold succeeded

    @property
    def params(self) -> dict[str, Any]:
        return self.space.params_of[self.candidate]

    @cached_property
    def mean(self) -> float:
        return next(iter(self.means.values()))

    @cached_property
    def std(self) -> float:
        return float(self.scores.std())

    @property
    def rounds(self) -> int | None:
        """With early stopping, the median over the folds."""
        found = [each.rounds for each in self.outcomes if each.rounds is not None and not each.approximation]
        return math.ceil(np.median(found)) if found else None

    @property
    def is_complete(self) -> bool:
        return math.isfinite(self.mean)


def ranked(results: list[CandidateResult]) -> list[CandidateResult]:
    """Best mean first; among means equal but for rounding, the steadiest; incomplete candidates last."""
    place = {result: number for number, result in enumerate(results)}
    level, top = {}, math.inf
    for result in sorted((each for each in results if each.is_complete), key=lambda each: -each.mean):
        if top - result.mean > ROUNDING * max(abs(result.mean), np.abs(np.nan_to_num(result.scores)).max()):
            top = result.mean
        steadiness = float(f"{result.std:.9g}") if math.isfinite(result.std) else 0
        level[result] = (-top, steadiness, place[result])
    return sorted(level, key=level.__getitem__) + [each for each in results if not each.is_complete]
