"""Every shortcut against independent fits, on the kinds of data that break naive ones."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import ensemble, linear_model, multiclass, multioutput, neighbors, neural_network, svm, tree
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, SelectPercentile, f_regression
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import KBinsDiscretizer, MaxAbsScaler
from xgboost import XGBClassifier, XGBRegressor

import cvdist
from cvdist.shortcuts import SHORTCUTS, shortcut_for
from tests.catboost_cases import HAS_CATBOOST, catboost_models
from tests.parity import assert_close, scores

SIZES = {"n_estimators": [2, 5, 8]}
ROUNDS = {"max_iter": [2, 6, 14]}
DEPTHS = {"max_depth": [2, 40, None]}
NEAR = {"n_neighbors": [1, 2, 5, 9, 60], "weights": ["uniform", "distance"]}
KERNELS = {"C": [0.1, 1, 8], "kernel": ["rbf", "linear", "poly"], "gamma": ["scale", 0.01]}
STOPS_EARLY = {"n_iter_no_change": 1, "learning_rate": 0.9, "random_state": 0}
BINS = {"b__n_bins": [2, 3], "transformer_weights": [None, {"a": 3}]}
LIMITS = {"max_iter": [2, 300, 400]}
CAT = {"learning_rate": 0.3, "depth": 2}
CASES = [
    (linear_model.Ridge(), {"alpha": [0, 1e-3, 1, 50], "fit_intercept": [True, False]}),
    (linear_model.RidgeClassifier(class_weight="balanced"), {"alpha": [0.1, 50]}),
    (linear_model.Lasso(max_iter=30), {"alpha": [1e-4, 0.05, 9], "positive": [True, False]}),
    (linear_model.ElasticNet(), {"alpha": [0.01, 0.3], "l1_ratio": [0, 0.2, 1], "fit_intercept": [True, False]}),
    (tree.DecisionTreeClassifier(max_features=3, random_state=0), DEPTHS),
    (tree.DecisionTreeRegressor(random_state=0), DEPTHS | {"ccp_alpha": [0, 0.1]}),
    (
        ensemble.RandomForestClassifier(class_weight="balanced_subsample", random_state=0),
        {"n_estimators": [2, 4]} | DEPTHS,
    ),
    (ensemble.RandomForestRegressor(max_samples=0.7, random_state=0), SIZES),
    (ensemble.ExtraTreesClassifier(random_state=0), SIZES),
    (ensemble.ExtraTreesRegressor(random_state=0), SIZES),
    (ensemble.GradientBoostingClassifier(subsample=0.7, max_features=3, random_state=0), SIZES),
    (ensemble.GradientBoostingRegressor(**STOPS_EARLY), SIZES),
    (ensemble.HistGradientBoostingClassifier(max_features=0.5, random_state=0), ROUNDS),
    (ensemble.HistGradientBoostingRegressor(early_stopping=True, **STOPS_EARLY), ROUNDS),
    (XGBClassifier(subsample=0.7, colsample_bytree=0.5, n_jobs=1), SIZES),
    (XGBRegressor(n_jobs=1), SIZES),
    (LGBMClassifier(subsample=0.7, subsample_freq=1, min_child_samples=5, verbose=-1, n_jobs=1), SIZES),
    (LGBMRegressor(colsample_bytree=0.5, verbose=-1, n_jobs=1), SIZES),
    *zip(catboost_models("Classifier", "Regressor", **CAT), [{"iterations": [2, 5, 8]}, SIZES]),
    (ensemble.AdaBoostClassifier(random_state=0), SIZES),
    (ensemble.AdaBoostRegressor(random_state=0), SIZES),
    (linear_model.LogisticRegression(), LIMITS),
    (svm.LinearSVC(random_state=0), LIMITS),
    (linear_model.SGDClassifier(random_state=0), LIMITS),
    (linear_model.SGDRegressor(tol=0.1, random_state=0), LIMITS),
    (neural_network.MLPClassifier(3, tol=0.1, n_iter_no_change=2, random_state=0), LIMITS),
    (neural_network.MLPRegressor(hidden_layer_sizes=3, tol=0.5, n_iter_no_change=2, random_state=0), LIMITS),
    (multioutput.MultiOutputRegressor(linear_model.Ridge()), {"estimator__alpha": [0.1, 1, 50]}),
    (multioutput.MultiOutputClassifier(linear_model.RidgeClassifier()), {"estimator__alpha": [0.1, 1, 50]}),
    (multiclass.OneVsRestClassifier(XGBClassifier(n_jobs=1)), {"estimator__n_estimators": [2, 5, 8]}),
    (ensemble.VotingClassifier([("x", XGBClassifier(n_jobs=1))], voting="soft"), {"x__n_estimators": [2, 5, 8]}),
    (
        TransformedTargetRegressor(
            ensemble.RandomForestRegressor(random_state=0), func=np.arcsinh, inverse_func=np.sinh
        ),
        {"regressor__n_estimators": [2, 5, 8]},
    ),
    (svm.SVC(max_iter=3000, probability=True, random_state=0), {"C": [0.1, 1, 8]}),
    (
        neighbors.KNeighborsClassifier(),
        {"n_neighbors": [2, 4], "leaf_size": [2, 30], "metric": ["euclidean", "minkowski"]},
    ),
    (neighbors.KNeighborsClassifier(), NEAR),
    (neighbors.KNeighborsClassifier(), {"n_neighbors": [2, 4], "p": [1, 2], "algorithm": ["brute", "kd_tree"]}),
    (neighbors.KNeighborsRegressor(algorithm="ball_tree"), NEAR),
    (svm.SVC(max_iter=3000), KERNELS),
    (svm.SVR(max_iter=3000), KERNELS | {"C": [1, 3], "epsilon": [0.1, 0.5], "gamma": ["auto"]}),
    (SelectKBest(f_regression), {"k": [1, 3, "all", 99]}),
    (SelectPercentile(f_regression), {"percentile": [20, 50]}),
    (PCA(), {"n_components": [1, 3, 4], "svd_solver": ["auto", "covariance_eigh"], "whiten": [False, True]}),
    (ColumnTransformer([("a", PCA(2), [0, 1, 2]), ("b", KBinsDiscretizer(), [3, 4])], remainder="passthrough"), BINS),
    (FeatureUnion([("a", MaxAbsScaler()), ("b", KBinsDiscretizer())]), BINS),
]
TRAITS = [
    "ties",
    "duplicate rows",
    "constant and collinear",
    "float32",
    "sparse",
    "missing",
    "weights",
    "outputs",
    "subclass",
    "custom scorer",
    "frame",
    "pipeline",
    "narrow",
    "three classes",
]
each_case = pytest.mark.parametrize(("model", "grid"), CASES, ids=[type(model).__name__ for model, _ in CASES])


def make_data(traits, seed, classify):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(130, 5 if "narrow" in traits else 22))
    y = X[:, :3] @ [1, 2, -1] + rng.normal(size=130)
    if "ties" in traits:
        X = X.round().clip(-1, 1)
    if "duplicate rows" in traits:
        X = X[np.arange(130) % 45]
    if "constant and collinear" in traits:
        X[:, 3], X[:, 4] = 0.7, X[:, 0] * 2
    if "missing" in traits:
        X[::7, 1] = np.nan
    if classify:
        y = np.digitize(y, [-1, 1] if "three classes" in traits else [0])
    if "outputs" in traits:
        y = np.c_[y, y[::-1]]
    X = X.astype(np.float32) if "float32" in traits else X
    return sparse.csr_array(X) if "sparse" in traits else pd.DataFrame(X).add_prefix("x") if "frame" in traits else X, y


def looks_inside(model, X, y):
    last = model[-1] if isinstance(model, Pipeline) else model
    own = [value for value in last.get_params().values() if type(value) in (int, float) and value == value]
    return sum(own) + np.mean(model.predict(X)) + len(getattr(last, "estimators_", ()))


def check(model, grid, traits, seed):
    X, y = make_data(traits, seed, is_classifier(model))
    if "subclass" in traits:
        model = clone(model)
        model.__class__ = type(type(model).__name__, (type(model),), {"__module__": __name__})
        assert shortcut_for(model) is None
    scoring = ["r2", "neg_median_absolute_error"]
    if is_classifier(model):
        ranking = "roc_auc" if "three classes" not in traits else "top_k_accuracy"
        scoring = ["accuracy", "average_precision", ranking, *["neg_log_loss"] * hasattr(model, "predict_proba")]
    if isinstance(model, multioutput.MultiOutputClassifier):  # it passes on no decision function
        scoring = ["accuracy", "f1_macro"]
    fit = {"sample_weight": np.random.default_rng(seed).exponential(size=130)} if "weights" in traits else {}
    if "pipeline" in traits or not hasattr(model, "predict"):
        after = [] if hasattr(model, "predict") else [("last", tree.DecisionTreeRegressor(random_state=0))]
        model = Pipeline([("scale", MaxAbsScaler()), ("m", model), *after])
        grid = {f"m__{name}": values for name, values in grid.items()}
        fit = {f"{model.steps[-1][0]}__{name}": values for name, values in fit.items()}
    found = []
    for share in (True, False):
        search = cvdist.GridSearchCV(
            model,
            grid,
            cv=2,
            refit=False,
            return_train_score=True,
            scoring=looks_inside if "custom scorer" in traits else scoring,
        )
        with cvdist.options(share=share):
            try:
                found.append(scores(search.fit(X, y, **fit)))
            except ValueError as error:
                assert "fits failed" in str(error)
                found.append([np.nan])
    assert_close(*found)


def test_every_shortcut_and_type_has_a_case():
    covered = {f"{type(model).__module__.partition('.')[0]}.{type(model).__name__}" for model, _ in CASES}
    served = {name for shortcut in SHORTCUTS for name in shortcut.serves}
    assert covered == {name for name in served if HAS_CATBOOST or not name.startswith("catboost")}


@each_case
def test_the_shortcut_is_really_taken(model, grid, quiet):
    """Any fault in a shortcut falls back to the plain fit, which would hide it from the tests of exactness."""
    X, y = make_data(["outputs"] if "MultiOutput" in type(model).__name__ else [], 0, is_classifier(model))
    label = shortcut_for(model).label
    if getattr(model, "probability", None) is True:  # `tune` keeps the probabilities, so it must compute them
        model = clone(model).set_params(probability=False)
    if not hasattr(model, "predict"):
        model = Pipeline([("m", model), ("last", linear_model.LinearRegression())])
        grid = {f"m__{name}": values for name, values in grid.items()}
    shared = cvdist.tune(model, grid, X, y, cv=2, n_jobs=1).summary["shared"]["by_kind"]
    assert shared[label] >= 2


@pytest.mark.slow
@each_case
def test_each_hard_kind_of_data(model, grid, quiet):
    for trait in TRAITS:
        check(model, grid, [trait], seed=0)


@pytest.mark.slow
@settings(max_examples=80)
@given(st.sampled_from(CASES), st.lists(st.sampled_from(TRAITS), max_size=4, unique=True), st.integers(0, 1000))
def test_any_mixture_of_them(quiet, case, traits, seed):
    check(*case, traits, seed)


def test_tied_neighbours_in_a_query_large_enough_to_change_strategy():
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(5200, 18)), rng.integers(3, size=5200)
    found = []
    for share in (True, False):
        with cvdist.options(share=share):
            search = cvdist.GridSearchCV(
                neighbors.KNeighborsClassifier(), NEAR | {"n_neighbors": [1, 4, 9]}, cv=3, n_jobs=2
            )
            found.append(scores(search.fit(X, y)))
    assert_close(*found)


@pytest.mark.slow
def test_a_kernel_matrix_large_enough_to_have_values_on_rounding_edges():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 30))
    y = X[:, 0] + rng.normal(size=2400)
    shared = cvdist.tune(svm.SVR(), {"C": [0.5, 1, 2]}, X, y, cv=2, test=0, n_jobs=1)
    with cvdist.options(share=False):
        alone = cvdist.tune(svm.SVR(), {"C": [0.5, 1, 2]}, X, y, cv=2, test=0, n_jobs=1)
    assert shared.summary["shared"]["by_kind"] == {"kernel": 4}
    assert np.abs(shared.cv_predictions["prediction"] - alone.cv_predictions["prediction"]).max() < 1e-11


def test_neighbours_are_queried_once_for_each_fold(monkeypatch):
    queries, query = [], neighbors.KNeighborsClassifier.kneighbors
    monkeypatch.setattr(neighbors.KNeighborsClassifier, "kneighbors", lambda *given: queries.append(1) or query(*given))
    grid = NEAR | {"n_neighbors": [1, 3, 7]}
    cvdist.GridSearchCV(neighbors.KNeighborsClassifier(), grid, cv=3).fit(*make_data([], 0, classify=True))
    assert len(queries) == 3


def test_wide_data_declines_the_gram_matrix():
    X = np.random.default_rng(0).normal(size=(30, 200))
    for model in (linear_model.Ridge(), linear_model.Lasso()):
        assert cvdist.tune(model, {"alpha": [1, 2]}, X, X[:, 0], n_jobs=1).summary["shared"]["fits_saved"] == 0


def test_a_search_in_process_imports_no_optional_library_and_no_dask():
    program = """
import sys, cvdist
from sklearn.linear_model import Ridge
cvdist.GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2).fit([[1], [2], [3], [5]], [1, 2, 3, 4])
print([name for name in ("xgboost", "lightgbm", "distributed", "dask_ml", "optuna") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
