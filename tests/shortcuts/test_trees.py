"""Cut trees against independently grown ones, and the quick metrics against scikit-learn's."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import datasets, model_selection
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import get_scorer
from sklearn.tree import DecisionTreeRegressor

import cvdist
from cvdist.shortcuts.quick_scores import quick_score
from cvdist.workflow.scoring.cached_predictor import CachedPredictor
from tests.parity import assert_parity, scores

LIMITS = {"max_depth": [1, 3, None], "min_samples_split": [2, 25, 0.5]}


def test_where_chance_has_no_say_a_cut_tree_is_the_grown_tree():
    X, y = datasets.make_friedman1(200, noise=1, random_state=0)
    assert_parity(DecisionTreeRegressor(), LIMITS, X[:, :1], y, return_train_score=True)


@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
def test_cut_forests_have_the_distribution_of_independent_ones(kind):
    X, y = datasets.make_friedman1(200, noise=1, random_state=0)
    y, scoring = (y > 14, "neg_brier_score") if kind is RandomForestClassifier else (y, "r2")
    same_fold = [(np.arange(120), np.arange(120, 200)) for _ in range(50)]
    np.random.seed(0)
    ours, theirs = (
        scores(
            module.GridSearchCV(kind(3, max_features=3), LIMITS, cv=same_fold, scoring=scoring, refit=False).fit(X, y)
        )
        for module in (cvdist, model_selection)
    )
    assert stats.ks_2samp(ours, theirs).pvalue.min() > 0.002
    assert stats.ks_2samp(ours[:, 0], theirs[:, 3]).pvalue < 1e-6  # the test can tell limits apart


def test_a_forests_own_threads_and_unread_out_of_bag_scores_change_nothing(data, quiet):
    assert_parity(
        RandomForestRegressor(9, n_jobs=3, oob_score=True, random_state=0),
        LIMITS | {"ccp_alpha": [0, 0.1]},
        *data,
        cv=2,
    )


OF_LABELS = [
    "accuracy",
    "balanced_accuracy",
    "roc_auc",
    "f1",
    "precision",
    "recall",
    "f1_macro",
    "f1_weighted",
    "precision_macro",
]
OF_AMOUNTS = ["r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"]


@pytest.mark.parametrize("name", OF_LABELS + OF_AMOUNTS)
@given(st.integers(0, 10**6), st.sampled_from([3, 40, 1500]), st.sampled_from([2, 2, 3]), st.sampled_from(["f8", "f4"]))
def test_quick_scores_agree_to_the_last_bit(name, seed, rows, count, dtype):
    rng = np.random.default_rng(seed)
    y, responses = rng.normal(size=rows), {"predict": rng.normal(size=rows).astype(dtype)}
    if name in OF_LABELS:
        y, beliefs = rng.integers(count, size=rows), rng.dirichlet(np.ones(count), rows).round(2).astype(dtype)
        responses = {"classes": np.arange(count), "predict": beliefs.argmax(axis=1), "predict_proba": beliefs}
    with warnings.catch_warnings(action="ignore"):
        found = quick_score(get_scorer(name), CachedPredictor(responses), None, y)
        assert found is not None or name in OF_LABELS[2:6]
        assert found is None or found == get_scorer(name)(CachedPredictor(responses), None, y)
