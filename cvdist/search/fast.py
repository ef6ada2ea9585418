"""`fast`: rough fits on a few folds pick the winner, which then gets its exact scores.

Nothing here reads a clock, so the seed alone decides the result.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvdist.compat.fitting import innermost
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import Candidate, Fold
from cvdist.search.rounds import Judge, Round, ScoreTable, SearchMethod, in_rounds
from cvdist.shortcuts import shortcut_for
from cvdist.shortcuts.boosting import GradientBoosting, HistogramBoosting
from cvdist.shortcuts.lightgbm_rounds import LightGBMRounds
from cvdist.shortcuts.trees import Trees
from cvdist.shortcuts.xgboost_rounds import XGBoostRounds

STOPPED = "stopped early by fast"
ROUGH_EFFORT = 0.25
CANDIDATES_PER_FINALIST, MOST_FINALISTS = 25, 3
FOREST_SHARE, LEAST_TREES = 0.15, 16
LEAST_ROUNDS, LARGEST_RATE, MOST_COMPRESSION = 12, 0.3, 6
_BOOSTERS = (GradientBoosting, HistogramBoosting, XGBoostRounds, LightGBMRounds)


def fast_search(candidates: list[Candidate], folds: list[Fold], judge: Judge) -> SearchMethod[ScoreTable]:
    rough = _rough_versions(candidates)
    screened = sorted({min(count, len(folds) - 1) for count in (1, 2, 3, 4, 6)} - {0})
    places = _places(candidates, rough(candidates), len(screened))
    rounds = [
        Round(folds[:count], partial(_leaders, places=kept), STOPPED, rough, ROUGH_EFFORT)
        for count, kept in zip(screened, places)
    ]
    # One model's many close candidates would otherwise crowd out a model that is better on most folds.
    rounds[:-1] = [replace(each, family_of=_model_type) for each in rounds[:-1]]
    table = yield from in_rounds(candidates, [*rounds, Round(folds)], judge)
    # A winner that fails on a later fold must not end the search.
    failed = [any(each.status not in ("ok", "skipped") for each in row) for row in table]
    others = [at for at, row in enumerate(table) if not failed[at] and row[-1].error == STOPPED]
    if others and not any(all(each.status == "ok" for each in row) for row in table):
        for at, row in zip(others, (yield from fast_search([candidates[at] for at in others], folds, judge))):
            table[at] = row
    return table


def _places(candidates: list[Candidate], rough: list[Candidate], rounds: int) -> list[int]:
    """How many stay in after each round. Trees' scores are noisy and rough ones more so, but both are cheap."""
    count, finalists = len(candidates), 1
    first, share = math.sqrt(count), 0.45
    if any(map(_is_tree, candidates)):
        first, share = max(first, min(0.4 * count, 2.5 * first)), 0.55
        finalists = min(MOST_FINALISTS, math.ceil(count / CANDIDATES_PER_FINALIST))
    elif rough != candidates:
        first, share = 1.3 * first, 0.5
    return [*(max(finalists, math.ceil(first * share**step)) for step in range(rounds - 1)), finalists]


def _leaders(scores: np.ndarray, places: int) -> np.ndarray:
    """The best few. Candidates with the very same scores are mostly equivalent, so two may share a place."""
    means = np.nan_to_num(scores.mean(axis=1), nan=-np.inf)
    levels = np.unique(-means[np.isfinite(means)])[:places]
    count = np.count_nonzero(-means <= levels[-1]) if len(levels) else 0
    return np.isin(np.arange(len(means)), np.argsort(-means, kind="stable")[: min(count, 2 * places - 1)])


def _model_type(candidate: Candidate) -> type:
    return type(innermost(candidate.estimator)[0])


def _is_tree(candidate: Candidate) -> bool:
    return shortcut_for(innermost(candidate.estimator)[0]) is Trees


def _rough_versions(candidates: list[Candidate]) -> Callable[[list[Candidate]], list[Candidate]]:
    models: dict[Candidate, tuple[Any, str]] = {}
    for candidate in candidates:
        with suppress(Exception):  # its fit will say what is wrong
            model, prefix = innermost(candidate.preview())
            if (kind := shortcut_for(model)) and kind.accepts(model):
                models[candidate] = model, prefix
    forests = {each: found[0] for each, found in models.items() if shortcut_for(found[0]) is Trees}
    share = max(
        FOREST_SHARE, LEAST_TREES / max((getattr(model, "n_estimators", 1) for model in forests.values()), default=1)
    )
    changes = {
        each: _fewer_trees(model, share) if each in forests else _fewer_rounds(model)
        for each, (model, _) in models.items()
    }
    fingerprint = Fingerprinter()
    families = {
        each: fingerprint(Trees.family(model)) for each, model in forests.items() if model.random_state is not None
    }

    def rough(running: list[Candidate]) -> list[Candidate]:
        relatives: dict[str, set[tuple[float, ...]]] = defaultdict(set)
        for each in families.keys() & running:
            size = changes[each][0].get("n_estimators", getattr(forests[each], "n_estimators", 1))
            relatives[families[each]].add((*map(float, Trees.order(forests[each])[:3]), -float(size)))
        cut = {
            family: tuple(sorted(orders)) for family, orders in relatives.items() if len({o[:2] for o in orders}) > 1
        }
        return [
            _changed(each, models[each][1], *changes[each], cut.get(families.get(each, ""), ()))
            if each in models
            else each
            for each in running
        ]

    return rough


def _changed(candidate: Candidate, prefix: str, changes: dict[str, Any], how: str, cut_from: Any) -> Candidate:
    if not (ways := ", ".join(filter(None, [how, "cut back from deeper trees" if cut_from else ""]))):
        return candidate
    params = (candidate.params or {}) | {prefix + name: value for name, value in changes.items()}
    stopping = candidate.stopping
    if stopping and "learning_rate" in changes:
        stopping = replace(stopping, patience=math.ceil(stopping.patience / 2))
    return replace(
        candidate, params=params, name=str(candidate), approximation=ways, cut_from=cut_from, stopping=stopping
    )


def _fewer_trees(model: Any, share: float) -> tuple[dict[str, Any], str]:
    if share > 0.7 or not hasattr(model, "n_estimators"):
        return {}, ""
    trees = math.ceil(model.n_estimators * share)
    return {"n_estimators": trees}, f"{trees} of {model.n_estimators} trees"


def _fewer_rounds(model: Any) -> tuple[dict[str, Any], str]:
    """Fewer and larger steps go about as far."""
    kind: Any = shortcut_for(model)
    stops_early = getattr(model, "n_iter_no_change", None) and getattr(model, "early_stopping", True) is True
    if kind not in _BOOSTERS or model.learning_rate is None or stops_early or "eta" in vars(model).get("kwargs", ()):
        return {}, ""
    factor = (
        min(MOST_COMPRESSION, math.floor(LARGEST_RATE / model.learning_rate + 1e-9)) if model.learning_rate > 0 else 1
    )
    if (factor := min(factor, kind.size_of(model) // LEAST_ROUNDS)) < 2:
        return {}, ""
    rounds = round(kind.size_of(model) / factor)
    changes = {kind.size: rounds, "learning_rate": model.learning_rate * factor}
    return changes, f"{rounds} rounds at {factor} times the learning rate"
