import copy
import functools
import inspect
import os
import pickle
import re
import subprocess
import sys
import threading
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import config_context, model_selection
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import _search
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler, TargetEncoder, scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import cvdist
from cvdist.compat import fitting
from tests.estimators import Model, Step, notes
from tests.parity import assert_close, assert_parity, scores

ALPHAS = {"ridge__alpha": [0.1, 10.0, 300.0]}
everywhere = pytest.mark.parametrize("n_jobs", [None, 2])


def scaled_ridge():
    return make_pipeline(StandardScaler(), Ridge())


@pytest.mark.slow
def test_scikit_learns_own_search_tests_pass():
    script = Path(__file__).parents[2] / "scripts" / "sklearn_suite.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]


def test_published_iris_scores():
    found = cvdist.cross_val_score(LogisticRegression(max_iter=200), *load_iris(return_X_y=True), cv=5)
    assert found.round(2).tolist() == [0.97, 1.0, 0.93, 0.97, 1.0]


def test_signatures_are_scikit_learns_and_its_globals_are_untouched():
    for name in (name for name in cvdist.__all__ if hasattr(model_selection, name)):
        ours = getattr(cvdist, name)
        assert str(inspect.signature(ours)) == str(inspect.signature(getattr(model_selection, name)))
        assert pickle.loads(pickle.dumps(ours)) is ours
    assert _search.Parallel.__module__ == "sklearn.utils.parallel"
    assert _search.clone is clone


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(3, shuffle=True, random_state=1),
        model_selection.GroupKFold(3),
        model_selection.TimeSeriesSplit(3, gap=2),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        model_selection.ShuffleSplit(2, random_state=0),
        model_selection.LeaveOneOut(),
        [(np.arange(120) < 80, np.arange(120) >= 80), (list(range(60)), list(range(60, 120)))],
    ],
)
def test_splitters(cv, data, quiet):
    settings = {"scoring": ["neg_mean_absolute_error", "neg_max_error"], "refit": False, "return_train_score": True}
    assert_parity(scaled_ridge(), ALPHAS, *data, fit={"groups": np.arange(120) % 7}, cv=cv, n_jobs=2, **settings)


@everywhere
@pytest.mark.parametrize("name", ["RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"])
def test_other_search_classes(name, n_jobs, data, quiet):
    space = ALPHAS if "Grid" in name else {"ridge__alpha": stats.loguniform(0.01, 100)}
    ours, theirs = (
        getattr(library, name)(scaled_ridge(), space, random_state=0, n_jobs=jobs).fit(*data)
        for library, jobs in ((cvdist, n_jobs), (model_selection, None))
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert_close(scores(ours), scores(theirs))
    assert ours.best_params_ == theirs.best_params_


@everywhere
def test_functions(n_jobs):
    X, y = load_iris(return_X_y=True)
    tree = make_pipeline(StandardScaler(), DecisionTreeClassifier(random_state=0))
    depth = {"param_name": "decisiontreeclassifier__max_depth", "param_range": np.arange(1, 4)}
    for call in (
        lambda lib: lib.cross_val_predict(tree, X, y, method="predict_proba", n_jobs=n_jobs),
        lambda lib: lib.learning_curve(tree, X, y, shuffle=True, random_state=0, n_jobs=n_jobs)[1:],
        lambda lib: lib.learning_curve(MultinomialNB(), X, y, exploit_incremental_learning=True, n_jobs=n_jobs)[1:],
        lambda lib: lib.validation_curve(tree, X, y, n_jobs=n_jobs, **depth),
        lambda lib: lib.cross_validate(tree, X, y, return_estimator=True, n_jobs=n_jobs)["estimator"][2].predict(X),
    ):
        assert_close(call(cvdist), call(model_selection))


@everywhere
@pytest.mark.parametrize("model", [Ridge, Lasso])
def test_weights_with_and_without_routing(model, n_jobs, data, quiet):
    weights = np.random.default_rng(1).exponential(size=120)
    grid = {"m__alpha": [0.01, 0.5, 3.0]}
    assert_parity(model(), {"alpha": [0.01, 0.5]}, *data, fit={"sample_weight": weights}, n_jobs=n_jobs)
    pipeline = Pipeline([("s", StandardScaler()), ("m", model())])
    assert_parity(
        pipeline, grid, *data, fit={"m__sample_weight": weights, "s__sample_weight": weights**2}, n_jobs=n_jobs
    )
    with config_context(enable_metadata_routing=True):
        pipeline["s"].set_fit_request(sample_weight=True)
        pipeline["m"].set_fit_request(sample_weight="other").set_score_request(sample_weight=True)
        for scoring in (None, get_scorer("r2").set_score_request(sample_weight="other")):
            fit = {"sample_weight": weights, "other": weights[::-1]}
            assert_parity(pipeline, grid, *data, fit=fit, scoring=scoring, n_jobs=n_jobs)


@everywhere
def test_kinds_of_input_match_and_stay_unchanged(n_jobs, data):
    X, y = data
    index = np.random.default_rng(0).integers(20, size=120)
    texts = [f"w{int(abs(a) * 3)} v{int(b > 0)}" for a, b in zip(X[:, 0], y)]
    for estimator, grid, features, target in (
        (scaled_ridge(), ALPHAS, pd.DataFrame(X, index=index), pd.Series(y, index=index)),
        (make_pipeline(StandardScaler(with_mean=False), Ridge()), ALPHAS, sparse.coo_matrix(X), y),
        (make_pipeline(TfidfVectorizer(), MultinomialNB()), {"multinomialnb__alpha": [0.1, 9]}, texts, list(y > 0)),
        (make_pipeline(StandardScaler(), KMeans(random_state=0)), {"kmeans__n_clusters": [2, 3]}, X, None),
        (scaled_ridge(), ALPHAS, X, np.c_[y, -y * 2]),
        (SVC(kernel="precomputed"), {"C": [0.01, 1]}, X @ X.T, y > 0),
    ):
        before = pickle.dumps(features.toarray() if sparse.issparse(features) else features)
        assert_parity(estimator, grid, features, target, n_jobs=n_jobs)
        assert pickle.dumps(features.toarray() if sparse.issparse(features) else features) == before


class Resampling(Pipeline):
    def fit(self, X, y):
        return super().fit(X[::2], y[::2])


class Scribbler(Model):
    def fit(self, X, y):
        super().fit(X, y)
        X *= 3
        y += 1
        return self

    def predict(self, X):
        X *= 1.01
        return super().predict(X)


def double_in_place(X):
    X *= 2
    return X


@everywhere
def test_steps_that_could_spoil_their_siblings(n_jobs, data):
    X, y = data
    shrink = {"m__shrink": [0.0, 0.1, 0.2]}
    for pipeline, grid in (
        (Resampling([("s", StandardScaler()), ("m", Model())]), shrink),
        (Pipeline([("s", StandardScaler()), ("m", Scribbler())]), shrink),
        (
            Pipeline([("s", Step()), ("c", MinMaxScaler(copy=False)), ("m", Model())]),
            {"c__feature_range": [(0, 1), (1, 3)]},
        ),
        (
            Pipeline([("s", Step()), ("f", FunctionTransformer(double_in_place)), ("m", Model())]),
            {"f__validate": [False, True]},
        ),
        (Pipeline([("s", StandardScaler(copy=False, with_mean=False)), ("m", Model())]), shrink),
        (Ridge(copy_X=False), {"alpha": [1, 10]}),
        (Pipeline([("s", Step()), ("m", Ridge(copy_X=False, solver="svd"))]), {"m__alpha": [1, 10, 100]}),
    ):
        for train_scores in (False, True):
            assert_parity(pipeline, grid, X, y, n_jobs=n_jobs, return_train_score=train_scores, refit=False)


def test_fit_transform_is_not_taken_for_transform(data):
    X, y = data
    pipeline = make_pipeline(TargetEncoder(cv=model_selection.KFold(3)), Ridge())
    assert_parity(pipeline, ALPHAS, (X * 3).astype(int), y, return_train_score=True)


def test_a_custom_scorer_gets_the_real_pipeline_and_raw_rows(data):
    def scorer(model, X, y):
        assert type(model) is Pipeline
        return model[0].mean_.sum() + model[-1].coef_.sum() * model[-1].alpha + X.sum() + model.predict(X).sum()

    assert_parity(scaled_ridge(), ALPHAS, *data, scoring=scorer, error_score="raise")


class NeedsFrame(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.sign_ = 1 if hasattr(X, "columns") else 0.1
        return self

    def transform(self, X):
        return X * self.sign_


def test_steps_that_get_params_cannot_tell_apart(data):
    X, y = data
    steps = [
        StandardScaler(),
        StandardScaler().set_output(transform="pandas"),
        FrozenEstimator(PCA(2).fit(X)),
        FrozenEstimator(PCA(2).fit(X[:9])),
        *(
            PCA(1, svd_solver="randomized", iterated_power=0, n_oversamples=1, random_state=np.random.RandomState(n))
            for n in (0, 1)
        ),
        "passthrough",
        None,
    ]
    pipeline = Pipeline([("first", None), ("second", NeedsFrame()), ("ridge", Ridge())])
    found = assert_parity(pipeline, {"first": steps, "ridge__alpha": [30, 60]}, X, y)
    assert len(set(found.cv_results_["mean_test_score"])) == 14


def test_odd_grid_values_export_and_are_not_changed(data):
    X, y = data
    tree = DecisionTreeClassifier(random_state=0)
    grid = {"m": [tree], "m__class_weight": [None, {False: 1, True: 3}], "s__feature_range": [(0, 1), (0, 2)]}
    before = repr(copy.deepcopy(grid))
    found = assert_parity(Pipeline([("s", MinMaxScaler()), ("m", SVC())]), grid, X, y > 0, n_jobs=2)
    assert len(pd.DataFrame(found.cv_results_).to_csv().splitlines()) == 5
    assert repr(grid) == before and not hasattr(tree, "tree_")


def test_a_prefix_is_fitted_once_for_each_fold_unless_sharing_is_off(data, tmp_path):
    for share, expected in ((True, 2 * 3), (False, 2 * 4 * 3)):
        log = tmp_path / str(share)
        inner = Pipeline([("step", Step(log=log)), ("scale", StandardScaler())])
        grid = {"inner__step__factor": [1, 2], "inner__scale__with_std": [True, False], "m__shrink": [0, 1]}
        with cvdist.options(share=share):
            cvdist.GridSearchCV(Pipeline([("inner", inner), ("m", Model())]), grid, cv=3, refit=False).fit(*data)
        assert len(notes(log)) == expected


def test_all_candidates_see_the_same_unseeded_folds(data):
    cv = model_selection.KFold(4, shuffle=True)
    found = scores(cvdist.GridSearchCV(Model(), {"seconds": [0, 0.001]}, cv=cv, n_jobs=2).fit(*data))
    assert (found[:, 0] == found[:, 1]).all()


def test_a_grid_of_a_billion_is_refused_by_arithmetic(data):
    with pytest.raises(cvdist.InputError, match="limit"):
        cvdist.GridSearchCV(Model(), dict.fromkeys(("shrink", "seconds", "from_rows"), range(1000))).fit(*data)


class ClipsTheTarget(Step):
    def fit(self, X, y):
        np.clip(y, -1, 1, out=y)
        return super().fit(X, y)


def test_a_step_that_changes_the_target_and_functions_that_borrow_a_librarys_name(data):
    def power(exponent):
        return functools.wraps(scale)(lambda X: np.abs(X) ** exponent)

    assert_parity(make_pipeline(ClipsTheTarget(), Ridge()), ALPHAS, *data, refit=False)
    assert_parity(
        make_pipeline(FunctionTransformer(), Ridge()), {"functiontransformer__func": [power(1), power(3)]}, *data
    )


def test_a_frame_is_unchanged_by_a_fold_of_all_its_rows(data):
    frame, rows = pd.DataFrame(data[0] + 10), np.arange(120)
    assert_parity(Ridge(), {"alpha": [1, 2]}, frame, data[1], cv=[(rows, rows)])
    assert frame.equals(pd.DataFrame(data[0] + 10))


def test_lasso_on_near_duplicate_columns_with_a_huge_target(quiet):
    rng = np.random.RandomState(0)
    X = rng.randn(240, 8)
    X = np.c_[X, X[:, :3] + 1e-4 * rng.randn(240, 3), X[:, 0]]
    y = X[:, :4].sum(axis=1) * 1e5 + rng.randn(240)
    assert_parity(Lasso(tol=1e-6), {"alpha": [1e-6, 1e-4, 0.1]}, X, y, cv=3, scoring="neg_mean_squared_error")


def test_on_large_data_each_fold_is_sliced_once(monkeypatch):
    X = sparse.random_array((3000, 1000), density=0.4, format="csr", rng=0)
    slices, split_rows = [], fitting.split_rows
    monkeypatch.setattr(fitting, "split_rows", lambda *given: slices.append(1) or split_rows(*given))
    assert_parity(MultinomialNB(), {"alpha": [0.1, 1, 10]}, X, np.arange(3000) % 3, cv=2, scoring="neg_log_loss")
    assert len(slices) == 2 * 2


@pytest.mark.parametrize("verbose", [1, 2, 3, 10])
@pytest.mark.parametrize("scoring", [None, ["r2", "neg_max_error"]])
def test_verbose_lines_are_scikit_learns(verbose, scoring, data, capsys):
    found = []
    for module in (model_selection, cvdist):
        given = {"cv": 2, "scoring": scoring, "verbose": verbose, "return_train_score": True}
        module.GridSearchCV(Ridge(), {"alpha": [1 / 3, 9], "tol": [0.1]}, refit=False, **given).fit(*data)
        module.cross_validate(Ridge(), *data, **given)
        found.append(sorted(re.sub(r"time= *[\d.]+s", "", capsys.readouterr().out).splitlines()))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    "backend", ["threading", pytest.param("multiprocessing", marks=pytest.mark.slow), "sequential"]
)
def test_an_active_joblib_backend_is_honoured(backend, data):
    with joblib.parallel_config(backend, n_jobs=2):
        assert_parity(Ridge(), {"alpha": [1, 9]}, *data)
        processes = cvdist.cross_val_score(Ridge(), *data, scoring=process_id)
    assert (os.getpid() in processes) == (backend != "multiprocessing")


def process_id(*_):
    return os.getpid()


def test_the_threading_backend_needs_no_pickling(data):
    lock, threads = threading.Lock(), set()

    def scorer(model, X, y):
        with lock:
            threads.add(threading.get_ident())
        return model.score(X, y)

    with joblib.parallel_config("threading", n_jobs=2):
        cvdist.GridSearchCV(Ridge(), {"alpha": [1, 9]}, scoring=scorer).fit(*data)
    assert threads and threading.get_ident() not in threads
