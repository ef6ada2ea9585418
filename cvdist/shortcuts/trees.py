"""Trees and forests, tree by tree.

A small forest is the first trees of a large one. A tree is reused under other limits of depth and split size where it
would have searched the very same nodes, because it then draws the same random numbers. Where no seed promises those
numbers, one tree is grown to the loosest limits and cut back for each candidate.
"""

import copy
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

import joblib
import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from cvdist.compat.trees import ForestBuilder, Limits, TreeBuilder, checked_rows
from cvdist.errors import Decline
from cvdist.shortcuts.base import Shortcut, is_count

MAX_SPARE_BYTES = 128_000_000  # for trees of other limits than the current ones, and again for bootstrap samples
NODE_BYTES = 96


class _Tree:
    """A compiled tree, and the limits that it was grown under."""

    def __init__(self, compiled: Any, limits: Limits) -> None:
        self.compiled, self.limits = compiled, limits
        self.bytes = compiled.node_count * (NODE_BYTES + 8 * compiled.n_outputs * compiled.max_n_classes)

    @cached_property
    def _depths(self) -> Any:
        return self.compiled.compute_node_depths() - 1

    @cached_property
    def _parent_sizes(self) -> Any:
        tree, sizes = self.compiled, np.full(self.compiled.node_count + 1, np.iinfo(np.intp).max)
        sizes[tree.children_left] = sizes[tree.children_right] = tree.n_node_samples  # a leaf's children are -1
        return sizes[:-1]

    def grows_alike(self, other: Limits) -> bool:
        if other == self.limits:
            return True
        depths, sizes = self._depths, self.compiled.n_node_samples
        differ = ((depths < other.depth) & (sizes >= other.split)) != (
            (depths < self.limits.depth) & (sizes >= self.limits.split)
        )
        return not (differ & ~(self.compiled.impurity <= np.finfo(float).eps)).any()  # pure nodes are never searched

    def contains(self, other: Limits) -> bool:
        return other.depth <= self.limits.depth and other.split >= self.limits.split

    def values(self, X: Any, limits: Limits) -> Any:
        """What the tree predicts when it is cut back to these limits."""
        nodes = self.compiled.apply(X)
        if limits != self.limits:
            # Nodes are numbered depth first, so the last kept node before one that is cut is its ancestor.
            kept = (self._depths <= limits.depth) & (self._parent_sizes >= limits.split)
            nodes = np.maximum.accumulate(kept * np.arange(len(kept)))[nodes]
        return self.compiled.value[:, 0].take(nodes, axis=0)


class Trees(Shortcut):
    label = "forest"
    serves = {
        f"sklearn.{name}{role}"
        for name in ("RandomForest", "ExtraTrees", "DecisionTree")
        for role in ("Classifier", "Regressor")
    }
    varies = {"n_estimators", "max_depth", "min_samples_split", "ccp_alpha", "oob_score"}

    builder: Any = None
    grown: dict[int, list[_Tree]]  # by position in the forest
    forest: ForestBuilder | None = None

    @classmethod
    def accepts(cls, model: Any) -> bool:
        oob = getattr(model, "oob_score", False)
        quiet = not getattr(model, "verbose", 0) and (not oob or (oob is True and model.bootstrap))
        return (
            quiet and is_count(_size(model)) and isinstance(model.criterion, str) and not model.min_weight_fraction_leaf
        )

    @classmethod
    def pays_alone(cls, model: Any) -> bool:
        return _size(model) > 1

    @classmethod
    def order(cls, model: Any) -> tuple[float, ...]:
        return -(model.max_depth or math.inf), model.min_samples_split, model.ccp_alpha, -_size(model)

    def covers(self, model: Any) -> bool:
        if getattr(model, "oob_score", False) and not (self.rows.may_stand_in and np.ndim(self.y) == 1):
            raise Decline("the scorer may read its out-of-bag score")
        return self.builder is not None and not self._missing(model)

    def prepare(self, model: Any) -> None:
        if self.builder is None:
            self._set_up(model)
        missing, limits = self._missing(model), self._limits(model)
        if sum(tree.bytes for trees in self.grown.values() for tree in trees) > MAX_SPARE_BYTES:
            self.grown = {at: [tree] for at, tree in self.current.items()}
        wanted = [(at, self._loosest(at, limits) if self._cuts(model) else limits) for at in missing]
        threads = min(len(wanted), joblib.effective_n_jobs(getattr(model, "n_jobs", 1)))
        if threads > 1:  # the model's own n_jobs; the builder releases the GIL
            builders = [self.builder.for_another_thread() for _ in range(threads)]
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(self._grow, builders, [wanted[start::threads] for start in range(threads)]))
        else:
            self._grow(self.builder, wanted)

    def _set_up(self, model: Any) -> None:
        self.seeding = check_random_state(None) if model.random_state is None else copy.deepcopy(model.random_state)
        if hasattr(model, "n_estimators"):
            self.forest = ForestBuilder(model, self.X, self.y, self.weights)
            builder, self.template, self.seeding = (
                self.forest.trees,
                self.forest.template,
                check_random_state(self.seeding),
            )
        else:
            builder = TreeBuilder(copy.deepcopy(model), self.X, self.y, self.weights)
            self.template, self.start = builder.template, model.random_state is not None and builder.random.get_state()
        if getattr(self.template, "is_categorical_", None) is not None:
            raise Decline("it has categorical features")
        settings = [getattr(model, name, None) for name in ("bootstrap", "max_samples", "class_weight")]
        self.samples = self.rows.kept("bootstrap samples", repr([is_classifier(model), settings]), dict)
        self.builder, self.seeds = builder, list[int]()
        self.grown = {}
        self.current: dict[int, _Tree] = {}  # the trees of the latest limits
        self.current_for: Any = None
        self.sums: dict[int, Any] = {}
        self.checked: dict[int, tuple[Any, Any]] = {}

    def _limits(self, model: Any) -> Limits:
        return self.builder.limits(model.max_depth, model.min_samples_split)

    def _stands_in(self) -> bool:
        return self.rows.may_stand_in and self.template.n_outputs_ == 1

    def _cuts(self, model: Any) -> bool:
        unseeded = model.random_state is None or bool(self.rows.cut_from)
        return unseeded and self._stands_in() and model.max_leaf_nodes is None and not model.ccp_alpha

    @cached_property
    def _relatives(self) -> list[tuple[Limits, float, float]]:
        orders = self.rows.cut_from or self.key.siblings
        return [(self.builder.limits(-depth, split), alpha, -size) for depth, split, alpha, size in orders]

    @cached_property
    def _loosest_by_size(self) -> list[tuple[float, Limits]]:
        """For each size of forest, the limits that contain those of all relatives of that size or more."""
        found, loosest = {}, Limits(0, 2**62)
        for limits, _, size in sorted((each for each in self._relatives if not each[1]), key=lambda each: -each[2]):
            found[size] = loosest = Limits(max(loosest.depth, limits.depth), min(loosest.split, limits.split))
        return sorted(found.items())

    def _loosest(self, at: int, own: Limits) -> Limits:
        return next((limits for size, limits in self._loosest_by_size if size > at), own)

    def _missing(self, model: Any) -> list[int]:
        """The positions for which no tree at hand will do. The others' trees become `current`."""
        limits, cuts = self._limits(model), self._cuts(model)
        if self.current_for != (limits, model.ccp_alpha):
            self.current, self.current_for, self.sums = {}, (limits, model.ccp_alpha), {}
        suits = _Tree.contains if cuts else _Tree.grows_alike if model.max_leaf_nodes is None else _same_limits
        for at in range(_size(model)):
            if at not in self.current and (tree := next((t for t in self.grown.get(at, ()) if suits(t, limits)), None)):
                self.current[at] = tree
        if self.forest and (more := _size(model) - len(self.seeds)) > 0:
            self.seeds += self.seeding.randint(np.iinfo(np.int32).max, size=more).tolist()
        return [at for at in range(_size(model)) if at not in self.current]

    def _grow(self, builder: TreeBuilder, wanted: list[tuple[int, Limits]]) -> None:
        for at, limits in wanted:
            weights = builder.weights
            if self.forest:
                weights = self._sample(self.forest, builder, self.seeds[at])
                builder.random.seed(self.seeds[at])
            elif self.start:
                builder.random.set_state(self.start)
            self.current[at] = _Tree(builder.build(limits, weights), limits)
            self.grown.setdefault(at, []).insert(0, self.current[at])

    def _sample(self, forest: ForestBuilder, builder: TreeBuilder, seed: int) -> Any:
        if seed in self.samples:
            return self.samples[seed]
        builder.random.seed(seed)
        weights = forest.sample(builder.random)
        if self.template.random_state is not None and 8 * len(builder.y) * len(self.samples) < MAX_SPARE_BYTES:
            self.samples[seed] = weights
        return weights

    def fit(self, model: Any) -> Any:
        fitted, size = self.relabel(self.template, model), _size(model)
        if not self._stands_in():
            estimators = list(self._estimators(model, size))
            if self.forest is None:
                return estimators[0]
            fitted.estimators_ = estimators
        elif is_classifier(model):
            fitted.predict_proba = _named("predict_proba", partial(self._mean, model))
            fitted.predict = _named(
                "predict", lambda X: self.template.classes_.take(self._mean(model, X).argmax(axis=1))
            )
        else:
            fitted.predict = _named("predict", lambda X: self._mean(model, X)[:, 0])
        return fitted

    def _estimators(self, model: Any, size: int) -> Iterator[Any]:
        own = {name: getattr(model, name) for name in ("max_depth", "min_samples_split", "ccp_alpha")}
        for at in range(size):
            seed = self.seeds[at] if self.forest else model.random_state
            yield self.builder.estimator_of(self.current[at].compiled, **own, random_state=seed)

    def _mean(self, model: Any, X: Any) -> Any:
        """The trees' values, added up in scikit-learn's order. Smaller relatives' sums are noted on the way."""
        size, limits = _size(model), self._limits(model)
        if size not in (sums := self.sums.setdefault(id(X), {})):
            if id(X) not in self.checked:
                self.checked[id(X)] = X, checked_rows(self.template, X)  # holding X keeps its id unique
            rows, total = self.checked[id(X)][1], 0.0
            sizes = {size} | {each[2] for each in self._relatives if each[:2] == (limits, model.ccp_alpha)}
            if model.ccp_alpha:
                values = (each.tree_.predict(rows) for each in self._estimators(model, size))
            else:
                trees = (self.current[at] for at in range(size))
                values = (tree.values(rows, limits if self._cuts(model) else tree.limits) for tree in trees)
            for count, value in enumerate(values, start=1):
                total = total + value
                if count in sizes:
                    sums[count] = total
        return sums[size] / size


def _size(model: Any) -> int:
    return getattr(model, "n_estimators", 1)


def _same_limits(tree: _Tree, limits: Limits) -> bool:
    return tree.limits == limits


def _named(name: str, function: Any) -> Any:
    function.__name__ = name  # scorers ask
    return function
