"""Work is shared only where that is known, or seen, to be safe. A failure to share is never silent."""

import logging
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler, normalize
from threadpoolctl import threadpool_limits

import cvdist
from cvdist.compat import IncompatibleLibrary, set_private
from cvdist.shortcuts.ridge import RidgeGram
from tests.estimators import Model, Step, notes
from tests.parity import assert_close, assert_parity
from tests.random_inputs import Counting, InPlace, Remembering, Unmarked

X, y = load_diabetes(return_X_y=True)


def test_lightgbm_rounds_that_add_no_tree():
    model = LGBMRegressor(subsample=0.4, subsample_freq=1, verbose=-1, n_jobs=1, random_state=0)
    assert_parity(model, {"n_estimators": [1, 20, 50, 100]}, X[:150], y[:150], cv=3)


@pytest.mark.parametrize("scoring", [None, ["accuracy", "roc_auc"], lambda model, X, y: model.score(X, y)])
@pytest.mark.parametrize(
    "steps",
    [
        [Counting()],
        [InPlace()],
        [Remembering(), StandardScaler(copy=False)],
        [make_pipeline(Unmarked())],
        [make_column_transformer((Counting(), [0, 1]), (PolynomialFeatures(), [2, 8]))],
    ],
    ids=str,
)
def test_steps_with_state_or_that_write_into_their_rows(steps, scoring, quiet):
    model = make_pipeline(*steps, LogisticRegression())
    grid = {"logisticregression__tol": [1e-4, 1e-3, 0.1]}
    grid |= {name: [1, 2] for name in model.get_params() if name.endswith("degree")}
    for train_scores in (False, True):
        assert_parity(model, grid, X, y > 140, cv=2, scoring=scoring, refit=False, return_train_score=train_scores)


@pytest.mark.parametrize(
    "given", [{"func": normalize, "kw_args": {"copy": False}}, {"func": partial(normalize, copy=False)}]
)
def test_functions_that_are_told_not_to_copy(given):
    model = Pipeline([("scale", StandardScaler()), ("step", "passthrough"), ("ridge", Ridge())])
    assert_parity(model, {"step": [FunctionTransformer(**given), "passthrough"]}, X, y, cv=2)


def test_tune_never_hands_the_same_rows_twice_to_a_step_that_changes_them():
    def scores(first):
        model = make_pipeline(first, LogisticRegression())
        return cvdist.tune(model, {}, X, y > 140, scoring=["accuracy", "neg_log_loss"], n_jobs=1).cv_predictions

    pd.testing.assert_frame_equal(scores(InPlace()), scores(FunctionTransformer(lambda X: X * 2)))


def test_classes_from_one_factory_are_told_apart():
    def power(exponent):
        return type("Power", (Unmarked,), {"p": exponent, "transform": lambda self, X: X**self.p})()

    assert_parity(Pipeline([("t", power(1)), ("m", Ridge(0.001))]), {"t": [power(2), power(1)]}, X, y, cv=2)


def test_half_precision_and_large_offsets(quiet):
    grid = {"alpha": [1e-4, 0.01, 1]}
    assert_parity(RidgeClassifier(class_weight="balanced"), grid, X.astype("float16"), y > 140, scoring="roc_auc")
    assert_parity(Lasso(), grid, X + 1e7, y)


def test_a_pipeline_still_refuses_a_last_step_that_does_not_look_fitted(quiet):
    class Mean(RegressorMixin, BaseEstimator):
        def __init__(self, shift=0):
            self.shift = shift

        def fit(self, X, y):
            return self

        def predict(self, X):
            return np.full(len(X), self.shift)

    search = assert_parity(make_pipeline(StandardScaler(), Mean()), {"mean__shift": [0, 1]}, X, y, refit=False)
    assert np.isnan(search.cv_results_["mean_test_score"]).all()


def test_the_users_own_steps_are_still_fitted_once_for_each_fold(tmp_path):
    steps = {name: Step(log=tmp_path / name) for name in ("prefix", "branch")}
    branches = make_column_transformer((steps["branch"], [0, 1]), (PolynomialFeatures(), [2]))
    grid = {"columntransformer__polynomialfeatures__degree": [1, 2], "model__shrink": [0, 1, 2]}
    cvdist.GridSearchCV(make_pipeline(steps["prefix"], branches, Model()), grid, cv=3, refit=False).fit(X, y)
    assert [len(notes(tmp_path / name)) for name in steps] == [3, 3]


def test_a_shortcut_that_raises_is_reported_and_changes_no_score(monkeypatch, shared_work_never_fails):
    expected = cvdist.tune(Ridge(), {"alpha": [1, 2]}, X, y, n_jobs=1)
    monkeypatch.setattr(RidgeGram, "fit", lambda *_: 1 / 0)
    result = cvdist.tune(Ridge(), {"alpha": [1, 2]}, X, y, n_jobs=1)
    assert_close(result.pairs["score"], expected.pairs["score"])
    assert result.summary["shared"]["errors"] == {"ZeroDivisionError: division by zero": 10}
    assert "sharing failed for 10 pairs" in str(result) and "ZeroDivisionError" in shared_work_never_fails.pop()


def test_a_refusal_is_silent_unless_asked_about(caplog):
    with caplog.at_level(logging.INFO, "cvdist"):
        result = cvdist.tune(Ridge(), {"alpha": [1, 2]}, X[:9], y[:9], cv=2, n_jobs=1)
    assert not result.summary["shared"]["errors"] and "sparse or wide" in caplog.text


def test_a_private_name_that_has_gone_gives_the_plain_path_or_a_clear_error(monkeypatch, shared_work_never_fails):
    with pytest.raises(IncompatibleLibrary, match=r"_predictors in sklearn.*Upgrade cvdist"):
        set_private(HistGradientBoostingRegressor(), _predictors=[])
    monkeypatch.delattr(sys.modules["sklearn.linear_model._base"], "_pre_fit")
    assert_parity(Lasso(), {"alpha": [0.1, 1]}, X, y)
    assert "_pre_fit" in shared_work_never_fails.pop()


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_a_few_tied_neighbours_in_a_large_table(kind, monkeypatch):
    rng, rows = np.random.default_rng(0), np.arange(11_100)
    X, y = rng.normal(size=(len(rows), 20)).astype(kind), rng.normal(size=len(rows))
    for copies, scored in ((slice(0, 6), 6000), (slice(3000, 3006), 8777), (slice(5990, 5996), 11_099)):
        X[copies] = X[scored] + 0.01
    queried, kneighbors = [], KNeighborsRegressor.kneighbors

    def counting(model, X, *arguments, **keywords):
        queried.append(len(X))
        return kneighbors(model, X, *arguments, **keywords)

    settings = KNeighborsRegressor(), {"n_neighbors": [1, 2, 3, 5]}
    with threadpool_limits(1):
        expected = GridSearchCV(*settings, cv=[(rows[:6000], rows[6000:])], refit=False).fit(X, y)
        monkeypatch.setattr(KNeighborsRegressor, "kneighbors", counting)
        found = cvdist.GridSearchCV(*settings, cv=[(rows[:6000], rows[6000:])], refit=False).fit(X, y)
    assert_close(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert len(queried) == 5 and sum(queried) < 4 * queried[0]  # which is what scikit-learn queries
