"""Racing, random search, halving, Bayesian search and Hyperband."""

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_classification
from sklearn.linear_model import Ridge, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvdist
from cvdist.search.space import Range
from tests.estimators import Model, note, notes
from tests.parity import scores

SHRINKS = {"shrink": np.linspace(0, 3, 27)}


def test_racing_in_a_drop_in_leaves_nan_where_it_skipped(data):
    exhaustive = cvdist.GridSearchCV(Model(), SHRINKS, cv=10).fit(*data)
    with cvdist.options(race=True):
        raced = cvdist.GridSearchCV(Model(), SHRINKS, cv=10, n_jobs=2).fit(*data)
    ran = np.isfinite(scores(raced))
    assert ran.mean() < 0.45 and ran[:2].all() and (scores(raced)[ran] == scores(exhaustive)[ran]).all()
    assert raced.best_params_ == exhaustive.best_params_ and list(raced.cv_results_) == list(exhaustive.cv_results_)


@pytest.mark.parametrize("keywords", [{"race": True}, {"method": "halving"}, {"method": "random"}, {"method": "bayes"}])
def test_each_method_finds_a_good_complete_winner_and_resumes(keywords, tmp_path):
    X = np.random.default_rng(0).normal(size=(900, 3))
    grid = SHRINKS if keywords.get("method", "halving") == "halving" else {"shrink": {"uniform": [0, 3]}}
    found = []
    for _ in range(2):
        with cvdist.options(checkpoint=tmp_path / "saved"):
            found.append(
                cvdist.tune(
                    Model(log=tmp_path / "log"),
                    grid,
                    X,
                    X.sum(axis=1) + X[::-1, 0],
                    candidates=20,
                    n_jobs=1,
                    **keywords,
                )
            )
        found.append(len(notes(tmp_path / "log")))
    first, fits, second, more_fits = found
    assert first.best_params["shrink"] < 0.3 and first.candidates.query("chosen")["status"].item() == "ok"
    assert (first.summary["pairs"]["skipped"] > 50) == (grid is SHRINKS)
    assert second.summary["best"] == first.summary["best"] and more_fits == fits + 1  # the refit


def test_ranges():
    assert Range("log", 0.01, 1, 3).points() == [0.01, 0.1, 1.0] and Range("int", 2, 5).points() == [2, 3, 4, 5]
    rng = np.random.RandomState(0)
    assert {Range("int", 2, 5).rvs(rng) for _ in range(200)} == {2, 3, 4, 5}
    assert 0.4 < np.mean([Range("log", 1e-4, 1e4).rvs(rng) < 1 for _ in range(400)]) < 0.6
    for table in (
        {"log": [0, 1]},
        {"int": [0.5, 2]},
        {"uniform": [2, 1]},
        {"lgo": [1, 2]},
        {"log": [1, 2], "count": 10**9},
    ):
        with pytest.raises(cvdist.InputError):
            Range.from_table("alpha", table)


class Bowl(RegressorMixin, BaseEstimator):
    def __init__(self, a=0, b=0, c=1, d=0):
        self.a, self.b, self.c, self.d = a, b, c, d

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.full(
            len(X), (self.a - 0.3) ** 2 + (self.b + 0.5) ** 2 + (np.log10(self.c) / 3) ** 2 + (self.d / 20 - 0.6) ** 2
        )


@pytest.mark.slow
def test_bayesian_search_beats_random_at_an_equal_budget_and_follows_the_seed():
    space = {"a": {"uniform": [-1, 1]}, "b": stats.uniform(-1, 2), "c": {"log": [1e-3, 1e3]}, "d": {"int": [0, 40]}}

    def best(method, seed, n_jobs=1):
        settings = {"scoring": "mae", "test": 0, "cv": 2, "method": method, "random_state": seed, "n_jobs": n_jobs}
        return cvdist.tune(Bowl(), space, np.zeros((6, 1)), np.zeros(6), **settings).best_score

    wins = sum(best("bayes", seed) > best("random", seed) for seed in range(10))
    print(f"Bayesian search won {wins} of 10")
    assert wins >= 7 and best("bayes", 0) == best("bayes", 0, n_jobs=2)


class Watched(SGDClassifier):
    def __init__(self, alpha=1e-4, log=None, random_state=None):
        super().__init__(alpha=alpha, random_state=random_state)
        self.log = log

    def partial_fit(self, X, y, classes=None):
        self.groups_ = set(X[:, 0])
        return super().partial_fit(X[:, 1:], y, classes)

    def fit(self, X, y):
        return self.partial_fit(X, y, np.unique(y))

    def decision_function(self, X):
        if set(X[:, 0]) != self.groups_:  # the winner's training score is meant to see them
            note(self.log, bool(self.groups_ & set(X[:, 0])))
        return super().decision_function(X[:, 1:])


def test_hyperband_respects_groups_cross_validates_its_finalists_and_resumes(tmp_path, quiet):
    X, y = make_classification(400, class_sep=2, random_state=0)
    groups, log = np.arange(400) % 40, tmp_path / "log"
    for _ in range(2):
        before = len(notes(log))
        with cvdist.options(checkpoint=tmp_path / "saved"):
            result = cvdist.tune(
                Watched(log=log),
                {"alpha": {"log": [1e-4, 1e4]}},
                np.c_[groups, X],
                y,
                groups=groups,
                method="hyperband",
                candidates=12,
                n_jobs=2,
            )
    assert before > 40 and len(notes(log)) == before and set(notes(log)) == {"False"}
    assert result.summary["pairs"]["total"] == 15 and result.test_score > 0.85


def test_hyperband_refuses_a_model_without_partial_fit(data):
    with pytest.raises(cvdist.InputError, match="partial_fit"):
        cvdist.tune(Ridge(), {"alpha": [1, 2]}, *data, method="hyperband")


class Incremental(Model):
    def partial_fit(self, X, y, sample_weight=None):
        return self.fit(X, y, sample_weight)

    def fit(self, X, y, sample_weight=None):
        assert sample_weight is not None
        return super().fit(X, y)


@pytest.mark.parametrize("how", ["exit", "hang"])
@pytest.mark.slow
def test_hyperband_has_weights_any_step_time_limits_and_crash_isolation(how, data):
    model = make_pipeline(StandardScaler(), Incremental(how=how, bad=0))
    grid = {"standardscaler__with_mean": [False], "incremental__shrink": [0, 0.1, 3, 5]}
    with cvdist.options(fit_timeout=1):
        result = cvdist.tune(model, grid, *data, cv=2, sample_weight=np.ones(120), method="hyperband", n_jobs=2)
    assert result.best_params["incremental__shrink"] == 0.1


def test_hyperband_promotes_no_failed_candidate(data):
    with pytest.raises(cvdist.RunError, match="balanced"):  # partial_fit does not support it, though fit does
        model = SGDClassifier(class_weight="balanced")
        cvdist.tune(model, {"alpha": [1, 2, 3, 4]}, data[0], data[1] > 0, method="hyperband", n_jobs=2)
