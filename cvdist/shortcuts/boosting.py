"""scikit-learn's boosting: fewer rounds are the first of more.

That holds with early stopping too: a run stops at the same round whatever its limit, if it gets that far.
"""

import copy
from functools import partial
from typing import Any

from cvdist.compat import estimators, trees
from cvdist.shortcuts.base import Truncation, is_count
from cvdist.shortcuts.known import is_known


class GradientBoosting(Truncation):
    label = "boosting rounds"
    serves = {"sklearn.GradientBoostingClassifier", "sklearn.GradientBoostingRegressor"}
    size = "n_estimators"
    varies = {size}

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return is_count(model.n_estimators) and not model.verbose and model.init in (None, "zero")

    @classmethod
    def pays_alone(cls, model: Any) -> bool:
        return True

    def grow(self, model: Any) -> Any:
        if model.min_weight_fraction_leaf:  # each stage's sample has a weight of its own
            return self.fit_plainly(model)
        model = copy.deepcopy(model)
        trees.fit_with_one_builder(model, partial(self.fit_in_place, model))
        return model

    def truncate(self, fitted: Any, size: int) -> None:
        for name in {"estimators_", "train_score_", "oob_improvement_", "oob_scores_"} & vars(fitted).keys():
            setattr(fitted, name, getattr(fitted, name)[:size])
        if hasattr(fitted, "oob_scores_"):
            fitted.oob_score_ = fitted.oob_scores_[-1]
        fitted.n_estimators_ = len(fitted.estimators_)


class HistogramBoosting(Truncation):
    label = "boosting rounds"
    serves = {"sklearn.HistGradientBoostingClassifier", "sklearn.HistGradientBoostingRegressor"}
    size = "max_iter"
    varies = {size}

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return is_count(model.max_iter) and not model.verbose and not callable(model.scoring)

    def truncate(self, fitted: Any, size: int) -> None:
        estimators.keep_histogram_rounds(fitted, size)
        fitted.train_score_ = fitted.train_score_[: size + 1]
        fitted.validation_score_ = fitted.validation_score_[: size + 1]


class AdaBoost(Truncation):
    label = "boosting rounds"
    serves = {"sklearn.AdaBoostClassifier", "sklearn.AdaBoostRegressor"}
    size = "n_estimators"
    varies = {size}

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return is_count(model.n_estimators) and is_known(model)

    def truncate(self, fitted: Any, size: int) -> None:
        for name in ("estimators_", "estimator_weights_", "estimator_errors_"):
            setattr(fitted, name, getattr(fitted, name)[:size])
