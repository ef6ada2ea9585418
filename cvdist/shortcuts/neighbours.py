"""Nearest neighbours: one query for the largest k answers every smaller k and both weightings.

Which of several equally distant rows a query returns depends on k. Where that could matter, the row is
queried again with the candidate's own k.
"""

import copy
import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from cvdist.compat import estimators
from cvdist.compat.fitting import count_rows, take_rows
from cvdist.errors import Decline
from cvdist.shortcuts.base import Shortcut, is_count

MAX_NEIGHBOURS_HELD = 50_000_000
EUCLIDEAN = ("euclidean", "sqeuclidean", "l2")


class Neighbours(Shortcut):
    label = "neighbour query"
    serves = {"sklearn.KNeighborsClassifier", "sklearn.KNeighborsRegressor"}
    varies = {"n_neighbors", "weights", "leaf_size"}
    stands_in = True
    largest: Any = None

    @classmethod
    def accepts(cls, model: Any) -> bool:
        named_metric = isinstance(model.metric, str) and model.metric not in ("precomputed", "nan_euclidean")
        return named_metric and is_count(model.n_neighbors) and model.weights in ("uniform", "distance")

    @classmethod
    def family(cls, model: Any) -> Any:
        # A ball tree prunes by rounded bounds, so its leaves could decide between rows that are all but tied.
        kd_or_brute = model.algorithm in ("kd_tree", "brute") or (
            model.algorithm == "auto" and model.metric == "minkowski"
        )
        return super().family(model), None if kd_or_brute and model.metric_params is None else model.leaf_size

    @classmethod
    def order(cls, model: Any) -> tuple[float, ...]:
        return (-model.n_neighbors,)

    def covers(self, model: Any) -> bool:
        return self.largest is not None and model.n_neighbors <= self.largest.n_neighbors

    def prepare(self, model: Any) -> None:
        rows = count_rows(self.X)
        # From half the rows on, algorithm="auto" changes its mind.
        if model.n_neighbors >= rows // 2 or rows * model.n_neighbors > MAX_NEIGHBOURS_HELD:
            raise Decline("there are too many neighbours for the rows")
        self.largest = self.fit_plainly(model)
        self.queries: dict[int, _Query] = {}
        self.by_leaf_size = {model.leaf_size: self.largest}

    def fit(self, model: Any) -> Any:
        if model.leaf_size not in self.by_leaf_size:  # it decides ties
            self.by_leaf_size[model.leaf_size] = self.fit_plainly(model)
        own = self.by_leaf_size[model.leaf_size]

        def kneighbors(X: Any, return_distance: bool = True) -> Any:
            if id(X) not in self.queries:
                self.queries[id(X)] = _Query(self.largest, X)
            distances, neighbours = self.queries[id(X)].nearest(model.n_neighbors, own)
            return (distances, neighbours) if return_distance else neighbours

        stand_in = self.relabel(self.largest, model)
        stand_in.kneighbors = kneighbors
        estimators.always_ask_kneighbors(stand_in)
        return stand_in


class _Query:
    def __init__(self, model: Any, X: Any) -> None:
        self.model, self.X = model, X
        self.distances, self.neighbours = model.kneighbors(X, model.n_neighbors + 1)
        self.algorithm, self.fitted, targets = estimators.neighbour_search(model)
        self.safe_up_to = _first_tie_that_matters(self.distances, targets[self.neighbours])
        self.last: tuple[Any, Any, Any] = (None, None, None)

    def nearest(self, k: int, model: Any) -> tuple[Any, Any]:
        if self.last[0] != (k, model):
            distances, neighbours = self.distances[:, :k].copy(), self.neighbours[:, :k].copy()
            if len(rows := self._rows_to_repeat(k)):
                distances[rows], neighbours[rows] = model.kneighbors(take_rows(self.X, rows), k)
            self.last = (k, model), distances, neighbours
        return copy.copy(self.last[1]), self.last[2]

    def _rows_to_repeat(self, k: int) -> Any:
        tied = self.safe_up_to < k
        if self.algorithm != "brute" or not tied.any():
            return np.flatnonzero(tied)
        if self.model.effective_metric_ not in (*EUCLIDEAN, "cosine"):
            raise Decline("neighbours are tied")  # classifiers vote in another routine then, with its own way with ties
        if self.model.effective_metric_ == "cosine":
            return np.arange(len(tied))
        least = estimators.rows_for_same_brute_strategy(len(tied), count_rows(self.fitted))
        # Matrix products round differently in other shapes, unless all the numbers are whole.
        size = 1 if _is_whole(self.X) and _is_whole(self.fitted) else get_config()["pairwise_dist_chunk_size"]
        return _whole_chunks(tied, size, least)


def _whole_chunks(flags: Any, size: int, least: int) -> Any:
    """The rows of each chunk that holds a flagged one, and of as many others as make up `least` rows."""
    chunk_of = np.arange(len(flags)) // size
    is_needed = np.bincount(chunk_of, flags) > 0
    count = max(is_needed.sum(), math.ceil(least / size) + 1)  # the last chunk may be short
    return np.flatnonzero(np.isin(chunk_of, np.argsort(~is_needed, kind="stable")[:count]))


def _first_tie_that_matters(distances: Any, targets: Any) -> Any:
    """For each row, where the first run of equal distances starts that has unequal or unseen targets."""
    equal = distances[:, 1:] == distances[:, :-1]
    differ = (targets[:, 1:] != targets[:, :-1]).reshape(*equal.shape, -1).any(axis=2)
    differ[:, -1] = True
    matters = equal & differ
    at = distances[np.arange(len(distances)), matters.argmax(axis=1)]
    return np.where(matters.any(axis=1), (distances < at[:, None]).sum(axis=1), distances.shape[1])


def _is_whole(X: Any) -> bool:
    values = X.data if sparse.issparse(X) else np.asarray(X, dtype=float)
    return bool((values == np.round(values)).all() and np.abs(values).max(initial=0) < 2**16)
