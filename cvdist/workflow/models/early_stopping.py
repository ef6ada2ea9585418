"""Early stopping for boosters, on rows from inside each training fold."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvdist.compat import estimators
from cvdist.compat.boosters import library_of
from cvdist.compat.fitting import innermost, wrapped_model
from cvdist.pairs import Candidate, Rows
from cvdist.shortcuts.catboost_rounds import ROUNDS, CatBoostRounds
from cvdist.shortcuts.wrappers import fit_with_inner
from cvdist.worker import captured_warnings
from cvdist.workflow.config import RowMetadata, SplitRule
from cvdist.workflow.splitting import splits

SHARE, ENOUGH_ROWS, LEAST_SHARE = 0.125, 10_000, 0.05


@dataclass(frozen=True, eq=False)
class EarlyStopping:
    """Owns the rule by which a fold's training rows give up some rows to judge the rounds."""

    patience: int
    rows: RowMetadata
    rule: SplitRule

    def fingerprint_parts(self) -> Any:
        rule = self.rule
        return self.patience, self.rows.groups, self.rows.times, rule.gap, rule.seed, rule.shuffle, rule.stratify

    def split(self, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows to fit on and the rows to stop on. They respect groups and time as the hold-out does."""
        share = float(np.clip(ENOUGH_ROWS / len(train), LEAST_SHARE, SHARE))
        fitted, stopping = (train[side] for side in splits.hold_out(self.rows[train], replace(self.rule, test=share)))
        if (labels := self.rows.labels) is not None:
            stopping = stopping[np.isin(labels[stopping], labels[fitted])]
        return fitted, stopping

    def fit(self, last: Any, X: Any, y: Any, params: dict[str, Any], stopping: Rows) -> int | None:
        """Fit a last step in place, and return the number of rounds that did best."""
        if wrapped_model(last)[0] is last:
            return _fit(last, X, y, params, stopping, self.patience)
        found: list[int | None] = []

        def fit_inner(model: Any, X: Any, y: Any, **params: Any) -> Any:
            coded = last.le_.transform(stopping.y) if hasattr(last, "le_") else _transformed(last, stopping.y)
            found.append(_fit(model, X, y, params, stopping._replace(y=coded), self.patience))
            return model

        fit_with_inner(last, lambda wrapper: wrapper.fit(X, y, **params), fit_inner)
        return found[0]


def _transformed(wrapper: Any, y: np.ndarray) -> np.ndarray:
    return wrapper.transformer_.transform(y.reshape(len(y), -1)).reshape(y.shape)


def _fit(model: Any, X: Any, y: Any, params: dict[str, Any], stopping: Rows, patience: int) -> int | None:
    library, fit = library_of(model), partial(model.fit, X, y)
    pair, weights = [(stopping.X, stopping.y)], None if stopping.weights is None else [stopping.weights]
    if library == "xgboost":
        model.set_params(early_stopping_rounds=patience)
        fit(**{"verbose": False} | params, eval_set=pair, sample_weight_eval_set=weights)
        return int(model.best_iteration) + 1
    if library == "lightgbm":
        from lightgbm import early_stopping

        callbacks = [*params.get("callbacks", ()), early_stopping(patience, first_metric_only=True, verbose=False)]
        with captured_warnings.collecting() as caught:  # eval_set is deprecated, but its successor takes no text labels
            fit(**params | {"callbacks": callbacks}, eval_set=pair, eval_sample_weight=weights)
        captured_warnings.repeat({key: each for key, each in caught.items() if "eval_set" not in each.message})
        return int(model.best_iteration_) or int(model.n_estimators)
    if library == "catboost":
        from catboost import Pool

        categories = params.get("cat_features", model.get_params().get("cat_features"))
        pool = Pool(stopping.X, stopping.y, weight=stopping.weights, cat_features=categories and list(categories))
        fit(**params, eval_set=pool, early_stopping_rounds=patience, use_best_model=True)
        return int(model.tree_count_)
    if library == "sklearn":
        model.set_params(early_stopping=True, n_iter_no_change=patience)
        fit(**params, X_val=stopping.X, y_val=stopping.y, sample_weight_val=stopping.weights)
        estimators.keep_histogram_rounds(model, rounds := int(np.argmax(model.validation_score_[1:])) + 1)
        return rounds
    fit(**params)  # the grid has put another kind of model in the booster's place
    return None


def most_rounds(model: Any) -> tuple[str, int]:
    """The parameter that limits a booster's rounds, and its value."""
    if (library := library_of(model)) == "catboost":
        return next(iter(ROUNDS & model.get_params().keys()), "iterations"), CatBoostRounds.size_of(model)
    return ("max_iter", model.max_iter) if library == "sklearn" else ("n_estimators", model.n_estimators or 100)


def with_rounds(candidate: Candidate, rounds: int | None) -> Candidate:
    """The candidate as it is refitted: on all its rows, for the rounds that the folds found."""
    if rounds is None:
        return replace(candidate, stopping=None) if candidate.stopping else candidate
    model, prefix = innermost(candidate.preview())
    off: Any = {"sklearn": {"early_stopping": False}, "xgboost": {"early_stopping_rounds": None}}.get(
        library_of(model), {}
    )
    fixed = {prefix + name: value for name, value in (off | {most_rounds(model)[0]: rounds}).items()}
    return replace(candidate, params=(candidate.params or {}) | fixed, stopping=None)
