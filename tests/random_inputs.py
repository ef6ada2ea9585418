"""Estimators with random parameters, awkward steps and awkward tables, for the differential test."""

import inspect
import math
import warnings
from functools import cache, partial
from importlib import import_module
from numbers import Integral

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import (
    pipeline,
    preprocessing,
)
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.linear_model import Ridge
from sklearn.utils import _param_validation as constraints
from sklearn.utils import all_estimators
from xgboost import XGBClassifier, XGBRegressor

from cvdist.shortcuts import shortcut_for
from cvdist.shortcuts.known import is_known
from tests.catboost_cases import catboost_models

TRAITS = [
    "wide", "tiny", "float32", "float16", "whole numbers", "sparse", "duplicated", "badly scaled", "offset", "missing",
    "collinear", "positive", "frame", "outputs", "three classes", "text labels", "many columns",
]  # fmt: skip
# These would print, start processes or use the disk, or they take a small search minutes.
LEFT_ALONE = {"verbose", "n_jobs", "memory", "random_state", "cache_size", "input", "estimator", "steps"}
MAY_BE_IGNORED = {
    "criterion", "min_samples_leaf", "kernel", "metric", "p", "algorithm", "solver", "momentum", "power_t", "beta_1",
    "learning_rate", "learning_rate_init", "epsilon", "l1_ratio", "penalty", "max_bin", "min_child_samples",
}  # fmt: skip
SMALL = {"n_estimators": 6, "max_iter": 25, "n_components": 2, "n_clusters": 2, "n_quantiles": 9, "k": 3, "cv": 2}
BOOSTER_VALUES = {
    "xgboost": {
        "n_estimators": [1, 3, 8, 100, None], "max_depth": [1, 3, 6, None], "learning_rate": [0.1, 0.3, 3.0],
        "subsample": [0.5, 1], "colsample_bytree": [0.4, 1], "colsample_bynode": [0.5, 1], "max_bin": [4, 256],
        "booster": ["gbtree", "dart"], "tree_method": ["hist", "exact", "approx"], "gamma": [0, 5], "eta": [0.2],
        "num_parallel_tree": [1, 2], "grow_policy": ["depthwise", "lossguide"], "min_child_weight": [1, 9, -1],
        "reg_alpha": [0, 3], "missing": [np.nan, 0.0], "rate_drop": [0.4], "min_split_loss": [0, 2], "seed": [1, 2],
    },
    "catboost": {
        "iterations": [1, 4, 9], "depth": [1, 3], "learning_rate": [0.05, 0.5], "l2_leaf_reg": [0, 5], "rsm": [0.5, 1],
        "bootstrap_type": ["Bayesian", "Bernoulli", "MVS", "No"], "grow_policy": ["SymmetricTree", "Depthwise"],
        "random_strength": [0, 4], "border_count": [3, 60], "model_shrink_rate": [0.1], "langevin": [True],
    },
    "lightgbm": {
        "n_estimators": [1, 4, 9, 30], "num_leaves": [2, 5, 31, 1], "max_depth": [-1, 1, 2], "subsample": [0.4, 1.0],
        "subsample_freq": [0, 1], "colsample_bytree": [0.3, 1.0], "reg_alpha": [0.0, 5.0], "max_bin": [5, 255],
        "min_split_gain": [0.0, 2.0], "min_child_samples": [2, 20], "boosting_type": ["gbdt", "dart", "goss", "rf"],
        "bagging_freq": [0, 2], "n_iter": [3, 7], "extra_trees": [True], "linear_tree": [True], "lambda_l2": [0, 9],
        "learning_rate": [0.05, 0.9], "class_weight": [None, "balanced"], "min_data_in_leaf": [3, 25],
    },
}  # fmt: skip


class Counting(TransformerMixin, BaseEstimator):
    """Its `transform` has state."""

    def fit(self, X, y=None):
        self.calls_ = 0
        return self

    def transform(self, X):
        self.calls_ += 1
        return X * (1 + self.calls_ % 3)


class InPlace(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        X *= 2
        return X


class Remembering(TransformerMixin, BaseEstimator):
    """It keeps the very rows that it passes on."""

    def fit(self, X, y=None):
        self.rows_ = X
        return self

    def transform(self, X):
        return X if X is self.rows_ else X * (1 + abs(float(np.asarray(self.rows_.sum()).sum())) % 1)


class Unmarked(TransformerMixin, BaseEstimator):
    """It never looks fitted."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X


def looks_inside(model, X, y):
    last = model[-1] if isinstance(model, pipeline.Pipeline) else model
    own = [value for value in last.get_params().values() if type(value) in (int, float) and math.isfinite(value)]
    parts = getattr(last, "estimators_", ())
    sizes = [each.tree_.node_count for each in (last, *parts) if hasattr(each, "tree_")]
    predicted = pd.factorize(np.ravel(model.predict(X)), sort=True)[0] if is_classifier(last) else model.predict(X)
    return sum(own) + np.mean(predicted) + len(parts) + sum(sizes)


@cache
def library():
    """Every estimator that is shared or trusted in some way, and every transformer of scikit-learn's."""
    with warnings.catch_warnings(action="ignore"):  # it is needed only before 1.10
        import_module("sklearn.experimental.enable_iterative_imputer")
    wrappers = {
        "estimator": Ridge(), "estimators": [("a", Ridge())], "dictionary": np.eye(3, 6), "steps": [("a", Unmarked())],
        "transformers": [("a", preprocessing.MaxAbsScaler(), [0])], "transformer_list": [("a", Unmarked())],
    }  # fmt: skip
    made = [XGBClassifier(n_jobs=1), XGBRegressor(n_jobs=1)]
    made += [kind(n_jobs=1, verbose=-1) for kind in (LGBMClassifier, LGBMRegressor)]
    for _, kind in all_estimators():
        needed = [name for name, each in inspect.signature(kind).parameters.items() if each.default is each.empty]
        if set(needed) <= wrappers.keys():
            made.append(kind(**{name: clone(wrappers[name], safe=False) for name in needed}))
    for each in made:
        each.set_params(**{name: value for name, value in SMALL.items() if name in each.get_params(deep=False)})
    transformers = [each for each in made if hasattr(type(each), "transform") and hasattr(each, "transform")]
    transformers += [Counting(), InPlace(), Remembering(), Unmarked(), preprocessing.StandardScaler(copy=False)]
    transformers.append(preprocessing.FunctionTransformer(partial(preprocessing.normalize, copy=False)))
    predictors = [each for each in made if hasattr(each, "predict") and is_known(each)]
    predictors = [each for each in predictors if each.get_params(deep=False).get("estimator") is None]
    predictors = [each for each in predictors if "Voting" not in type(each).__name__]
    return [*predictors, *catboost_models("Classifier", "Regressor", iterations=5, learning_rate=0.3)], transformers


def pick(rng, options):
    return options[rng.integers(len(options))]


def allowed_value(rng, model, name):
    """A value that the estimator's own constraints allow, or else the one that it has."""
    package = type(model).__module__.partition(".")[0]
    if package in BOOSTER_VALUES:
        return pick(rng, BOOSTER_VALUES[package][name])
    rules = getattr(model, "_parameter_constraints", {}).get(name, "no_validation")
    rule = None if rules == "no_validation" else constraints.make_constraint(pick(rng, rules))
    if rule is None or getattr(rule, "hidden", False):
        return getattr(model, name)
    if isinstance(rule, constraints.Options):
        return pick(rng, sorted(rule.options, key=str))
    if isinstance(rule, constraints.Interval):
        whole = [1, 2, 3, 4, 7, 12, 40] if rule.type is Integral else [0.0, 0.001, 0.03, 0.2, 0.5, 1.0, 2.0, 30.0]
        return pick(rng, [each for each in whole if rule.is_satisfied_by(each)] or [getattr(model, name)])
    by_kind = {constraints._Booleans: bool(rng.integers(2)), constraints._NoneConstraint: None}
    return by_kind.get(type(rule), getattr(model, name))


def configured(rng, model, axes):
    """A seeded copy with some parameters drawn, and a grid that favours those which its shortcut varies."""
    model, package = clone(model), type(model).__module__.partition(".")[0]
    names = sorted(BOOSTER_VALUES.get(package) or model.get_params(deep=False).keys() - LEFT_ALONE)
    if "random_state" in model.get_params():
        model.set_params(
            random_state=pick(rng, [0, 1, 2, np.random.RandomState(3)][: 3 if package in BOOSTER_VALUES else 4])
        )
    if not names:
        return model, {}
    model.set_params(**{name: allowed_value(rng, model, name) for name in rng.choice(names, rng.integers(4)).tolist()})
    varied = sorted(set(names) & getattr(shortcut_for(model), "varies", set()))
    varied += sorted(set(names) & MAY_BE_IGNORED) if rng.random() < 0.4 else []
    chosen = [pick(rng, varied if varied and rng.random() < 0.7 else names) for _ in range(axes)]
    grid = {name: [allowed_value(rng, model, name) for _ in range(rng.integers(2, 4))] for name in chosen}
    for values in (each for each in grid.values() if rng.random() < 0.03):
        values.append(pick(rng, [-1, "nonsense"]))
    for limit in {"max_iter", "max_eval"} & model.get_params().keys():  # some never end without one
        model.set_params(**{limit: getattr(model, limit) if getattr(model, limit) not in (None, -1) else 25})
    return model, grid


def table(rng, traits, classify):
    rows = 14 if "tiny" in traits else 90
    X = rng.normal(size=(rows, 70 if "wide" in traits else 24 if "many columns" in traits else 6))
    y = X[:, :3] @ [1, 2, -1] + rng.normal(size=rows)
    changes = {
        "whole numbers": lambda X: X.round().clip(-1, 1),
        "duplicated": lambda X: X[np.arange(rows) % (rows // 3)],
        "collinear": lambda X: np.c_[X[:, :3], np.full(rows, 0.7), X[:, 0] * 2, X[:, 5:]],
        "positive": np.abs,
        "badly scaled": lambda X: X * 10.0 ** rng.integers(-6, 7, X.shape[1]),
        "offset": lambda X: X + 10.0 ** rng.integers(3, 9),
        "missing": lambda X: np.where(rng.random(X.shape) < 0.05, np.nan, X),
        "float32": lambda X: X.astype(np.float32),
        "float16": lambda X: X.astype(np.float16),
    }
    for trait, change in changes.items():
        with np.errstate(over="ignore"):
            X = change(X) if trait in traits else X
    if classify:
        y = np.digitize(y, np.quantile(y, [0.3, 0.7] if "three classes" in traits else [0.6]))
        y = np.array(["no", "yes", "maybe"])[y] if "text labels" in traits else y
    y = np.c_[y, y[::-1]] if "outputs" in traits else np.abs(y) if "positive" in traits and not classify else y
    if "sparse" in traits and X.dtype != np.float16:
        return sparse.csr_array(X), y
    if "frame" in traits:
        return pd.DataFrame(X).add_prefix("x"), pd.Series(y) if y.ndim == 1 else y
    return X, y
