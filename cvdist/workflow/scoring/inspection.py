"""What a fold's model has learnt: its training score, and the permutation importance of each original column."""

import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cvdist.compat.fitting import take_rows
from cvdist.compat.scorers import sees_only_responses
from cvdist.engine.remote_table import RemoteTable
from cvdist.pairs import Outcome, Rows
from cvdist.workflow.scoring.cached_predictor import CachedPredictor
from cvdist.workflow.scoring.metrics import Metrics

MAX_TRAINING_ROWS = 20_000
MAX_COLUMNS = 500
LEAST_ROWS, MOST_ROWS = 50, 2000
LEAST_SECONDS = 0.03
STACK_CELLS = 2_000_000


@dataclass(frozen=True)
class Inspector:
    """Runs on a worker, on a model that has just been scored."""

    metrics: Metrics
    seed: int
    repeats: int  # of each permutation; 0 for no importances
    effort: float  # the time that importances may take, as a share of this pair's

    def __call__(
        self, model: Any, rows: Callable[[Any], Rows], train: Any, scored: Any, outcome: Outcome
    ) -> dict[str, Any]:
        rng, details = np.random.default_rng(self.seed), dict[str, Any]()
        try:
            with warnings.catch_warnings(action="ignore"):
                sample = np.sort(rng.permutation(train)[:MAX_TRAINING_ROWS])
                details["train"] = self._score(model, training := rows(sample))
                if self.repeats:
                    seconds = max(LEAST_SECONDS, self.effort * (outcome.fit_time + outcome.score_time))
                    details["importance"] = self._importance(model, rows, rng.permutation(scored), training, seconds)
        except Exception:
            details["error"] = traceback.format_exc()
        return details

    def _score(self, model: Any, rows: Rows) -> float:
        return self.metrics.score_one(
            self.metrics.first, self.metrics.predictor_of(model), rows.y, rows.weights, model, rows.X
        )

    def _importance(self, model: Any, rows: Any, scored: Any, training: Rows, seconds: float) -> np.ndarray:
        """The loss of score for each repeat and column, on as many scored rows as the time allows."""
        columns = training.X.shape[1]
        trial, count = rows(np.resize(scored, 1000)), min(len(scored), MOST_ROWS)
        began = time.perf_counter()
        self._score(model, trial)
        affordable = 1000 * seconds / (time.perf_counter() - began) / (self.repeats * columns + 1)
        while count // 2 >= max(LEAST_ROWS, affordable):
            count //= 2
        while True:
            sample = rows(scored[:count])
            base = self._score_or_nan(model, sample)
            if np.isfinite(base) or count >= len(scored):
                break
            count *= 2  # so few rows may lack a class
        rng, count = np.random.default_rng(self.seed), len(scored[:count])
        shuffles = [(column, rng.permutation(count)) for _ in range(self.repeats) for column in range(columns)]
        step, scores = max(1, STACK_CELLS // (count * columns)), []
        for start in range(0, len(shuffles), step):
            scores += self._shuffled_scores(model, sample, shuffles[start : start + step])
        return base - np.reshape(scores, (self.repeats, columns))

    def _score_or_nan(self, model: Any, rows: Rows) -> float:
        classes_needed = min(3, len(getattr(model, "classes_", ())))
        if self.metrics.is_classification and len(pd.unique(np.ravel(rows.y))) < classes_needed:
            return np.nan
        return self._score(model, rows)

    def _shuffled_scores(self, model: Any, sample: Rows, shuffles: list[tuple[int, Any]]) -> list[float]:
        """One call predicts many shuffled copies, because a pipeline's cost is mostly for each call."""
        count, (X, y, weights) = sample.X.shape[0], sample
        order = np.tile(np.arange(count), (X.shape[1], len(shuffles)))
        for number, (column, permutation) in enumerate(shuffles):
            order[column, number * count : (number + 1) * count] = permutation
        if isinstance(X, pd.DataFrame):
            columns = {at: X.iloc[:, at].array.take(order[at]) for at in range(X.shape[1])}
            stack = pd.DataFrame(columns).set_axis(X.columns, axis=1)
        else:
            stack = np.take_along_axis(X, order.T, axis=0)
        parts = [slice(start, start + count) for start in range(0, order.shape[1], count)]
        if not sees_only_responses(self.metrics.scorers[self.metrics.first]):
            return [self._score(model, Rows(take_rows(stack, part), y, weights)) for part in parts]
        whole = self.metrics.predictor_of(model)
        classes = dict(whole.responses)
        predictors = (CachedPredictor(dict(classes), _Part(whole, stack, part)) for part in parts)
        return [self.metrics.score_one(self.metrics.first, each, y, weights) for each in predictors]


class _Part:
    """Answers for some of the rows that have been predicted together."""

    def __init__(self, whole: CachedPredictor, X: Any, rows: slice) -> None:
        self._whole, self._X, self._rows = whole, X, rows

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._whole, name)
        return lambda _: method(self._X)[self._rows]


def has_columns(X: Any) -> bool:
    X = X.empty if isinstance(X, RemoteTable) and not X.is_streamed else X
    return isinstance(X, pd.DataFrame | np.ndarray) and X.ndim == 2 and X.shape[1] <= MAX_COLUMNS
