"""Fitting a pair step by step, reusing what the pair before it left on the trail."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn import config_context

from cvdist.bridge import fitting, internals
from cvdist.bridge.steps import Step, leaves_input_alone, steps_of
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import ONLY_ROWS, Candidate, Fold, Notice, Outcome, Route, Stage, Study
from cvdist.shortcuts import shortcut_for_type
from cvdist.shortcuts.base import Decline, Shortcut
from cvdist.worker import notices


@dataclass
class _Level:
    """The rows as they leave one step, or at the root the fold itself, and the shortcut at work on them."""

    key: Any
    fitted: Any = None
    train: Any = None
    seconds: float = 0.0
    notices: dict[Any, Notice] = field(default_factory=dict)
    scored: dict[str, Any] = field(default_factory=dict)  # `transform` of the test and of the training rows
    family: str = ""
    checked_by: Shortcut | None = None
    shortcut: Shortcut | None = None
    shortcut_seconds: float = 0.0
    shortcut_notices: dict[Any, Notice] = field(default_factory=dict)


@dataclass
class Trail:
    """The fitted prefix of the latest pair. Pairs arrive sorted, so one path is all that needs keeping."""

    levels: list[_Level] = field(default_factory=list)
    failed: set[Any] = field(default_factory=set)


class Walk:
    """One pair's way along the trail. Any exception means that the pair must be run alone instead."""

    def __init__(self, study: Study, fold: Fold, trail: Trail, scorer: Any, caught: dict[Any, Notice]) -> None:
        self.study, self.fold, self.trail, self.scorer, self.caught = study, fold, trail, scorer, caught
        self.outcome = Outcome("ok")

    @cached_property
    def rows(self) -> Any:
        return self.fold.train

    def run(self, candidate: Candidate, route: Route, shared_work_done: Callable[[], None]) -> Outcome:
        began = time.perf_counter()
        if any((self.fold, stage.key) in self.trail.failed for stage in route):
            raise Decline
        self.model = candidate.build()
        fit_params = fitting.fit_params_for(self.study, self.model)
        fit_params = fit_params and fitting.fit_params_for(self.study, self.model, self.rows)
        *prefix, last = steps_of(self.model, fit_params)
        self.stand_ins = fitting.sees_only_responses(self.scorer)
        self.stand_ins &= not (prefix and fitting.routes_to_transform(self.study))
        levels = self.trail.levels
        if not levels or levels[0].key is not self.fold:
            levels[:] = [_Level(self.fold)]
        if route != (ONLY_ROWS,):
            levels[0].train = None
        for depth, (step, stage) in enumerate(zip(prefix, route), start=1):
            self._transform(depth, step, stage)
        del levels[len(prefix) + 1 :]
        if route == (ONLY_ROWS,):
            self._keep_slice(levels[0])
        shortcut = self._prepare_shortcut(last, route[-1], "fit")
        shared_work_done()
        self.shortcut_fitted = shortcut is not None
        if shortcut:
            last.replace(shortcut.fit(last.estimator))
        else:
            with self._rows_for(last) as (X, y):
                fitting.fit(last.estimator, X, y, last.params_for("fit"))
        fit_time = time.perf_counter() - began - self.outcome.shared_seconds
        test, train, score_time = self._score_both_sides(prefix, last, shortcut)
        self.outcome.value = fitting.result(self.study, self.fold, test, train, fit_time, score_time)
        return self.outcome

    def _score_both_sides(self, prefix: list[Step], last: Step, shortcut: Shortcut | None) -> tuple[Any, Any, float]:
        levels = self.trail.levels
        # A sibling of the same type has had these very rows, and the scorer's settings, checked.
        checked = bool(shortcut) and self.stand_ins and levels[-1].checked_by is shortcut
        with config_context(assume_finite=True, skip_parameter_validation=True) if checked else nullcontext():
            began = time.perf_counter()
            test = self._score(prefix, last, "test", self.fold.test)
            score_time = time.perf_counter() - began
            train = self._score(prefix, last, "train", self.rows) if fitting.wants_train_score(self.study) else None
        sides = [list(side.values()) if isinstance(side, dict) else side for side in (test, train) if side is not None]
        finite = np.isfinite(sides).all()
        if checked and not finite:
            levels[-1].checked_by = None
            raise Decline
        levels[-1].checked_by = shortcut if finite else None
        return test, train, score_time

    def _keep_slice(self, root: _Level) -> None:
        if root.train is None:
            began = time.perf_counter()
            root.train = self._raw("train", self.rows)
            root.seconds = self.outcome.shared_seconds = time.perf_counter() - began
        else:
            self.outcome.reused_seconds = root.seconds

    def _transform(self, depth: int, step: Step, stage: Stage) -> None:
        levels = self.trail.levels
        if len(levels) > depth and levels[depth].key == stage.key:
            self._note_reuse("pipeline step", levels[depth].seconds, levels[depth].notices)
            return
        del levels[depth:]
        self.trail.failed.add((self.fold, stage.key))  # until it has worked
        shortcut = self._prepare_shortcut(step, stage, "fit_transform")
        began = time.perf_counter()
        with notices.collecting() as caught:
            if shortcut:
                fitted, train = shortcut.fit_transform(step.estimator)
            else:
                with self._rows_for(step) as (X, y):
                    fitted, train = step.estimator, step.fit_transform(X, y)
        if iter(train) is train:
            raise Decline  # a generator can be read only once
        self.trail.failed.discard((self.fold, stage.key))
        levels.append(_Level(stage.key, fitted, train, time.perf_counter() - began, caught))
        self.outcome.shared_seconds += levels[-1].seconds
        self.caught.update(caught)

    def _prepare_shortcut(self, step: Step, stage: Stage, method: str) -> Shortcut | None:
        level, params = self.trail.levels[-1], step.params_for(method)
        weights = params.pop("sample_weight", None)
        kind = shortcut_for_type(step.estimator) if stage.family else None
        if kind is None or params or np.isscalar(weights) or (kind.stands_in and not self.stand_ins):
            return None
        if (self.fold, stage.family) in self.trail.failed or (kind.stands_in and method != "fit"):
            return None
        if fitting.wants_train_score(self.study) and not leaves_input_alone(step.estimator):
            return None
        internals.check_params(step.estimator)
        began = time.perf_counter()
        if level.shortcut is None or level.family != stage.family:
            level.shortcut = level.checked_by = None  # free it first
            level.shortcut = kind(self._input(step), self._targets(), weights, stage.siblings)
            level.shortcut.owns_rows = len(self.trail.levels) == 1 and isinstance(self.study.X, np.ndarray)
            level.family = stage.family
        try:
            with notices.collecting() as caught:
                worked = level.shortcut.prepare(step.estimator)
        except Decline:
            return None
        except Exception:
            self.trail.failed.add((self.fold, stage.family))
            raise
        if worked:
            level.shortcut_seconds, level.shortcut_notices = time.perf_counter() - began, caught
            self.outcome.shared_seconds += level.shortcut_seconds
            self.caught.update(caught)
        else:
            self._note_reuse(kind.label, level.shortcut_seconds, level.shortcut_notices)
        return level.shortcut

    def _note_reuse(self, label: str, seconds: float, caught: dict[Any, Notice]) -> None:
        self.outcome.reused += (label,)
        self.outcome.reused_seconds += seconds
        self.caught.update(caught)

    @contextmanager
    def _rows_for(self, step: Step) -> Iterator[tuple[Any, Any]]:
        """In scikit-learn, later steps and train scores see what a fit did to its rows. Such a pair runs alone."""
        X, y = self._input(step), self._targets()
        watched = () if leaves_input_alone(step.estimator) else (X, y) if fitting.wants_train_score(self.study) else y
        before = Fingerprinter()(watched)
        yield X, y
        if Fingerprinter()(watched) != before:
            raise Decline

    def _targets(self) -> Any:
        return fitting.take_rows(self.study.y, self.rows)

    def _input(self, step: Step) -> Any:
        if self.trail.levels[-1].train is None:
            return self._raw("train", self.rows)
        return _lend(self.trail.levels[-1].train, step.estimator)

    def _raw(self, side: str, rows: Any) -> Any:
        return fitting.split_rows(self.model, self.study.X, None, rows, self.rows if side == "test" else None)[0]

    def _score(self, prefix: list[Step], last: Step, side: str, rows: Any) -> Any:
        levels = self.trail.levels
        if not self.stand_ins:
            for step, level in zip(prefix, levels[1:]):
                step.replace(_lend(level.fitted, level.fitted))
            model = last.estimator if last.owner is None else self.model
            return fitting.score(self.study, self.scorer, model, self._raw(side, rows), rows)
        if side not in levels[0].scored:
            levels[0].scored[side] = self._raw(side, rows)
        for before, level in pairwise(levels):
            if side not in level.scored:
                with notices.collecting() as caught:
                    level.scored[side] = level.fitted.transform(_lend(before.scored[side], level.fitted))
                level.notices.update(caught)
                self.caught.update(caught)
        # Stand-ins recognise the rows that they have seen before, so they must not be given copies.
        X = levels[-1].scored[side] if self.shortcut_fitted else _lend(levels[-1].scored[side], last.estimator)
        return fitting.score(self.study, self.scorer, last.estimator, X, rows)


def _lend(value: Any, borrower: Any) -> Any:
    """Something that siblings will read too: a copy, unless the borrower is known to leave it alone."""
    return value if leaves_input_alone(borrower) else copy.deepcopy(value)
