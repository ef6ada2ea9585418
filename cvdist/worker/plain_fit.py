"""Fitting and scoring one pair, with nothing shared."""

import time
import traceback
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from cvdist.compat import fitting
from cvdist.pairs import Candidate, Fold, Outcome, Rows, SearchData, Want
from cvdist.shortcuts.known import is_known


def run_alone(data: SearchData, candidate: Candidate, fold: Fold, scorer: Any, want: Want) -> Outcome:
    if data.call:
        return fitting.make_call(data, candidate, fold)
    began, model, outcome = time.perf_counter(), candidate.build(), Outcome("ok")
    train = fold.train

    def rows(positions: Any, fitted_on: Any = None) -> Rows:
        is_every_row = want == "model" and np.array_equal(positions, np.arange(fitting.count_rows(data.X)))
        spares_copy = is_every_row and data.is_large and hasattr(data.X, "iloc") and is_known(model)  # it only reads
        X = data.X if spares_copy else fitting.split_rows(model, data.X, positions, fitted_on)
        return Rows(X, fitting.take_rows(data.y, positions), fitting.take_rows(data.weights, positions))

    try:
        if candidate.stopping:
            train, stop = candidate.stopping.split(train)
            params = fitting.fit_params_for(data, candidate, train)
            outcome.rounds = _fit_stopping_early(model, rows(train), params, rows(stop, train), candidate.stopping)
        else:
            fitting.fit(model, *rows(train)[:2], fitting.fit_params_for(data, candidate, train))
    except Exception:
        return Outcome("error", fit_time=time.perf_counter() - began, error=traceback.format_exc())
    outcome.fit_time = time.perf_counter() - began
    if want == "model":
        outcome.value = model
        return outcome
    params = fitting.params_for_rows(data, data.score_params, fold.test)
    outcome.scores = fitting.score(scorer, model, *rows(fold.test, train)[:2], params)
    outcome.score_time = time.perf_counter() - began - outcome.fit_time
    if want in ("details", "inspection"):
        outcome.details = data.inspect(model, lambda positions: rows(positions, train), train, fold.test, outcome)
    return outcome


def _fit_stopping_early(model: Any, train: Rows, params: dict[str, Any], stop: Rows, stopping: Any) -> int | None:
    """The stopping rows pass through steps that were fitted without them."""
    if not isinstance(model, Pipeline):
        return stopping.fit(model, train.X, train.y, params, stop)
    prefix = f"{model.steps[-1][0]}__"
    own = {name.removeprefix(prefix): value for name, value in params.items() if name.startswith(prefix)}
    if len(model.steps) > 1:
        earlier = model[:-1]
        X = earlier.fit_transform(train.X, train.y, **{n: v for n, v in params.items() if not n.startswith(prefix)})
        model.steps[:-1], train, stop = earlier.steps, train._replace(X=X), stop._replace(X=earlier.transform(stop.X))
    return _fit_stopping_early(model.steps[-1][1], train, own, stop, stopping)
