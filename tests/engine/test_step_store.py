"""Slow steps pass from worker to worker, and only where that leaves the scores as they are."""

import os
import socket
import time

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import cvdist
from cvdist.engine.dask_pool import DaskPool
from cvdist.engine.dispatch import MOST_TURNS_IN_A_ROW
from cvdist.engine.step_holders import StepHolders
from cvdist.pairs import Holder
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


class Other(Last):
    pass


def searched(*steps, grid=GRID, log=None, **keywords):
    """With no log, it is scikit-learn's search."""
    if log:  # a worker that is late, or is still importing, would have its fold taken before it has stored anything
        cvdist.cross_val_score(Last(seconds=0.2), X, y, cv=4, n_jobs=keywords.get("n_jobs"))
    model = make_pipeline(*steps)
    model.steps.append(("model", Last(seconds=0.1, log=log) if log else Last()))
    search = cvdist.GridSearchCV if log else GridSearchCV
    found = scores(search(model, grid, cv=FOLDS, refit=False, **keywords).fit(X, y))
    assert not log or len(set(notes(log)) - {""}) == 2, "the second fold was not divided"
    return found


def test_a_worker_takes_over_a_fold_without_fitting_its_slow_step(client, tmp_path):
    found = searched(Step(seconds=SLOW, log=tmp_path / "steps"), log=tmp_path / "fits")
    assert len(notes(tmp_path / "steps")) == 2
    assert_close(found, searched(Step()))


@pytest.mark.slow
def test_the_rows_of_a_slow_step_serve_other_models_and_the_steps_after_it(client, tmp_path):
    def grid(**given):
        models = [kind(shrink, **given) for shrink in range(3) for kind in (Last, Other)]
        return {"standardscaler__with_std": [True, False], "model": models}

    steps = make_pipeline(MinMaxScaler(), Step(seconds=SLOW, log=tmp_path / "steps")), StandardScaler()
    found = searched(*steps, grid=grid(seconds=0.1, log=tmp_path / "fits"), log=tmp_path / "fits")
    assert len(notes(tmp_path / "steps")) == 2
    assert_close(found, searched(make_pipeline(MinMaxScaler(), Step()), StandardScaler(), grid=grid()))


@pytest.mark.slow
@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_a_step_that_depends_on_its_process_is_never_called_in_another(scoring, client, tmp_path):
    class LikeHashing(Step):
        def transform(self, X):
            return X * (1 + os.getpid() % 7 + 1 / os.getpid())

    found = searched(LikeHashing(seconds=SLOW), log=tmp_path / "fits", scoring=scoring)
    assert_close(found, searched(LikeHashing()))


@pytest.mark.slow
@pytest.mark.parametrize("how", [None, "sets a global", "keeps its rows", "gives a view", "is large"])
def test_a_step_that_would_not_arrive_as_it_was_is_fitted_again(how, tmp_path, monkeypatch):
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


@pytest.mark.slow
def test_batches_that_take_turns_do_not_pile_up_on_the_scheduler(make_client, monkeypatch):
    client, seen, submit = make_client(n_workers=1, threads_per_worker=2), [], DaskPool.submit

    def counting(*arguments):
        seen.append(sum(str(key).startswith("cvdist_pairs") for key in list(client.cluster.scheduler.tasks)))
        submit(*arguments)

    monkeypatch.setattr(DaskPool, "submit", counting)
    monkeypatch.setattr("cvdist.engine.pending.BATCH_SECONDS", 0.04)
    model = make_pipeline(Step(seconds=0.1), Model(seconds=0.03))
    with client.as_current():
        cvdist.GridSearchCV(model, {"model__shrink": np.arange(100.0)}, cv=2, refit=False).fit(X, y)
    assert len(seen) > 150 and 10 < max(seen) <= 2 * (MOST_TURNS_IN_A_ROW + 4)


def test_a_step_that_could_not_be_fetched_is_not_counted_on_again():
    holders, holder = StepHolders(), Holder("worker", "", 1.0, 0)
    for news in ({(0, "a"): holder, (1, "a"): holder}, {(0, "a"): None}, {(0, "a"): holder}):
        holders.learn(news)
    assert holders.latest == {(1, "a"): holder}
