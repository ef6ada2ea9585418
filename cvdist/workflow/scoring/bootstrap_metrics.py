"""Common metrics as functions of sums over rows, so that a thousand resamples cost one matrix product.

These only shape bootstrap intervals. Every reported score is scikit-learn's, and each form is checked against
that score before it is used.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from cvdist.workflow.scoring.cached_predictor import Responses, positive_scores

LEVELS = 250  # for each class, when ranks are binned

Form = tuple[Any, Callable[[np.ndarray], np.ndarray]]  # terms for each row; the metric from their (resample) sums


def form_of(metric: str, y: np.ndarray, responses: Responses, positive: Any) -> Form | None:
    if y.ndim != 1 or "predict" not in responses:
        return None
    if "classes" not in responses:
        return _regression(metric, y.astype(float), y - responses["predict"].ravel())
    if metric in ("roc_auc", "average_precision"):
        found = positive_scores(responses, positive) if positive is not None else None
        return _ranking(metric, y == positive, found[1]) if found else None
    if metric in ("neg_log_loss", "neg_brier_score") and "predict_proba" in responses:
        chances, truth = responses["predict_proba"], y[:, None] == responses["classes"]
        if metric == "neg_log_loss":
            return _mean(np.log(np.maximum((chances * truth).sum(axis=1), np.finfo(chances.dtype).eps)))
        return _mean(-((chances - truth) ** 2).sum(axis=1) / (2 if chances.shape[1] == 2 else 1))
    return _labelling(metric, y, responses["predict"], positive)


def _mean(values: np.ndarray, finish: Callable[[Any], Any] = lambda mean: mean) -> Form:
    return np.column_stack([np.ones(len(values)), values]), lambda sums: finish(sums[:, 1] / sums[:, 0])


def _regression(metric: str, y: np.ndarray, error: np.ndarray) -> Form | None:
    if metric == "r2":
        centred = y - y.mean()
        terms = np.column_stack([np.ones(len(y)), centred, centred**2, error**2])
        return terms, lambda sums: 1 - sums[:, 3] / (sums[:, 2] - sums[:, 1] ** 2 / sums[:, 0])
    if metric == "neg_root_mean_squared_error":
        return _mean(error**2, lambda mean: -np.sqrt(mean))
    if metric in ("neg_mean_squared_error", "neg_mean_absolute_error"):
        return _mean(-(error**2) if "squared" in metric else -np.abs(error))
    return None


def _one_hot(columns: np.ndarray, width: int) -> Any:
    return sparse.csr_array((np.ones(len(columns)), (np.arange(len(columns)), columns)), shape=(len(columns), width))


def _labelling(metric: str, y: np.ndarray, predicted: np.ndarray, positive: Any) -> Form | None:
    if metric == "accuracy":
        return _mean(y == predicted)
    name, _, average = {"balanced_accuracy": "recall_macro"}.get(metric, metric).partition("_")
    if name not in ("precision", "recall", "f1") or average not in ("", "macro"):
        return None
    classes, codes = np.unique(np.concatenate([y, predicted]), return_inverse=True)
    is_actual, is_predicted = (_one_hot(part, len(classes)) for part in np.split(codes, 2))

    def finish(sums: np.ndarray) -> np.ndarray:
        right, actual, called = np.split(sums, 3, axis=1)
        whole = {"precision": called, "recall": actual, "f1": (actual + called) / 2}[name]
        by_class = right / whole
        if average:
            return np.nanmean(by_class, axis=1)
        return np.nan_to_num(by_class[:, classes == positive]).sum(axis=1)

    return sparse.hstack([is_actual * is_predicted, is_actual, is_predicted], format="csr"), finish


def _ranking(metric: str, is_positive: np.ndarray, beliefs: np.ndarray) -> Form:
    edges = np.unique(beliefs)
    if len(edges) > 2 * LEVELS:
        marks = np.linspace(0, 1, LEVELS)
        edges = np.unique([np.quantile(beliefs[side], marks, method="lower") for side in (is_positive, ~is_positive)])
    level = len(edges) - np.searchsorted(edges, beliefs, side="right")  # 0 is the strongest belief

    def finish(sums: np.ndarray) -> np.ndarray:
        negatives, positives = np.split(sums, 2, axis=1)
        found, called = positives.cumsum(axis=1), (positives + negatives).cumsum(axis=1)
        if metric == "roc_auc":
            return (negatives * (found - positives / 2)).sum(axis=1) / (found[:, -1] * negatives.sum(axis=1))
        return np.nansum(positives * found / called, axis=1) / found[:, -1]

    return _one_hot(level + len(edges) * is_positive, 2 * len(edges)), finish
