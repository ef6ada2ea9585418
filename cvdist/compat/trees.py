"""Driving scikit-learn's compiled tree builder, without the Python that it runs before each tree.

That Python runs once, with a recorder in the builder's place. So its checks and its settings stay scikit-learn's.
"""

import copy
import math
from collections.abc import Callable
from functools import partial
from types import MethodType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.tree import BaseDecisionTree, DecisionTreeRegressor
from sklearn.utils import check_random_state

from cvdist.compat import calling, private, set_private

NO_DEPTH_LIMIT = int(np.iinfo(np.int32).max)
_TREE, _FOREST = "sklearn.tree._classes", "sklearn.ensemble._forest"
_BUILDERS = ("DepthFirstTreeBuilder", "BestFirstTreeBuilder")


class Limits(NamedTuple):
    """The two settings that only decide where a tree stops."""

    depth: int
    split: int  # the fewest rows of a node that is split


class TreeBuilder:
    """Owns the checked rows of one tree estimator, and the compiled splitter that its settings describe."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any, **keywords: Any) -> None:
        self.template = copy.copy(estimator)  # it ends up fitted, but with no nodes
        self.random = self.template.random_state = check_random_state(estimator.random_state)
        self.template.ccp_alpha = 0.0
        recorders = {name: partial(self._record, private(_TREE, name)) for name in _BUILDERS}
        calling(private(BaseDecisionTree, "_fit"), **recorders)(self.template, X, y, sample_weight, **keywords)

    def _record(self, kind: Any, splitter: Any, split: int, leaf: int, weight: float, depth: int, *rest: Any) -> Any:
        self._kind, self._splitter, self.leaf, self._leaf_weight, self._rest = kind, splitter, leaf, weight, rest
        self.own_limits = Limits(depth, split)
        return SimpleNamespace(build=self._record_rows)

    def _record_rows(self, tree: Any, X: Any, y: Any, weights: Any, missing: Any) -> None:
        self._shape, self.y, self.weights, self._missing = tree.__reduce__()[:2], y, weights, missing
        self.X = X if sparse.issparse(X) else np.asfortranarray(X)  # the splitter reads one column at a time

    def limits(self, depth: float | None, split: float) -> Limits:
        """From `max_depth` and `min_samples_split`, which is a share of the rows up to 1."""
        rows = math.ceil(split * len(self.y)) if split <= 1 else int(split)
        return Limits(int(min(depth or math.inf, NO_DEPTH_LIMIT)), max(rows, 2 * self.leaf))

    def for_another_thread(self) -> TreeBuilder:
        twin = copy.copy(self)
        twin._splitter, twin.random = copy.deepcopy((self._splitter, self.random))
        return twin

    def build(self, limits: Limits, weights: Any, y: Any = None) -> Any:
        """The compiled tree. It draws from `random`."""
        kind, shape = self._shape
        builder = self._kind(self._splitter, limits.split, self.leaf, self._leaf_weight, limits.depth, *self._rest)
        builder.build(tree := kind(*shape), self.X, self.y if y is None else y, weights, self._missing)
        return tree

    def estimator_of(self, tree: Any, **params: Any) -> Any:
        """The fitted estimator that holds this tree, pruned if `params` say so."""
        fitted = object.__new__(type(self.template))
        vars(fitted).update(vars(self.template), tree_=tree, **params)
        if fitted.ccp_alpha:
            private(fitted, "_prune_tree")()
        return fitted


class ForestBuilder:
    """Owns a forest that is fitted but for its trees, and what scikit-learn would give each of them."""

    def __init__(self, model: Any, X: Any, y: Any, weights: Any) -> None:
        self.template = clone(model).set_params(n_estimators=1, oob_score=False, n_jobs=None, random_state=0)
        calling(type(model).fit, _parallel_build_trees=self._record)(self.template, X, y, sample_weight=weights)
        self.template.n_jobs, self.template.random_state = model.n_jobs, model.random_state

    def _record(self, tree: Any, *arguments: Any, **keywords: Any) -> Any:
        self._arguments, self._keywords = arguments, keywords
        X, y, checked = self._call(np.random.RandomState(0))
        self.trees = TreeBuilder(tree, X, y, **checked)
        return self.trees.template

    def _call(self, random: Any) -> Any:
        calls = []
        tree = SimpleNamespace(random_state=random, _fit=lambda X, y, **keywords: calls.append((X, y, keywords)))
        private(_FOREST, "_parallel_build_trees")(tree, *self._arguments, **self._keywords)
        return calls[0]

    def sample(self, random: Any) -> Any:
        """One tree's weights, which say how often its bootstrap sample holds each row."""
        weights = self._call(random)[2]["sample_weight"]
        return None if weights is None else np.ascontiguousarray(weights, dtype=np.float64)


def checked_rows(model: Any, X: Any) -> Any:
    """Rows to predict, in the form that a compiled tree takes."""
    check = private(model, "_validate_X_predict")
    return check(X, True) if isinstance(model, BaseDecisionTree) else check(X)


def fit_with_one_builder(boosting: Any, fit: Callable[[], Any]) -> None:
    """Call a gradient boosting model's `fit`, with one `TreeBuilder` for all its stages."""
    builders: list[TreeBuilder] = []

    def fit_tree(tree: Any, X: Any, y: Any, sample_weight: Any, **keywords: Any) -> None:
        del tree.fit
        if not builders or not sample_weight.any():  # the latter is an error
            builders[:] = [TreeBuilder(tree, X, y, sample_weight, **keywords)]
        grown = builders[0].build(builders[0].own_limits, sample_weight, np.ascontiguousarray(y[:, None], np.float64))
        vars(tree).update(vars(builders[0].estimator_of(grown, ccp_alpha=tree.ccp_alpha)))

    def make_tree(**params: Any) -> Any:
        tree = DecisionTreeRegressor(**params)
        tree.fit = partial(fit_tree, tree)
        return tree

    stage = calling(private(boosting, "_fit_stage").__func__, DecisionTreeRegressor=make_tree)
    set_private(boosting, _fit_stage=MethodType(stage, boosting))
    fit()
    del boosting._fit_stage
