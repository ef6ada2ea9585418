"""Hyperband: several brackets of halving over passes of `partial_fit`, to pick the finalists for cross-validation."""

import math
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from cvdist.compat import fitting
from cvdist.compat.scorers import takes_weights
from cvdist.errors import InputError, RunError
from cvdist.pairs import Candidate, Fold
from cvdist.search.rounds import Judge, Round, SearchMethod, best_share, in_rounds, together
from cvdist.search.space import ModelSpace

FINALISTS = 3
FACTOR = 3
MAX_RUNGS = 4  # so a model that is never stopped makes up to 81 passes over the training rows


class Passes(BaseEstimator):
    """A model that is trained by a number of calls of its `partial_fit`."""

    def __init__(self, model: Any, passes: int, classes: Any) -> None:
        self.model, self.passes, self.classes = model, passes, classes

    def fit(self, X: Any, y: Any = None, **params: Any) -> Passes:
        self.model_ = clone(self.model)
        for _ in range(self.passes):
            self.model_.partial_fit(X, y, **params, **({} if self.classes is None else {"classes": self.classes}))
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "model_" not in vars(self):
            raise AttributeError(name)
        return getattr(self.model_, name)

    def __sklearn_tags__(self) -> Any:
        return self.model.__sklearn_tags__()


def check(space: ModelSpace, weighted: bool) -> None:
    model, problem = fitting.last_step(space.sample(1)[0].preview())[0], ""
    if not hasattr(model, "partial_fit"):
        problem = f"{type(model).__name__} has no partial_fit"
    elif weighted and not takes_weights(model.partial_fit):
        problem = "its partial_fit takes no weights"
    if problem:
        raise InputError(f'Hyperband cannot search the model {space.name}: {problem}. Use method = "halving".')


def finalists(
    pool: list[Candidate], fold: Fold, classes: Any, seed: Any, judge: Judge
) -> SearchMethod[list[Candidate]]:
    """Train on one fold's training rows and validate on its scored rows, so that the declared split holds."""
    if len(pool) <= FINALISTS:
        return pool
    rng, top = np.random.default_rng(seed), min(MAX_RUNGS, math.floor(math.log(len(pool), FACTOR) + 1e-9))
    folds = [Fold(rng.permutation(fold.train), fold.test)]
    trained = cache(partial(_trained_in_passes, classes))

    def all_trained(passes: int, candidates: list[Candidate]) -> list[Candidate]:
        return [trained(passes, each) for each in candidates]

    survivors = partial(best_share, share=1 / FACTOR, least=1)
    rounds = [
        Round(folds, survivors, "dropped by Hyperband", partial(all_trained, FACTOR**rung), effort=FACTOR**rung)
        for rung in range(top + 1)
    ]
    sizes = [min(len(pool), math.ceil((top + 1) * FACTOR**rungs / (rungs + 1))) for rungs in range(top, -1, -1)]
    # The brackets take their candidates in turn, so that none is tried twice before all have been tried once.
    brackets = [[pool[at % len(pool)] for at in range(end - size, end)] for size, end in zip(sizes, np.cumsum(sizes))]
    tables = yield from together([in_rounds(bracket, rounds[at:], judge) for at, bracket in enumerate(brackets)])
    rows = [(candidate, row) for bracket, table in zip(brackets, tables) for candidate, row in zip(bracket, table)]
    scores = {candidate: score for candidate, row in rows if np.isfinite(score := judge.scores(row, folds)[0])}
    if failures := [] if scores else [row[0].error for _, row in rows if row[0].status != "skipped"]:
        raise RunError(f"Every candidate that Hyperband trained to the end failed. One failure was:\n{failures[0]}")
    return sorted(scores, key=lambda candidate: -scores[candidate])[:FINALISTS] or pool[:1]


def _trained_in_passes(classes: Any, passes: int, candidate: Candidate) -> Candidate:
    model = candidate.build()
    last, prefix = fitting.last_step(model)
    trained = Passes(last, passes, classes)
    return Candidate(
        model.set_params(**{prefix[:-2]: trained}) if prefix else trained,
        name=candidate.name,
        fit_params=candidate.fit_params,
    )
