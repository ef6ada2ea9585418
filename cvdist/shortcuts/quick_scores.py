"""The commonest metrics without scikit-learn's checks, which cost a small fit more than the fit does.

Each takes scikit-learn's own steps, so that it agrees to the last bit and ties stay ties. Anything unusual, such as a
score that would come with a warning, is left to scikit-learn.
"""

from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.neighbors import KNeighborsClassifier

from cvdist.compat.scorers import ScorerParts, calls_score_method, parts_of

_ACCURACY, _R2 = (ScorerParts(each, "predict", 1, {}) for each in (metrics.accuracy_score, metrics.r2_score))
_SCORE_METHODS = {ClassifierMixin.score: _ACCURACY, KNeighborsClassifier.score: _ACCURACY, RegressorMixin.score: _R2}


def quick_score(scorer: Any, model: Any, X: Any, y: Any) -> float | None:
    """What `scorer(model, X, y)` returns, or None. It calls the model, so use it on one that keeps no state."""
    parts = _SCORE_METHODS.get(getattr(type(model), "score", None)) if calls_score_method(scorer) else parts_of(scorer)
    if parts is None or y is None or (y := np.asarray(y)).ndim != 1 or len(y) < 2:
        return None
    classes = getattr(model, "classes_", None)
    if classes is None:
        score = _of_amounts(parts, model, X, y)
    elif not isinstance(classes, np.ndarray) or classes.dtype.kind != y.dtype.kind or y.dtype.kind not in "iubUO":
        return None
    elif parts.function is metrics.roc_auc_score:
        score = _area_under_roc(parts, model, X, y, classes)
    else:
        score = _of_labels(parts, model, X, y, classes)
    return None if score is None else parts.sign * float(score)


def _r2(y: Any, errors: Any) -> Any:
    variation = ((y - y.mean()) ** 2).sum()
    return 1 - (errors**2).sum() / variation if variation else None


_OF_ERRORS: dict[Any, Any] = {
    metrics.r2_score: _r2,
    metrics.mean_squared_error: lambda _, errors: (errors**2).mean(),
    metrics.root_mean_squared_error: lambda _, errors: np.sqrt((errors**2).mean()),
    metrics.mean_absolute_error: lambda _, errors: np.abs(errors).mean(),
}


def _of_amounts(parts: ScorerParts, model: Any, X: Any, y: Any) -> Any:
    if parts.function not in _OF_ERRORS or parts.keywords or parts.response_method != "predict":
        return None
    predicted, score = model.predict(X), None
    plain = isinstance(predicted, np.ndarray) and predicted.dtype == np.float64 and predicted.shape == y.shape
    if plain and y.dtype in (np.float64, np.int64) and np.isfinite(errors := y - predicted).all():
        score = _OF_ERRORS[parts.function](y.astype(float, copy=False), errors)
    return parts.function(y, predicted) if score is None else score


def _codes(labels: Any, classes: Any) -> Any:
    """Each label's position among the classes, or None if one is not there."""
    if labels.dtype.kind == "O" and set(map(type, labels)) | set(map(type, classes)) != {str}:
        return None
    codes = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    return codes if (classes[codes] == labels).all() else None


def _averaged(name: str, right: Any, actual: Any, called: Any, average: str, positive: int | None) -> Any:
    top, bottom = {"precision": (right, called), "recall": (right, actual), "f1": (2.0 * right, actual + called)}[name]
    if average == "binary":
        return top[positive] / bottom[positive] if positive is not None and bottom[positive] else None
    if not bottom.all():
        return None
    return np.average(top / bottom, weights=actual if average == "weighted" else None)


_OF_COUNTS: dict[Any, Any] = {
    metrics.accuracy_score: lambda right, actual, *_: right.sum() / actual.sum(),
    metrics.balanced_accuracy_score: lambda right, actual, *_: (right / actual).mean() if actual.all() else None,
    metrics.f1_score: partial(_averaged, "f1"),
    metrics.precision_score: partial(_averaged, "precision"),
    metrics.recall_score: partial(_averaged, "recall"),
}


def _of_labels(parts: ScorerParts, model: Any, X: Any, y: Any, classes: Any) -> Any:
    counts_only = parts.function in (metrics.accuracy_score, metrics.balanced_accuracy_score)
    known_keywords = parts.keywords.keys() <= (set() if counts_only else {"average", "pos_label"})
    if parts.keywords.get("average", "binary") not in ("binary", "macro", "weighted"):
        return None
    if parts.function not in _OF_COUNTS or parts.response_method != "predict" or not known_keywords:
        return None
    average, label = parts.keywords.get("average", "binary"), parts.keywords.get("pos_label", 1)
    positive = classes.tolist().index(label) if len(classes) == 2 and label in classes.tolist() else None
    if not counts_only and (positive is None if average == "binary" else label is not None):
        return None
    predicted, score = model.predict(X), None
    if isinstance(predicted, np.ndarray) and predicted.shape == y.shape and predicted.dtype.kind == y.dtype.kind:
        actual, called = _codes(y, classes), _codes(predicted, classes)
        if actual is not None and called is not None:
            counts = (np.bincount(each, minlength=len(classes)) for each in (actual[actual == called], actual, called))
            score = _OF_COUNTS[parts.function](*counts, average, positive)
    return parts.function(y, predicted, **parts.keywords) if score is None else score


def _area_under_roc(parts: ScorerParts, model: Any, X: Any, y: Any, classes: Any) -> Any:
    if parts.keywords or len(classes) != 2 or tuple(parts.response_method) != ("decision_function", "predict_proba"):
        return None
    if (actual := _codes(y, classes)) is None or not 0 < actual.sum() < len(y) < 2**24:
        return None
    if hasattr(model, "decision_function"):
        beliefs = model.decision_function(X)
    elif hasattr(model, "predict_proba"):
        beliefs = model.predict_proba(X)[:, 1]
    else:
        return None
    if beliefs.shape != y.shape or not np.isfinite(beliefs).all():
        return None
    order = np.argsort(beliefs)[::-1]
    ends = np.append(np.flatnonzero(np.diff(beliefs[order])), len(y) - 1)
    found = actual[order].cumsum()[ends]
    false = ends + 1 - found
    if len(ends) > 2:
        corners = np.r_[True, np.diff(false, 2).astype(bool) | np.diff(found, 2).astype(bool), True]
        false, found = false[corners], found[corners]
    return np.trapezoid(np.r_[0, found] / found[-1], np.r_[0, false] / false[-1])
