"""The cheaper fits that `fast` makes in the place of a candidate's own."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from cvdist.compat.fitting import innermost
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import Candidate
from cvdist.shortcuts import shortcut_for
from cvdist.shortcuts.boosting import AdaBoost, GradientBoosting, HistogramBoosting
from cvdist.shortcuts.known import type_name
from cvdist.shortcuts.lightgbm_rounds import LightGBMRounds
from cvdist.shortcuts.trees import Trees
from cvdist.shortcuts.xgboost_rounds import XGBoostRounds

FOREST_SHARE, LEAST_TREES = 0.15, 16
LEAST_ROUNDS, LARGEST_RATE, MOST_COMPRESSION = 12, 0.3, 6
_BOOSTERS = (AdaBoost, GradientBoosting, HistogramBoosting, XGBoostRounds, LightGBMRounds)
# The solvers that spend most of their time on the last digits: the parameter that names them, and a looser tolerance.
_SLOW_SOLVERS = {
    "sklearn.SVC": ("kernel", ("linear",), 0.02),
    "sklearn.SVR": ("kernel", ("linear",), 0.02),
    "sklearn.LogisticRegression": ("solver", ("sag", "saga"), 0.001),
    "sklearn.MLPClassifier": ("solver", ("adam",), 0.001),
}


class _Change(NamedTuple):
    params: dict[str, Any]
    words: str


_UNCHANGED = _Change({}, "")


class RoughVersions:
    """Owns the changes that make each candidate of a search cheaper. Call it with those that are still running."""

    def __init__(self, candidates: list[Candidate]) -> None:
        self._models: dict[Candidate, tuple[Any, str]] = {}
        for candidate in candidates:
            with suppress(Exception):  # its fit will say what is wrong
                model, prefix = innermost(candidate.preview())
                if (kind := shortcut_for(model)) and kind.accepts(model):
                    self._models[candidate] = model, prefix
        forests = [model for model, _ in self._models.values() if shortcut_for(model) is Trees]
        self.has_trees = bool(forests)
        share = max(FOREST_SHARE, LEAST_TREES / max(map(_trees_in, forests), default=1))
        self._changes = {each: _change_for(model, share) for each, (model, _) in self._models.items()}
        fingerprint = Fingerprinter()
        self._seeded_families = {
            each: fingerprint(Trees.family(model))
            for each, (model, _) in self._models.items()
            if shortcut_for(model) is Trees and model.random_state is not None
        }

    def __call__(self, running: list[Candidate]) -> list[Candidate]:
        cut_from = self._relatives_to_cut_from(running)
        return [self._rough(each, cut_from.get(self._seeded_families.get(each, ""), ())) for each in running]

    def _relatives_to_cut_from(self, running: list[Candidate]) -> dict[str, tuple[tuple[float, ...], ...]]:
        """By family, where its limits differ. Unseeded forests need no such list, since they are always cut back."""
        orders: dict[str, set[tuple[float, ...]]] = defaultdict(set)
        for each in self._seeded_families.keys() & running:
            model = self._models[each][0]
            size = self._changes[each].params.get("n_estimators", _trees_in(model))
            orders[self._seeded_families[each]].add((*map(float, Trees.order(model)[:3]), -float(size)))
        return {
            family: tuple(sorted(found)) for family, found in orders.items() if len({each[:2] for each in found}) > 1
        }

    def _rough(self, candidate: Candidate, cut_from: tuple[tuple[float, ...], ...]) -> Candidate:
        changes, words = self._changes.get(candidate, _UNCHANGED)
        if not (ways := ", ".join(filter(None, [words, "cut back from deeper trees" if cut_from else ""]))):
            return candidate
        prefix = self._models[candidate][1]
        params = (candidate.params or {}) | {prefix + name: value for name, value in changes.items()}
        stopping = candidate.stopping
        if stopping and "learning_rate" in changes:
            stopping = replace(stopping, patience=math.ceil(stopping.patience / 2))
        return replace(
            candidate, params=params, name=str(candidate), approximation=ways, cut_from=cut_from, stopping=stopping
        )


def _trees_in(model: Any) -> int:
    return getattr(model, "n_estimators", 1)


def _change_for(model: Any, share_of_trees: float) -> _Change:
    with suppress(TypeError):  # an invalid parameter, which its fit will report
        if shortcut_for(model) is Trees:
            return _fewer_trees(model, share_of_trees)
        return _fewer_rounds(model) if shortcut_for(model) in _BOOSTERS else _looser_tolerance(model)
    return _UNCHANGED


def _fewer_trees(model: Any, share: float) -> _Change:
    if share > 0.7 or (trees := math.ceil(_trees_in(model) * share)) == _trees_in(model):
        return _UNCHANGED
    return _Change({"n_estimators": trees}, f"{trees} of {model.n_estimators} trees")


def _fewer_rounds(model: Any) -> _Change:
    """Fewer and larger steps go about as far."""
    kind: Any = shortcut_for(model)
    stops_early = getattr(model, "n_iter_no_change", None) and getattr(model, "early_stopping", True) is True
    if not model.learning_rate or stops_early or "eta" in vars(model).get("kwargs", ()):
        return _UNCHANGED
    by_rate = math.floor(LARGEST_RATE / model.learning_rate + 1e-9)
    if (factor := min(MOST_COMPRESSION, by_rate, kind.size_of(model) // LEAST_ROUNDS)) < 2:
        return _UNCHANGED
    rounds = round(kind.size_of(model) / factor)
    changes = {kind.size: rounds, "learning_rate": model.learning_rate * factor}
    return _Change(changes, f"{rounds} rounds at {factor} times the learning rate")


def _looser_tolerance(model: Any) -> _Change:
    if (found := _SLOW_SOLVERS.get(type_name(model))) is None:
        return _UNCHANGED
    name, slow, tolerance = found
    if getattr(model, name) not in slow or model.tol >= tolerance:
        return _UNCHANGED
    return _Change({"tol": tolerance}, f"a tolerance of {tolerance:g}")
