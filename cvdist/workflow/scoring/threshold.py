"""Tuning a binary model's decision threshold on its out-of-fold predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import confusion_matrix_at_thresholds
from sklearn.model_selection import FixedThresholdClassifier

from cvdist.compat.fitting import take_rows
from cvdist.compat.scorers import parts_of
from cvdist.engine.dask_inputs import brought
from cvdist.errors import RunError
from cvdist.workflow.config import RowMetadata
from cvdist.workflow.scoring.bootstrap_metrics import form_of
from cvdist.workflow.scoring.cached_predictor import CachedPredictor, Responses, positive_scores, select_rows

PARTS = 5  # into which rows are divided where the folds cannot choose each other's thresholds
COARSE_STEPS = 20  # for a metric that has to be called at each level
STEPS = 150


@dataclass(frozen=True)
class Threshold:
    """The belief from which a row is called positive, and the score that this gave where it was tuned."""

    value: float
    method: str
    positive: Any
    score: float

    def applied_to_responses(self, responses: Responses) -> Responses:
        _, beliefs = positive_scores(responses, self.positive)  # type: ignore[misc]
        return {**responses, "predict": _labels(responses["classes"], self.positive, beliefs >= self.value)}

    def applied_to_model(self, model: Any) -> Any:
        fixed = FixedThresholdClassifier(
            FrozenEstimator(model), threshold=self.value, pos_label=self.positive, response_method=self.method
        )
        fixed.fit(np.empty((2, 0)), model.classes_)  # frozen, so it looks at nothing but the labels
        return unfrozen(fixed)


def unfrozen(model: Any) -> Any:
    """A model with a threshold, made so that fitting it again, or a clone of it, really trains."""
    if isinstance(model, FixedThresholdClassifier) and isinstance(model.estimator, FrozenEstimator):
        model.estimator = model.estimator_ = model.estimator.estimator
    return model


@dataclass(frozen=True)
class ThresholdTuner:
    """Finds the threshold that a metric likes best, from predictions for some of the training rows."""

    name: str
    scorer: Any
    positive: Any
    rows: RowMetadata
    X: Any

    def tune(self, responses: Responses, positions: np.ndarray) -> Threshold:
        if (found := positive_scores(responses, self.positive)) is None:
            raise RunError("The chosen model gives neither probabilities nor decision values, so it has no threshold.")
        (method, beliefs), rows = found, self.rows[positions]
        X = None if parts_of(self.scorer) else brought(take_rows(self.X, positions))
        weights = {} if rows.weights is None else {"sample_weight": rows.weights}
        *cells, levels = confusion_matrix_at_thresholds(rows.y == self.positive, beliefs, **weights)

        def score_at(place: int) -> float:
            labels = _labels(responses["classes"], self.positive, beliefs >= levels[place])
            with config_context(skip_parameter_validation=True):
                return float(self.scorer(CachedPredictor(responses | {"predict": labels}), X, rows.y, **weights))

        def places(steps: int) -> np.ndarray:
            """Levels spread over all rows and over the positive ones, which may be few."""
            totals = cells[3], cells[1] + cells[3]
            found = np.concatenate([np.searchsorted(total, np.linspace(0, total[-1], steps)) for total in totals])
            return np.unique(np.minimum(found, len(levels) - 1))

        tried = places(STEPS)
        scores = self._scores_from_cells(responses["classes"], np.column_stack(cells)[tried])
        if scores is None or not np.isclose(scores.max(), score_at(tried[scores.argmax()]), rtol=1e-9):
            coarse = places(COARSE_STEPS)
            at = int(np.argmax(np.nan_to_num(list(map(score_at, coarse)), nan=-np.inf)))
            tried = np.union1d(coarse[at], tried[(tried > coarse[max(0, at - 1)]) & (tried < coarse[at : at + 2][-1])])
            scores = np.nan_to_num(list(map(score_at, tried)), nan=-np.inf)
        best = tried[scores.argmax()]
        halfway_to_next = (levels[best] + levels[min(best + 1, len(levels) - 1)]) / 2
        return Threshold(float(halfway_to_next), method, self.positive, score_at(best))

    def _scores_from_cells(self, classes: np.ndarray, cells: np.ndarray) -> np.ndarray | None:
        """A common metric at many levels at once. Four weighted rows, one for each cell, stand for all."""
        actual, called = (_labels(classes, self.positive, np.array(f, bool)) for f in ([0, 0, 1, 1], [0, 1, 0, 1]))
        if (form := form_of(self.name, actual, {"classes": classes, "predict": called}, self.positive)) is None:
            return None
        terms, finish = form
        with np.errstate(all="ignore"):
            return np.nan_to_num(finish(cells @ (terms.toarray() if sparse.issparse(terms) else terms)))

    def cross_fitted(self, responses: Responses, parts: list[np.ndarray]) -> Responses:
        """The folds' pooled responses, with each fold's rows labelled at a threshold that other rows chose."""
        if positive_scores(responses, self.positive) is None:
            return responses
        positions = np.concatenate(parts)
        part_of = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        if min(map(len, parts)) < 2 or any(np.isin(positions, part).all() for part in parts):
            part_of = (positions if self.rows.groups is None else self.rows.groups[positions]) % PARTS
        labels = responses["predict"].copy()
        for number in np.unique(part_of):
            own = np.flatnonzero(part_of == number)
            others = np.flatnonzero(~np.isin(positions, positions[own]))  # repeated folds score a row several times
            if len(others):
                threshold = self.tune(select_rows(responses, others), positions[others])
                labels[own] = threshold.applied_to_responses(select_rows(responses, own))["predict"]
        return responses | {"predict": labels}


def _labels(classes: np.ndarray, positive: Any, is_positive: np.ndarray) -> np.ndarray:
    column = list(classes).index(positive)
    return classes[np.where(is_positive, column, 1 - column)]
