"""Forests: a small one is the first trees of a large one, as is one whose depth limit is never reached."""

from typing import Any

from cvdist.shortcuts.base import Truncation, is_count
from cvdist.shortcuts.tree import depth_limit, grows_alike


class Forest(Truncation):
    label = "forest"
    serves = {
        "sklearn.RandomForestClassifier",
        "sklearn.RandomForestRegressor",
        "sklearn.ExtraTreesClassifier",
        "sklearn.ExtraTreesRegressor",
    }
    size = "n_estimators"
    varies = {size, "max_depth"}

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return is_count(model.n_estimators) and not model.oob_score and not model.verbose

    @classmethod
    def order(cls, model: Any) -> tuple[float, ...]:
        return -depth_limit(model), -model.n_estimators

    def covers(self, model: Any) -> bool:
        return super().covers(model) and grows_alike(
            self.largest, self.largest.estimators_[: model.n_estimators], model
        )

    def truncate(self, fitted: Any, size: int) -> None:
        fitted.estimators_ = fitted.estimators_[:size]
