"""Slow steps pass from worker to worker, and only where that leaves the scores as they are."""

import os
import socket
import time

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvdist
from cvdist.engine.step_holders import StepHolders
from cvdist.worker import step_store
from tests.commands import wait_until
from tests.estimators import Model, Step, note, notes
from tests.parity import assert_close, scores

SLOW = 0.5
GRID = {"model__shrink": np.arange(10.0)}
X = np.random.default_rng(0).normal(size=(90, 4))
y = X @ [1, 2, 3, 0]
FOLDS = [(np.arange(30), np.arange(30, 90)), (np.arange(30, 90), np.arange(30))]
LAST_MEAN = 0.0


class SlowStep(TransformerMixin, BaseEstimator):
    def __init__(self, how=None, log=None):
        self.how, self.log = how, log

    def fit(self, X, y=None):
        global LAST_MEAN
        note(self.log, os.getpid())
        time.sleep(SLOW)
        self.mean_ = X.mean()
        if self.how == "sets a global":
            LAST_MEAN = self.mean_
        elif self.how == "cannot be pickled":
            self.function_ = lambda: 0
        return self

    def fit_transform(self, X, y=None):
        rows = self.fit(X).transform(X)
        if self.how == "keeps its rows":
            self.first_ = rows[:1]
        return rows

    def transform(self, X):
        rows = X - self.mean_ + getattr(self, "first_", 0)
        return {"gives a view": rows[:, ::2], "is large": np.tile(rows, 8000)}.get(self.how, rows)


class Last(Model):
    """It is slower on the second fold, so the first fold's worker comes to help."""

    def fit(self, X, y):
        note(self.log, os.getpid() if len(X) > 40 else "")
        time.sleep(self.seconds * (2.5 if len(X) > 40 else 1))
        self.coef_, self.met_ = np.linalg.lstsq(X[:, :4], y)[0] / (1 + self.shrink), LAST_MEAN
        return self

    def predict(self, X):
        return X[:, :4] @ self.coef_ + self.met_ + X.flags.c_contiguous


class Shuffle(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.order_ = np.random.default_rng().permutation(X.shape[1])
        return self

    def transform(self, X):
        return np.ascontiguousarray(X[:, self.order_])


def searched(*steps, log=None, **keywords):
    """With no log, it is scikit-learn's search."""
    model = make_pipeline(*steps)
    model.steps.append(("model", Last(seconds=0.1, log=log) if log else Last()))
    search = cvdist.GridSearchCV if log else GridSearchCV
    found = scores(search(model, GRID, cv=FOLDS, refit=False, **keywords).fit(X, y))
    assert not log or len(set(notes(log)) - {""}) == 2, "the second fold was not divided"
    return found


def test_a_worker_takes_over_a_fold_without_fitting_its_slow_step(client, tmp_path):
    found = searched(Step(seconds=SLOW, log=tmp_path / "steps"), log=tmp_path / "fits")
    assert len(notes(tmp_path / "steps")) == 2
    assert_close(found, searched(Step()))


@pytest.mark.slow
def test_an_unseeded_step_travels_with_the_slow_one_after_it(client, tmp_path):
    def whole_pipeline(model, X, y):
        return model.score(X, y)

    steps = Shuffle(), StandardScaler(), Step(seconds=SLOW, log=tmp_path / "steps")
    found = searched(*steps, log=tmp_path / "fits", scoring=whole_pipeline)
    assert len(notes(tmp_path / "steps")) == 2
    assert_close(found, searched(StandardScaler(), Step()))


@pytest.mark.slow
@pytest.mark.parametrize(
    "how", [None, "sets a global", "cannot be pickled", "keeps its rows", "gives a view", "is large"]
)
def test_a_step_that_would_not_arrive_as_it_was_is_fitted_again(how, tmp_path, monkeypatch):
    cvdist.cross_val_score(Last(seconds=0.3), X, y, n_jobs=2)  # so that both workers are there from the start
    found = searched(SlowStep(how, tmp_path / "steps"), log=tmp_path / "fits", n_jobs=2)
    assert (len(notes(tmp_path / "steps")) > 2) == bool(how)
    monkeypatch.setattr(f"{__name__}.SLOW", 0)
    monkeypatch.setattr(f"{__name__}.LAST_MEAN", 0.0)
    assert_close(found, searched(SlowStep(how)))


@pytest.mark.slow
def test_a_holder_that_does_not_answer_costs_only_a_fit(client, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address, of = f"tcp://127.0.0.1:{silent.getsockname()[1]}", StepHolders.of

        def misdirected(*arguments):
            return {name: holder._replace(address=address) for name, holder in of(*arguments).items()}

        monkeypatch.setattr(StepHolders, "of", misdirected)
        found = searched(Step(seconds=SLOW, log=tmp_path / "steps"), log=tmp_path / "fits")
    assert len(notes(tmp_path / "steps")) == 3
    assert_close(found, searched(Step()))


@pytest.mark.slow
@pytest.mark.parametrize("step_seconds", [0.0, 0.1, SLOW])
def test_threads_that_queue_batches_ahead_give_the_same_scores(step_seconds, make_client, tmp_path):
    grid = {"step__factor": [0.5, 1], "model__shrink": np.arange(60.0)}
    model = make_pipeline(Step(seconds=step_seconds, log=tmp_path / "steps"), Model(seconds=0.1))
    with (client := make_client(n_workers=2, threads_per_worker=5)).as_current():
        found = scores(cvdist.GridSearchCV(model, grid, cv=3, refit=False).fit(X, y))
    assert_close(found, scores(GridSearchCV(make_pipeline(Step(), Model()), grid, cv=3).fit(X, y)))
    assert not step_seconds or len(notes(tmp_path / "steps")) <= 25  # of 360
    wait_until(lambda: not any(client.run(lambda: len(step_store._stores)).values()))
