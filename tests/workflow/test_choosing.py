import numpy as np
import pytest
from scipy import stats
from sklearn import model_selection
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import get_scorer
from sklearn.tree import DecisionTreeClassifier

import cvdist
from cvdist.compat.scorers import with_positive_label
from cvdist.engine.evaluator import Evaluator
from cvdist.workflow.config import RowMetadata
from cvdist.workflow.scoring.cached_predictor import CachedPredictor
from cvdist.workflow.scoring.interval import Bootstrap
from cvdist.workflow.scoring.metrics import Metrics
from tests.estimators import Model

STEADY = [0.91, 0.92, 0.90, 0.91, 0.93, 0.92, 0.90, 0.91, 0.92, 0.91]
ERRATIC = [0.98, 0.85, 0.99, 0.82, 0.97, 0.86, 0.99, 0.83, 0.98, 0.86]


class Scripted(RegressorMixin, BaseEstimator):
    def __init__(self, script=()):
        self.script = script

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 0]

    def score(self, X, y):
        return self.script[int(X[0, 0]) // 2]


@pytest.mark.parametrize("scripts", [[STEADY, ERRATIC], [ERRATIC, STEADY]])
def test_of_two_equal_means_the_steadier_is_chosen(scripts):
    X = np.arange(20.0)[:, None]
    result = cvdist.tune(Scripted(), {"script": scripts}, X, X[:, 0], cv=10, shuffle=False, test=0, n_jobs=1)
    assert result.best_params == {"script": STEADY} and result.best_score == pytest.approx(0.913)
    assert result.candidates["tied"].all() and cvdist.compare(result)["within_one_std"].all()


@pytest.mark.parametrize("library", [cvdist, model_selection])
def test_compare_is_the_corrected_t_test(library, data):
    cv = model_selection.RepeatedKFold(n_splits=5, n_repeats=6, random_state=0)
    search = library.GridSearchCV(Ridge(), {"alpha": [9, 1, 1000, 1]}, cv=cv).fit(*data)
    table = cvdist.compare(search)
    first, best = (np.array([search.cv_results_[f"split{n}_test_score"][at] for n in range(30)]) for at in (0, 1))
    plain = stats.ttest_rel(best, first)
    t = plain.statistic / np.sqrt(1 + 30 / 4)
    assert table.loc[0, ["difference", "t", "p_value"]].tolist() == pytest.approx(
        [(best - first).mean(), t, 2 * stats.t.sf(t, 29)]
    )
    assert plain.pvalue < 0.05 < table["p_value"][0]
    assert table["tied"].tolist() == [True, True, False, True] and table["p_value"][1] == 1


def test_the_one_standard_error_rule(data):
    grid = {"alpha": [0.001, 0.01, 0.1, 0.15, 0.5, 2]}
    search = cvdist.GridSearchCV(Lasso(), grid, refit=cvdist.one_standard_error(simpler="-alpha")).fit(*data)
    means, best = search.cv_results_["mean_test_score"], search.cv_results_["rank_test_score"].argmin()
    expected = np.flatnonzero(means >= means[best] - search.cv_results_["std_test_score"][best] / 2)
    assert search.best_index_ == expected.max() > best
    assert cvdist.one_standard_error()(search.cv_results_) == expected.max()
    assert cvdist.one_standard_error("alpha")(search.cv_results_) == expected.min()
    simple = cvdist.tune(Lasso(), grid, *data, rule="one_se", n_jobs=1)
    assert simple.best_params["alpha"] > simple.candidates.query("rank == 1")["param_alpha"].item()
    with pytest.raises(cvdist.InputError, match='"-shrink"'):
        cvdist.tune(Model(), {"shrink": [0, 1]}, *data, rule="one_se")


@pytest.mark.slow
def test_nested_cv_stays_at_chance_on_noise_with_all_outer_folds_in_one_round(monkeypatch):
    rounds, evaluate, best, nested = [], Evaluator.evaluate, [], []
    monkeypatch.setattr(
        Evaluator, "evaluate", lambda self, pairs, *rest: rounds.append(len(pairs)) or evaluate(self, pairs, *rest)
    )
    for seed in range(5):
        X, y = np.random.default_rng(seed).normal(size=(80, 30)), np.arange(80) % 2
        tree = DecisionTreeClassifier(max_features=1, max_depth=2)
        result = cvdist.tune(tree, {"random_state": range(50)}, X, y, cv=3, nested=4, test=0, n_jobs=2)
        best.append(result.best_score)
        nested.append(result.nested_score)
    assert np.mean(best) > 0.6 and abs(np.mean(nested) - 0.5) < 0.06
    assert rounds[0] == 50 * 3 * (1 + 4) and result.summary["pairs"]["total"] == 150


def simulate(kind, rng, size=1):
    """Rows and responses of a fixed model, on fresh data."""
    count = 300 * size
    if kind == "labels":
        y = rng.random(count) < 0.3
        belief = 1 / (1 + np.exp(1 - 1.5 * y - rng.normal(size=count)))
        responses = {
            "classes": np.array([False, True]),
            "predict": belief > 0.5,
            "predict_proba": np.c_[1 - belief, belief],
        }
        return RowMetadata(count, y, True), responses
    error, groups, times = rng.normal(size=count), None, None
    if kind == "groups":
        groups = np.arange(count) // 10
        error += 1.5 * rng.normal(size=count // 10)[groups]
    if kind == "times":
        times, error = np.arange(count), np.convolve(rng.normal(size=count + 5), np.ones(6), "valid") / 2
    predicted = 3 * rng.normal(size=count)
    return RowMetadata(count, predicted + error, False, groups, times), {"predict": predicted}


def bootstrap_of(name, rows, responses):
    metrics = Metrics({name: with_positive_label(get_scorer(name), True)}, rows.is_classification)
    return Bootstrap(metrics, rows, responses, True, 0), metrics.score_one(
        name, CachedPredictor(responses), rows.y, rows.weights
    )


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("labels", "accuracy"),
        ("labels", "roc_auc"),
        ("labels", "f1"),
        ("rows", "r2"),
        ("groups", "neg_mean_absolute_error"),
        ("times", "neg_mean_absolute_error"),
    ],
)
@pytest.mark.slow
def test_intervals_cover_the_truth_about_95_times_in_100(kind, name):
    rng = np.random.default_rng(0)
    truth, covered = bootstrap_of(name, *simulate(kind, rng, size=2000))[1], []
    for _ in range(200):
        bootstrap, score = bootstrap_of(name, *simulate(kind, rng))
        low, high = bootstrap.interval(name, score)
        covered.append(low <= truth <= high)
    print(f"coverage of {name} by {kind}: {np.mean(covered):.3f}")
    assert 0.9 <= np.mean(covered) <= 0.99  # three standard errors of this simulation


@pytest.mark.parametrize(
    "name",
    [
        "accuracy",
        "balanced_accuracy",
        "f1",
        "f1_macro",
        "precision",
        "recall",
        "roc_auc",
        "average_precision",
        "neg_log_loss",
        "neg_brier_score",
        "r2",
        "neg_root_mean_squared_error",
        "neg_mean_squared_error",
        "neg_mean_absolute_error",
    ],
)
def test_the_quick_form_of_a_metric_agrees_with_its_scorer_on_resamples(name):
    rng = np.random.default_rng(0)
    rows, responses = simulate("rows" if "error" in name or name == "r2" else "labels", rng)
    rows = RowMetadata(rows.count, rows.y, rows.is_classification, weights=rng.exponential(size=rows.count))
    bootstrap, score = bootstrap_of(name, rows, responses)
    counts = rng.poisson(size=(4, rows.count))
    with np.errstate(invalid="ignore"):
        assert bootstrap._from_sums(name, score)(counts) == pytest.approx(
            bootstrap._by_scorer(name, None, None)(counts)
        )


def test_no_limit_is_never_taken_for_simple():
    for name, values in (("max_depth", [-1, None, 3]), ("max_features", [1.0, None, "sqrt"])):
        results = {"params": [{name: value} for value in values], "mean_test_score": None}
        results |= {"split0_test_score": np.array([0.9, 0.9, 0.89]), "split1_test_score": np.array([0.8, 0.8, 0.79])}
        assert cvdist.one_standard_error()(results) == 2


def test_compare_uses_the_real_fold_sizes_or_refuses(data):
    cv, grid = model_selection.ShuffleSplit(10, test_size=60, random_state=0), {"alpha": [1, 30]}
    search = cvdist.GridSearchCV(Ridge(), grid, cv=cv).fit(*data)
    plain = stats.ttest_rel(*np.array([search.cv_results_[f"split{n}_test_score"] for n in range(10)]).T)
    assert cvdist.compare(search)["t"][1] == pytest.approx(plain.statistic / np.sqrt(1 + 10))
    with pytest.raises(cvdist.InputError, match="sizes"):
        cvdist.compare(model_selection.GridSearchCV(Ridge(), grid, cv=cv).fit(*data))
