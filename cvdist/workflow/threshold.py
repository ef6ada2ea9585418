"""Tuning a binary model's decision threshold on its out-of-fold predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import confusion_matrix_at_thresholds
from sklearn.model_selection import FixedThresholdClassifier

from cvdist.bridge.scorers import takes_weights
from cvdist.errors import RunError
from cvdist.workflow.replay import Replay, Responses, positive_scores

STEPS = 150


@dataclass(frozen=True)
class Threshold:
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
        return fixed.fit(np.empty((2, 0)), model.classes_)  # frozen, so it looks at nothing but the labels


def tune_threshold(responses: Responses, y: np.ndarray, weights: Any, positive: Any, scorer: Any) -> Threshold:
    if (found := positive_scores(responses, positive)) is None:
        raise RunError("The chosen model gives neither probabilities nor decision values, so it has no threshold.")
    (method, beliefs), classes = found, responses["classes"]
    *cells, levels = confusion_matrix_at_thresholds(y == positive, beliefs, sample_weight=weights)
    # Levels spread over all rows and over the positive ones, which may be few.
    places = [np.searchsorted(total, np.linspace(0, total[-1], STEPS)) for total in (cells[3], cells[1] + cells[3])]
    tried = np.unique(np.minimum(np.concatenate(places), len(levels) - 1))
    actual, predicted = (_labels(classes, positive, np.array(flags, bool)) for flags in ([0, 0, 1, 1], [0, 1, 0, 1]))

    def score_at(place: int) -> float:
        if takes_weights(scorer):  # four weighted rows, one for each cell, stand for all
            replay = Replay({"classes": classes, "predict": predicted})
            return scorer(replay, None, actual, sample_weight=np.array([cell[place] for cell in cells]))
        labels = _labels(classes, positive, beliefs >= levels[place])
        return scorer(Replay({"classes": classes, "predict": labels}), None, y)

    with config_context(skip_parameter_validation=True):
        scores = np.array(list(map(score_at, tried)))
    best = tried[np.nanargmax(scores)]
    halfway_to_next = (levels[best] + levels[min(best + 1, len(levels) - 1)]) / 2
    return Threshold(float(halfway_to_next), method, positive, float(np.nanmax(scores)))


def _labels(classes: np.ndarray, positive: Any, is_positive: np.ndarray) -> np.ndarray:
    column = list(classes).index(positive)
    return classes[np.where(is_positive, column, 1 - column)]
