"""One form for all the settings of an estimator that give the same predictions."""

import copy
from collections.abc import Callable
from numbers import Integral
from typing import Any

from cvdist.shortcuts.defaults import with_plain_defaults
from cvdist.shortcuts.known import type_name

KERNEL_PARAMETERS = {
    "linear": (),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "poly": ("gamma", "coef0", "degree"),
}
_POWERS = {"euclidean": 2, "manhattan": 1}
Changes = dict[str, Any]


def simplest_form(model: Any) -> Any:
    """A copy of a valid estimator, in which parameters that have no effect are at fixed values."""
    simplify = _RULES.get(type_name(model).removesuffix("Classifier").removesuffix("Regressor"))
    twin = copy.copy(with_plain_defaults(model))
    vars(twin).update(simplify(twin) if simplify else {})
    return twin


def _tree(model: Any) -> Changes:
    changes: Changes = {"criterion": "entropy"} if model.__dict__.get("criterion") == "log_loss" else {}
    split, leaf = model.min_samples_split, model.min_samples_leaf
    if isinstance(split, Integral) and isinstance(leaf, Integral):
        changes["min_samples_split"] = max(int(split), 2 * int(leaf))
    return changes


def _svm(model: Any) -> Changes:
    if not isinstance(model.kernel, str) or model.kernel not in KERNEL_PARAMETERS:
        return {}
    plain = {"gamma": "scale", "coef0": 0.0, "degree": 3}
    return {name: plain[name] for name in plain if name not in KERNEL_PARAMETERS[model.kernel]}


def _neighbours(model: Any) -> Changes:
    changes: Changes = {"leaf_size": 30} if model.algorithm == "brute" else {}
    if model.metric_params is None and isinstance(model.metric, str):
        if model.metric in _POWERS:
            changes |= {"metric": "minkowski", "p": _POWERS[model.metric]}
        elif model.metric in ("chebyshev", "cosine"):
            changes["p"] = 2
    return changes


def _perceptrons(model: Any) -> Changes:
    changes: Changes = {}
    if model.solver != "sgd":
        changes |= {"momentum": 0.9, "nesterovs_momentum": True, "power_t": 0.5, "learning_rate": "constant"}
    if model.solver != "adam":
        changes |= {"beta_1": 0.9, "beta_2": 0.999, "epsilon": 1e-8}
    if model.solver == "lbfgs":
        changes["learning_rate_init"] = 0.001
    return changes


def _linear_by_descent(model: Any) -> Changes:
    return {} if model.penalty == "elasticnet" else {"l1_ratio": 0.15}


_RULES: dict[str, Callable[[Any], Changes]] = {
    "sklearn.DecisionTree": _tree,
    "sklearn.RandomForest": _tree,
    "sklearn.ExtraTrees": _tree,
    "sklearn.GradientBoosting": _tree,
    "sklearn.SVC": _svm,
    "sklearn.SVR": _svm,
    "sklearn.KNeighbors": _neighbours,
    "sklearn.MLP": _perceptrons,
    "sklearn.SGD": _linear_by_descent,
}
