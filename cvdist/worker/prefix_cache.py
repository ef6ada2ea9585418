"""Fitting a pair step by step, reusing the steps that the pair before it has fitted."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from cvdist.compat import fitting, scorers
from cvdist.compat.steps import Step, steps_of
from cvdist.errors import Decline
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import Candidate, Fold, Outcome, Rows, SearchData, StepKey, StepKeys
from cvdist.shortcuts import shortcut_for
from cvdist.shortcuts.base import Shortcut, TrainingRows
from cvdist.shortcuts.known import as_array, ignores_column_names, is_known
from cvdist.shortcuts.quick_scores import quick_score
from cvdist.worker import captured_warnings
from cvdist.worker.levels import Cost, Level, holds_its_rows
from cvdist.worker.step_store import StepExchange


class _Impure(Exception):
    """A step or its rows changed in use, so the levels from that step on are spoilt."""


class PrefixCache:
    """Owns one slot's shared work: the fitted steps of its latest pair, with their rows and shortcuts.

    Pairs arrive sorted, so one chain of steps is all that needs keeping. Steps that are not known to be safe get
    copies of the rows, and are watched for changes to themselves. Any exception means that the pair must run alone.
    """

    def __init__(self, data: SearchData) -> None:
        self._data, self._fingerprint = data, Fingerprinter()
        self._levels: list[Level] = []
        self.latest: tuple[Any, Outcome] | None = None  # for the equivalent candidates that follow it
        self._failed: set[tuple[Fold, str]] = set()
        self._impure: set[str] = set()  # steps that each pair must call for itself

    def clear(self) -> None:
        self._levels.clear()

    def fit_and_score(
        self,
        candidate: Candidate,
        fold: Fold,
        keys: StepKeys,
        scorer: Any,
        shared_work_done: Callable[[], None],
        exchange: StepExchange | None,
    ) -> Outcome:
        if any((fold, each.key) in self._failed for each in keys):
            raise Decline("a shared step could not be fitted")
        if not self._levels or self._levels[0].key != (fold, bool(candidate.stopping)):
            self._levels[:] = [Level((fold, bool(candidate.stopping)))]
            self._fold, self._rows = fold, {"train": fold.train, "test": fold.test}
            if candidate.stopping:
                self._rows["train"], self._rows["stop"] = candidate.stopping.split(fold.train)
            self._y = {side: fitting.take_rows(self._data.y, rows) for side, rows in self._rows.items()}
        self._scorer, self._outcome, began = scorer, Outcome("ok"), time.perf_counter()
        steps, self._pipelines = steps_of(candidate, fitting.fit_params_for(self._data, candidate, self._rows["train"]))
        self._steps, self._cut_from, self._stopping = steps, candidate.cut_from, candidate.stopping
        self._stand_ins = self._allows_stand_ins(keys)
        if exchange:
            self._fetch_steps(keys, exchange)
        for depth, (step, key) in enumerate(zip(steps[:-1], keys), start=1):
            self._fit_transformer(depth, step, key)
        del self._levels[len(steps) :]
        shortcut, model = self._prepare_shortcut(steps[-1], keys[-1], "fit")
        shared_work_done()
        try:
            model = shortcut.fit(model) if shortcut else self._fit_last_step(steps[-1], model)
            fitted = time.perf_counter()
            self._outcome.fit_time = fitted - began - self._outcome.shared_seconds
            self._outcome.scores = self._score(model, shortcut, "test")
            self._outcome.score_time = time.perf_counter() - fitted
            if self._data.train_scores:
                self._outcome.train_scores = self._score(model, shortcut, "train")
        except _Impure:
            self.clear()
            return self.fit_and_score(candidate, fold, keys, scorer, shared_work_done, exchange)
        self._levels[-1].checked_by = shortcut
        if exchange and self._stand_ins:
            self._outcome.shared_seconds += exchange.store_from(self._levels)
            self._outcome.stored_seconds = exchange.seconds_saved(self._levels)
        return self._outcome

    def _fetch_steps(self, keys: StepKeys, exchange: StepExchange) -> None:
        levels = self._levels
        held = sum(level.key == key.key for level, key in zip(levels[1:], keys[:-1]))
        if held and levels[1].was_fetched and not (self._stand_ins and levels[held].scored):
            del levels[1:]  # it needs the steps themselves, or rows that did not come with them
            held = 0
        if self._stand_ins:
            self._outcome.shared_seconds += exchange.fetch_into(levels, held)

    def _allows_stand_ins(self, keys: StepKeys) -> bool:
        """Whether the scorer can do without the real pipeline, and be given its last step with transformed rows."""
        routes_metadata = bool(self._pipelines and self._data.score_params and get_config()["enable_metadata_routing"])
        pure = not any(each.key in self._impure for each in keys[:-1])
        return scorers.sees_only_responses(self._scorer) and pure and not routes_metadata

    @contextmanager
    def _sharing(self, cost: Cost) -> Iterator[None]:
        began = time.perf_counter()
        with captured_warnings.collecting() as cost.warnings:
            yield
        cost.seconds = time.perf_counter() - began
        self._outcome.shared_seconds += cost.seconds
        captured_warnings.repeat(cost.warnings)

    def _reuse(self, label: str, cost: Cost) -> None:
        self._outcome.reused += (label,)
        self._outcome.reused_seconds += cost.seconds
        captured_warnings.repeat(cost.warnings)

    def _fit_transformer(self, depth: int, step: Step, key: StepKey) -> None:
        levels = self._levels
        if len(levels) > depth and levels[depth].key == key.key:
            self._reuse("pipeline step", levels[depth].cost)
            return
        del levels[depth:]
        self._failed.add((self._fold, key.key))  # until it has worked
        shortcut, model = self._prepare_shortcut(step, key, "fit_transform")
        level = Level(key.key, known=is_known(model))
        with self._sharing(level.cost):
            if shortcut:
                levels[-1].shortcut = None  # a failure may leave it half changed
                level.fitted, level.train = shortcut.fit_transform(model)
                levels[-1].shortcut = shortcut
            else:
                level.fitted = step.candidate.build()
                with self._training_rows(level.known) as (X, y):
                    level.train = step.fit_transform(level.fitted, X, y)
                if self._data.train_scores and not level.known and _refers_to(level.fitted, X):
                    raise Decline(f"{type(model).__name__} keeps its rows, and may know them again in a train score")
        if isinstance(level.train, Iterator):
            raise Decline(f"{type(model).__name__} gives a generator, which can be read only once")
        self._failed.discard((self._fold, key.key))
        if depth == 1 and self._data.is_large:
            levels[0].train = None  # slicing it again costs little beside a fit
        levels.append(level)

    def _fit_last_step(self, step: Step, preview: Any) -> Any:
        known = is_known(preview)
        model = step.candidate.build()
        with self._training_rows(known) as (X, y):
            X = self._last_steps_form(model, X, "fit") if known else X
            if self._stopping:
                if any(level.key in self._impure for level in self._levels[1:]):
                    raise Decline("a step changes as it transforms")
                weights = fitting.take_rows(self._data.weights, self._rows["stop"])
                rows = Rows(_lent(self._transformed("stop"), known), self._y["stop"], weights)
                self._outcome.rounds = self._stopping.fit(model, X, y, step.params_for("fit"), rows)
            elif self._pipelines:
                model.fit(X, y, **step.params_for("fit"))
            else:
                fitting.fit(model, X, y, step.params_for("fit"))
        return model

    def _last_steps_form(self, model: Any, X: Any, use: str) -> Any:
        """A frame is turned into an array once, instead of in each fit and each prediction."""
        if not (self._stand_ins and ignores_column_names(model)):
            return X
        arrays = self._levels[-1].arrays
        if use not in arrays:
            arrays[use] = as_array(X)
        return arrays[use]

    def _prepare_shortcut(self, step: Step, key: StepKey, method: str) -> tuple[Shortcut | None, Any]:
        """The shortcut that will fit this step, if any, with its shared work done; and the unfitted estimator."""
        level, params, model = self._levels[-1], step.params_for(method), step.candidate.preview()
        weights, kind = params.pop("sample_weight", None), shortcut_for(model)
        if kind is None or not key.family or (self._fold, key.family) in self._failed:
            return None, model
        last = method == "fit"
        try:
            if params or np.isscalar(weights) or not (weights is None or scorers.takes_weights(model.fit)):
                raise Decline("it has fit parameters")
            if kind.stands_in and not (last and self._stand_ins):
                raise Decline("the scorer needs the real model")
            if not is_known(model) and (self._data.train_scores or holds_its_rows(self._levels)):
                raise Decline("it may write into its rows")
            if (
                level.shortcut is None
                or level.family != key.family
                or level.shortcut.rows.may_stand_in != (last and self._stand_ins)
            ):
                level.shortcut = level.checked_by = None  # free it first
                rows = self._rows_for(kind, model, weights, last)
                rows.memory = level.memory.setdefault(step.path, {})
                level.shortcut, level.family = kind(rows, key), key.family
            if level.shortcut.covers(model):
                self._reuse(kind.label, level.shortcut_cost)
            else:
                with self._sharing(level.shortcut_cost):
                    level.shortcut.prepare(model)
        except Decline as refusal:
            self._outcome.declined = f"{type(model).__name__}'s {kind.label}, because {refusal}"
            return None, model
        except BaseException:
            level.shortcut = None
            self._failed.add((self._fold, key.family))
            raise
        return level.shortcut, model

    def _rows_for(self, kind: type[Shortcut], model: Any, weights: Any, last: bool) -> TrainingRows:
        level, known = self._levels[-1], is_known(model)
        owned = level.fitted is None and kind.overwrites_rows and isinstance(self._data.X, np.ndarray)
        if level.fitted is None and level.train is None and not owned:
            level.train = self._raw("train")
        X = self._raw("train") if owned else self._last_steps_form(model, level.train, "fit") if last else level.train
        X, y = _lent(X, known or owned), copy.deepcopy(self._y["train"])
        reads = scorers.may_read_probabilities(self._scorer)
        return TrainingRows(X, y, weights, owned, last and self._stand_ins, reads, self._cut_from)

    @contextmanager
    def _training_rows(self, known: bool) -> Iterator[tuple[Any, Any]]:
        """In scikit-learn, other steps and train scores see what a fit did to its rows. Such a pair runs alone."""
        level = self._levels[-1]
        if known and level.fitted is None and level.train is None:
            level.train = self._raw("train")
        X = self._raw("train") if level.fitted is None and not known else _lent(level.train, known)
        y = _lent(self._y["train"], known)
        watched = None if known else (X, y) if self._data.train_scores or holds_its_rows(self._levels) else y
        before = self._fingerprint(watched)
        yield X, y
        if self._fingerprint(watched) != before:
            raise Decline("a step writes into its rows")

    def _raw(self, side: str) -> Any:
        first = self._pipelines[0] if self._pipelines else self._steps[0].candidate.preview()
        return fitting.split_rows(
            first, self._data.X, self._rows[side], self._rows["train"] if side != "train" else None
        )

    def _score(self, last: Any, shortcut: Shortcut | None, side: str) -> Any:
        params = fitting.params_for_rows(self._data, self._data.score_params, self._rows[side])
        y, levels = copy.copy(self._y[side]), self._levels
        if not self._stand_ins:
            if side == "test":
                for step, level in zip(self._steps, levels[1:]):
                    step.place(_lent(level.fitted, known=False))
                self._steps[-1].place(last)
            return fitting.score(
                self._scorer, self._pipelines[0] if self._pipelines else last, self._raw(side), y, params
            )
        X = self._transformed(side)
        if shortcut or is_known(last):
            X = self._last_steps_form(last, X, side)
            # A sibling of the same type has had these very rows, and the scorer's settings, checked.
            checked = shortcut is not None and levels[-1].checked_by is shortcut
            finite = True if checked and shortcut and shortcut.stays_finite else None
            with config_context(assume_finite=finite, skip_parameter_validation=checked or None):
                if not params and (score := quick_score(self._scorer, last, X, y)) is not None:
                    return score
                return fitting.score(self._scorer, last, X, y, params)
        before = self._fingerprint(X)
        scores = fitting.score(self._scorer, Pipeline([("last", last)]) if self._pipelines else last, X, y, params)
        if self._fingerprint(X) != before:
            for level in levels:
                level.scored.clear()
                level.arrays.clear()
            raise Decline(f"{type(last).__name__} writes into the rows that it predicts")
        return scores

    def _transformed(self, side: str) -> Any:
        """The scored rows after every step but the last. They are transformed once, by steps that prove pure."""
        levels = self._levels
        if side not in levels[0].scored:
            levels[0].scored[side] = self._raw(side)
        for before, level in pairwise(levels):
            if side in level.scored or level.was_fetched:
                continue
            X = _lent(before.scored[side], level.known)
            # Only scikit-learn's scorer of several metrics hands the same rows to the pipeline twice.
            watched = None if level.known else (level.fitted, X if scorers.scorers_in(self._scorer) else None)
            state = self._fingerprint(watched)
            with captured_warnings.collecting() as caught:
                level.scored[side] = level.fitted.transform(X)
            level.cost.warnings.update(caught)
            captured_warnings.repeat(caught)
            if self._fingerprint(watched) != state or isinstance(level.scored[side], Iterator):
                self._impure.add(level.key)
                raise _Impure
        if len(self._pipelines) > 1 and not all(level.known for level in levels):
            self._check_inner_pipelines()
        return levels[-1].scored[side]

    def _check_inner_pipelines(self) -> None:
        """A pipeline refuses to transform if its last step does not look fitted."""
        for step, level in zip(self._steps, self._levels[1:]):
            step.place(level.fitted)
        for pipeline in self._pipelines:
            if fitting.last_step(pipeline)[0] is not self._steps[-1].candidate.estimator:
                check_is_fitted(pipeline)


def _lent(value: Any, known: bool) -> Any:
    """Something that siblings will use too: a copy, unless the borrower is known to leave it alone."""
    return value if known else _copy_of(value, {})


def _refers_to(step: Any, rows: Any) -> bool:
    """At any depth, as a branch of a union may."""
    copied: dict[int, Any] = {}
    _copy_of(step, copied)
    return id(rows) in copied


def _copy_of(value: Any, copied: dict[int, Any]) -> Any:
    try:
        return copy.deepcopy(value, copied)
    except Exception as error:
        raise Decline(f"a {type(value).__name__} cannot be copied ({error})") from error
