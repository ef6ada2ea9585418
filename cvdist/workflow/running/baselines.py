"""The scores of answers that ignore the features: on the test rows or, where there are none, on the folds."""

import math
import warnings

import numpy as np
import pandas as pd

from cvdist.workflow.config import RowMetadata
from cvdist.workflow.running.experiment import Experiment
from cvdist.workflow.scoring.cached_predictor import CachedPredictor, Responses
from cvdist.workflow.splitting import time_splits


def constant_scores(experiment: Experiment) -> dict[str, float]:
    """Of the training rows' mean, or their commonest class."""
    training = experiment.training
    if training.y is None:
        return {}
    if len(experiment.test):
        parts = [(experiment.baseline(training, len(experiment.test)), experiment.rows[experiment.test])]
    elif experiment.metrics.pooled:  # one constant: left-out rows would each pull it away from their own value
        parts = [(experiment.baseline(training, training.count), training)]
    else:
        parts = [(experiment.baseline(training[f.train], len(f.test)), training[f.test]) for f in experiment.folds]
    return _scores(experiment, parts)


def last_value_scores(experiment: Experiment) -> dict[str, float]:
    """With `time`: of repeating the latest target from before each row, and before the gap."""
    rows = experiment.rows
    if rows.times is None or rows.y is None or rows.y.ndim != 1:
        return {}
    instants, instant_of = np.unique(rows.times, return_inverse=True)
    classes = experiment.classes
    values = pd.DataFrame(rows.y if classes is None else rows.y[:, None] == classes, dtype=float)
    means = values.groupby(instant_of).mean().to_numpy()  # where an instant has several rows
    known_by = time_splits.earlier_by_gap(instants, experiment.split)
    previous = np.maximum(0, np.searchsorted(instants, known_by) - 1)[instant_of]

    def responses(positions: np.ndarray) -> Responses:
        last = means[previous[positions]]
        if classes is None:
            return {"predict": last[:, 0]}
        return {"classes": classes, "predict": classes[last.argmax(axis=1)], "predict_proba": last}

    scored = [experiment.test] if len(experiment.test) else [experiment.train[fold.test] for fold in experiment.folds]
    return _scores(experiment, [(responses(positions), rows[positions]) for positions in scored])


def _scores(experiment: Experiment, parts: list[tuple[Responses, RowMetadata]]) -> dict[str, float]:
    metrics, scores = experiment.metrics, {}
    for name in metrics.scorers:
        try:
            with warnings.catch_warnings(action="ignore"):
                found = [metrics.score_one(name, CachedPredictor(answers), on.y, on.weights) for answers, on in parts]
            scores[name] = float(np.mean(found))
        except Exception:  # a scorer that looks inside the model
            scores[name] = math.nan
    return scores
