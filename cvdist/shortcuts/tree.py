"""Decision trees: a depth limit that the tree never reaches changes nothing."""

import math
from typing import Any

from cvdist.shortcuts.base import Shortcut


def depth_limit(model: Any) -> float:
    return math.inf if model.max_depth is None else model.max_depth


def grows_alike(grown: Any, trees: list[Any], model: Any) -> bool:
    """Whether `model` would grow the very trees that `grown` did."""
    if grown.max_depth == model.max_depth:
        return True
    # Strictly shallower: a node at the limit skips a search for a split, which draws random numbers.
    limit = min(depth_limit(grown), depth_limit(model))
    return model.ccp_alpha == 0 and all(tree.get_depth() < limit for tree in trees)


class UnreachedDepth(Shortcut):
    label = "tree"
    serves = {"sklearn.DecisionTreeClassifier", "sklearn.DecisionTreeRegressor"}
    varies = {"max_depth"}
    grown: Any = None

    @classmethod
    def order(cls, model: Any) -> tuple[float, ...]:
        return (-depth_limit(model),)

    def covers(self, model: Any) -> bool:
        return self.grown is not None and grows_alike(self.grown, [self.grown], model)

    def prepare(self, model: Any) -> None:
        self.grown = self.fit_plainly(model)

    def fit(self, model: Any) -> Any:
        return self.relabel(self.grown, model)
