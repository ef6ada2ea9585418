"""From what the user calls a metric to a scorer for which greater is better."""

import functools
import inspect
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer, recall_score

from cvdist.compat.fitting import innermost
from cvdist.compat.scorers import name_of, takes_weights, with_positive_label
from cvdist.errors import InputError, nearest
from cvdist.workflow.config import Messages, RowMetadata

_SHORT_NAMES = {
    "rmse": "neg_root_mean_squared_error",
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "mape": "neg_mean_absolute_percentage_error",
    "auc": "roc_auc",
}
_SPOKEN = {name: short.upper() for short, name in _SHORT_NAMES.items()} | {"roc_auc": "ROC AUC", "r2": "R²", "f1": "F1"}


def spoken_name(metric: str) -> str:
    return _SPOKEN.get(metric) or metric.removeprefix("neg_").replace("_", " ")


def spoken_value(metric: str, score: float) -> float:
    """Errors as people say them: RMSE 41.3, not -41.3."""
    return -score + 0.0 if metric.startswith("neg_") else score


def import_object(path: str) -> Any:
    module, _, name = path.replace(":", ".").rpartition(".")
    try:
        found = import_module(module)
    except Exception as error:
        raise InputError(f"Cannot import {path}: {error}. Write it as module.Name, and install that module.") from error
    if not hasattr(found, name):
        raise InputError(f"The module {module} has no {name!r}. {nearest(name, dir(found))}")
    return getattr(found, name)


def own_metric(estimator: Any) -> Any:
    """What the estimator's `score` method computes."""
    estimator = innermost(estimator)[0]
    owner = next((kind for kind in type(estimator).__mro__ if "score" in vars(kind)), None)
    if owner is None:
        raise InputError(f"{type(estimator).__name__} has no score method. Pass scoring.")
    if owner.__module__.startswith("catboost"):
        return "accuracy" if "Classifier" in owner.__name__ else "r2"
    if owner in (ClassifierMixin, RegressorMixin) or owner.__name__ == "KNeighborsClassifier":
        return "r2" if owner is RegressorMixin else "accuracy"
    return score


def score(estimator: Any, X: Any, y: Any = None, **weights: Any) -> float:
    return estimator.score(X, y, **weights)


def resolve(metrics: Any, rows: RowMetadata, positive: Any, messages: Messages) -> dict[str, Any]:
    named = metrics.items() if isinstance(metrics, dict) else [(None, each) for each in _as_list(metrics)]
    scorers = {}
    for given_name, metric in named:
        name, scorer = _resolve_one(metric, rows, positive, messages)
        if rows.weights is not None and not takes_weights(scorer):
            raise InputError(f"Weights apply to every score, but the metric {name} takes no sample_weight.")
        scorers[given_name or name] = with_positive_label(scorer, positive)
    if not scorers:
        raise InputError("Name at least one metric.")
    return scorers


def _as_list(metrics: Any) -> list[Any]:
    if isinstance(metrics, set):
        raise InputError("The first metric decides, so give them as a list rather than a set.")
    return list(metrics) if isinstance(metrics, list | tuple) else [metrics]


def _resolve_one(metric: Any, rows: RowMetadata, positive: Any, messages: Messages) -> tuple[str, Any]:
    if isinstance(metric, str) and metric.lower() in ("sensitivity", "specificity"):
        if positive is None or rows.y is None:
            raise InputError(f"{metric} is for a target with two labels. For more, use recall_macro.")
        other = next(label for label in np.unique(rows.y).tolist() if label != positive)
        return metric.lower(), make_scorer(
            recall_score, pos_label=positive if metric.lower() == "sensitivity" else other
        )
    if isinstance(metric, str) and "." not in metric:
        name, known = _SHORT_NAMES.get(metric.lower(), metric.lower()), get_scorer_names()
        name = f"neg_{name}" if f"neg_{name}" in known else name
        if name not in known:
            raise InputError(f"There is no metric {metric!r}. {nearest(metric, known)}")
        return name, get_scorer(name)
    function = import_object(metric) if isinstance(metric, str) else metric
    if not callable(function):
        raise InputError(f"The metric {metric!r} is neither a scorer's name nor a function.")
    name = metric if isinstance(metric, str) else name_of(function)
    parameters = inspect.signature(function).parameters.values()
    positional = [each for each in parameters if each.kind < each.VAR_POSITIONAL]
    needs_three = len(positional) > 2 and positional[2].default is positional[2].empty
    if len(positional) < 2 or needs_three or positional[1].name.upper().startswith("X"):
        return name, function  # a scorer: (estimator, X, y)
    scorer, is_error = _from_plain_function(function, name, positional[1].name, rows, positive)
    messages.notes.append(
        f"The metric {name} is a plain function, and {'smaller' if is_error else 'greater'} is better."
    )
    return ("neg_" if is_error else "") + name, scorer


def _on_the_other_probability(function: Any) -> Any:
    @functools.wraps(function)
    def flipped(actual: Any, probability: Any, **keywords: Any) -> Any:
        return function(actual, 1 - probability, **keywords)

    return flipped


def _from_plain_function(function: Any, name: str, second: str, rows: RowMetadata, positive: Any) -> tuple[Any, bool]:
    """Find which way a function of (actual, predicted) points, by showing it right answers and wrong ones."""
    assert rows.y is not None
    truth = rows.y[:: max(1, rows.count // 1000)]
    wants_belief = rows.is_classification and any(word in second for word in ("score", "prob"))
    takes_label = positive is not None and "pos_label" in inspect.signature(function).parameters
    right, keywords, classes = truth, {"pos_label": positive} if takes_label else {}, np.unique(rows.y)
    # Scorers pass the last class's probability. That is what scikit-learn's functions, and any on 0 and 1, expect.
    own_convention = isinstance(positive, str) and not getattr(function, "__module__", "").startswith("sklearn.")
    flipped = wants_belief and own_convention and not takes_label and positive == classes[0]
    if flipped:
        function = _on_the_other_probability(function)
    if wants_belief:
        right = (
            truth == (positive if takes_label else classes[1]) if len(classes) == 2 else truth[:, None] == classes
        ) * 1.0
    try:
        wrong = np.random.default_rng(0).permutation(right)
        when_right, when_wrong = (float(function(truth, answers, **keywords)) for answers in (right, wrong))
    except Exception as error:
        when_right = when_wrong = np.nan
        name += f" ({error})"
    if not (when_right < when_wrong or when_right > when_wrong):
        raise InputError(
            f"Cannot tell whether greater is better for the metric {name}. "
            "Wrap it in sklearn.metrics.make_scorer, with greater_is_better set."
        )
    method: Any = "predict_proba" if wants_belief else "predict"
    if wants_belief and "score" in second and not flipped:
        method = method, "decision_function"
    return make_scorer(
        function, response_method=method, greater_is_better=when_right > when_wrong
    ), when_right < when_wrong
