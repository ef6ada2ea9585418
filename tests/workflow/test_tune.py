import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC

import cvdist
from cvdist import InputError, RunError
from cvdist.workflow.running import experiment
from tests.estimators import Model, notes
from tests.parity import assert_close

ALPHAS = {"ridge__alpha": [0.1, 10, 1000]}
FOLDS = KFold(5, shuffle=True, random_state=0)


def tune(*arguments, **keywords):
    return cvdist.tune(*arguments, **{"n_jobs": 1, **keywords})


def scaled_ridge(**params):
    return make_pipeline(StandardScaler(), Ridge(**params))


def test_it_is_what_one_would_do_by_hand(data):
    X, y = data
    result = tune(scaled_ridge(), ALPHAS, X, y)
    train = np.setdiff1d(np.arange(120), result.test_rows)
    by_hand = scaled_ridge().set_params(**result.best_params)
    assert len(result.test_rows) == 24
    assert_close(result.summary["best"]["fold_scores"], cross_val_score(by_hand, X[train], y[train], cv=FOLDS))
    assert_close(result.cv_predictions["prediction"], cross_val_predict(by_hand, X[train], y[train], cv=FOLDS))
    assert result.cv_predictions["row"].tolist() == train.tolist()
    assert_close(result.test_score, by_hand.fit(X[train], y[train]).score(X[result.test_rows], y[result.test_rows]))
    assert_close(result.model.predict(X), by_hand.predict(X))


def test_the_test_rows_influence_nothing(data):
    X, y = data
    first = tune(scaled_ridge(), ALPHAS, X, y)
    X, y = X.copy(), y.copy()
    X[first.test_rows] *= 1000
    y[first.test_rows] = np.arange(24)
    second = tune(scaled_ridge(), ALPHAS, X, y)
    assert first.pairs["score"].tolist() == second.pairs["score"].tolist() and first.test_score != second.test_score
    assert (first.model.predict(X) == second.model.predict(X)).all()


def test_the_seed_alone_decides_on_any_number_of_workers(data):
    def scores(**keywords):
        result = tune(RandomForestRegressor(), {"n_estimators": [3, 6], "max_features": [1, 2]}, *data, **keywords)
        return result.pairs["score"].tolist(), result.summary["test"]

    assert scores(n_jobs=1) == scores(n_jobs=2) != scores(random_state=1)


def test_families_compete_and_a_failed_fold_never_wins(data):
    class Brittle(LinearRegression):
        def fit(self, X, y):
            if data[0][0, 0] not in X[:, 0]:
                raise ValueError("brittle")
            return super().fit(X, y)

    result = tune({"brittle": Brittle(), "lasso": Lasso()}, {"lasso": {"alpha": [1, 2]}}, *data, test=0)
    assert result.best_model == "lasso" and result.summary["pairs"]["failed"] == 1 and result.test_score is None
    assert result.candidates["rank"].tolist() == [3, 1, 2]
    with pytest.raises(RunError, match="brittle"):
        tune(Brittle(), {}, *data, test=0)


def test_the_winner_is_fitted_again_only_when_its_predictions_were_too_many_to_keep(data, tmp_path, monkeypatch):
    kept = tune(Model(log=tmp_path / "kept"), {"shrink": [0, 1]}, *data)
    monkeypatch.setattr(experiment, "MAX_VOLUNTEERED_VALUES", 0)
    again = tune(Model(log=tmp_path / "again"), {"shrink": [0, 1]}, *data)
    always = 10 + 1 + 5  # the pairs, the refit, and the winner's training scores
    assert (len(notes(tmp_path / "kept")), len(notes(tmp_path / "again"))) == (always, always + 5)
    assert kept.cv_predictions.equals(again.cv_predictions)


def test_weights_apply_to_fitting_and_to_every_score(data):
    (X, y), weights = data, np.random.default_rng(0).exponential(size=120)
    result = tune(scaled_ridge(), {"ridge__alpha": [1, 1e6]}, X, y, sample_weight=weights, scoring="mae")
    test, rows = result.test_rows, result.cv_predictions
    train, fold = rows["row"].to_numpy(), rows[rows["fold"] == 0]
    by_hand = scaled_ridge().fit(X[train], y[train], ridge__sample_weight=weights[train])
    assert_close(
        result.test_score, -metrics.mean_absolute_error(y[test], by_hand.predict(X[test]), sample_weight=weights[test])
    )
    error = metrics.mean_absolute_error(fold["actual"], fold["prediction"], sample_weight=weights[fold["row"]])
    assert_close(result.summary["best"]["fold_scores"][0], -error)
    with pytest.raises(InputError, match="cannot be fitted with weights"):
        tune(KNeighborsRegressor(), {}, X, y, sample_weight=weights)


def test_leave_one_out_scores_the_pooled_predictions(data):
    X, y = (each[:30] for each in data)
    result = tune(Ridge(), {"alpha": [1, 100]}, X, y, cv="loo", test=0, scoring=["r2", "rmse"])
    pooled = cross_val_predict(Ridge(), X, y, cv=LeaveOneOut())
    assert_close(result.best_score, metrics.r2_score(y, pooled))
    assert_close(result.candidates["mean_neg_root_mean_squared_error"][0], -metrics.root_mean_squared_error(y, pooled))
    labels = np.where(y > 1, "high", "low")
    beliefs = cross_val_predict(LogisticRegression(), X, labels, cv=LeaveOneOut(), method="predict_proba")[:, 1]
    assert_close(
        tune(LogisticRegression(), {}, X, labels, cv="loo", test=0, scoring="roc_auc").best_score,
        metrics.roc_auc_score(labels, beliefs),
    )


def test_a_precomputed_kernel_is_sliced_on_both_axes(data):
    X, y = data
    on_kernel = tune(SVC(kernel="precomputed"), {"C": [0.01, 1]}, X @ X.T, y > 0)
    on_rows = tune(SVC(kernel="linear"), {"C": [0.01, 1]}, X, y > 0)
    assert on_kernel.test_score == on_rows.test_score and on_kernel.best_score == on_rows.best_score


def test_no_target_several_targets_and_a_separate_test_set(data, tmp_path):
    X, y = data
    assert tune(KMeans(), {"n_clusters": [2, 5]}, X).best_params == {"n_clusters": 5}
    several = tune(Ridge(), {"alpha": [1, 1e4]}, X, np.c_[y, -y])
    assert several.test_score > 0.8 and "prediction_1" in several.test_predictions
    assert "could not be drawn" not in several.report(tmp_path / "report.html").read_text()
    frame = pd.DataFrame(X)
    apart = tune(Ridge(), {}, frame[:100], y[:100], test=(frame[100:], y[100:]))
    assert_close(apart.test_score, Ridge().fit(X[:100], y[:100]).score(X[100:], y[100:]))


@pytest.mark.parametrize("metric", ["f1", "average_precision"])
def test_the_rarer_text_label_is_positive(metric):
    X, y = make_classification(400, weights=[0.85], flip_y=0.1, random_state=0)
    as_text = tune(LogisticRegression(), {}, X, np.where(y, "default", "paid"), scoring=metric)
    rows = as_text.test_predictions
    answers = rows["prediction"] == "default" if metric == "f1" else rows["probability_default"]
    assert_close(as_text.test_score, getattr(metrics, f"{metric}_score")(rows["actual"] == "default", answers))
    assert (
        tune(LogisticRegression(), {}, X, np.where(y, "default", "paid"), scoring=metric, positive="Paid").test_score
        > 0.85
    )


def test_a_plain_error_function_does_not_make_the_worst_model_win(data):
    def worst_miss(actual, predicted):
        return np.abs(actual - predicted).max()

    for function in (worst_miss, metrics.mean_squared_error, metrics.r2_score):
        assert tune(Ridge(), {"alpha": [1e6, 1]}, *data, scoring=function).best_params == {"alpha": 1}


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()])
def test_the_threshold_comes_from_out_of_fold_predictions_and_is_in_the_model(model):
    X, y = make_classification(1500, weights=[0.93], class_sep=0.6, random_state=0)
    y = np.where(y, "fraud", "ok")
    plain, tuned = (tune(model, {}, X, y, scoring=["roc_auc", "f1"], threshold=each) for each in (None, "f1"))

    def f1_of(rows):
        return metrics.f1_score(rows["actual"], rows["prediction"], pos_label="fraud")

    assert f1_of(tuned.cv_predictions) > f1_of(plain.cv_predictions) + 0.03
    assert_close(tuned.summary["threshold"]["score"], f1_of(tuned.cv_predictions))
    assert tuned.model.predict(X[tuned.test_rows]).tolist() == tuned.test_predictions["prediction"].tolist()
    assert_close(tuned.summary["test"]["f1"]["score"], f1_of(tuned.test_predictions))
    X[tuned.test_rows] = 0
    assert tune(model, {}, X, y, scoring="roc_auc", threshold="f1").summary["threshold"] == tuned.summary["threshold"]


def test_it_says_when_the_winner_is_on_an_edge_or_no_better_than_the_baseline(data):
    X, y = data
    assert "lower edge" in str(tune(Ridge(), {"alpha": [100, 1000, 10_000]}, X, y))
    assert "Caution" not in str(tune(Model(), {"shrink": [-0.5, 0, 1]}, X, y))
    assert "does not beat" in str(tune(KNeighborsRegressor(1), {}, X, np.random.default_rng(5).normal(size=120)))


def test_bad_input_is_named_before_any_fit():
    X, y = load_breast_cancer(return_X_y=True)
    for keywords, grid, message in (
        ({}, {"max_itr": [1]}, "max_iter"),
        ({"scoring": "roc_auk"}, {}, "roc_auc"),
        ({"test": 20}, {}, "share"),
        ({"threshold": "roc_auc"}, {}, "No threshold changes"),
        ({"method": "bayesian"}, {}, "'bayes'"),
        ({}, dict.fromkeys(("tol", "max_iter", "l1_ratio"), range(1000)), "limit"),
    ):
        with pytest.raises(InputError, match=message):
            tune(LogisticRegression(), grid, X, y, **keywords)
    with pytest.raises(InputError, match="f1_macro"):
        tune(LogisticRegression(), {}, X, np.arange(len(y)) % 3, scoring="f1")


def test_test_rows_given_as_a_mask_or_from_the_end_are_held_out(data):
    for test in (np.arange(120) >= 100, range(-20, 0)):
        result = tune(Ridge(), {}, *data, test=test)
        assert result.test_rows.tolist() == list(range(100, 120)) and result.cv_predictions["row"].max() == 99
    with pytest.raises(InputError, match="only once"):
        tune(Ridge(), {}, *data, test=[1, 1])


def test_a_plain_function_of_probabilities_gets_the_right_ones():
    def brier(actual, probability):
        return np.mean(((actual == "default") - probability) ** 2)

    X, y = make_classification(300, weights=[0.7], random_state=0)
    scoring = [brier, "neg_brier_score", metrics.log_loss, "neg_log_loss"]
    named = {str(number): each for number, each in enumerate(scoring)}
    found = [
        each["score"]
        for each in tune(LogisticRegression(), {}, X, np.where(y, "default", "paid"), scoring=named)
        .summary["test"]
        .values()
    ]
    assert_close(found[::2], found[1::2])


def test_candidates_are_ranked_with_thresholds_that_the_scored_fold_did_not_choose():
    X, y = make_classification(2500, weights=[0.95], class_sep=0.5, n_clusters_per_class=1, random_state=1)
    models = {"shy": LogisticRegression(), "eager": DummyClassifier(strategy="constant", constant=1)}
    models["shy"] = make_pipeline(FunctionTransformer(lambda X: X / 300), models["shy"])  # never reaches 0.5
    assert tune(models, {}, X, y, scoring="f1").best_model == "eager"
    result = tune(models, {}, X, y, scoring="f1", threshold="f1")
    assert result.best_model == "shy"
    rows = result.cv_predictions
    for fold, score in enumerate(result.summary["best"]["fold_scores"]):
        own, others = rows[rows["fold"] == fold], rows[rows["fold"] != fold]
        precision, recall, levels = metrics.precision_recall_curve(others["actual"], others["probability_1"])
        best = np.argmax((precision * recall / (precision + recall + 1e-99))[:-1])
        assert abs(score - metrics.f1_score(own["actual"], own["probability_1"] >= levels[best])) < 0.05
    again = clone(result.model).fit(X[:900], y[:900])
    assert again.threshold == result.model.threshold
    assert_close(again.predict_proba(X), clone(models["shy"]).fit(X[:900], y[:900]).predict_proba(X))


@pytest.mark.parametrize(
    "keywords", [{"cv": "loo"}, {"repeats": 2}, {"race": True}, {"cv": ShuffleSplit(1, test_size=0.5)}]
)
def test_a_threshold_gains_nothing_on_noise_whatever_the_folds(keywords, quiet):
    found = []
    for seed in range(3):
        X, y = np.random.default_rng(seed).normal(size=(100, 3)), np.arange(100) % 2
        given = {"scoring": "balanced_accuracy", "threshold": "balanced_accuracy", "test": 0}
        result = tune(LinearDiscriminantAnalysis(), {"tol": [1e-4, 1e-3]}, X, y, **given, **keywords)
        found.append(result.summary["threshold"]["score"] - result.best_score)
    assert np.mean(found) > 0.01


def test_a_threshold_metric_may_read_the_rows():
    X, y = make_classification(600, weights=[0.9], random_state=0)

    def profit(estimator, X, y):
        called = estimator.predict(X)
        return -np.mean(np.abs(X[:, 0]) * (10 * (y > called) + (y < called)))

    plain, tuned = (tune(LogisticRegression(), {}, X, y, scoring=profit, threshold=each) for each in (None, profit))
    assert tuned.summary["threshold"]["value"] < 0.4 and tuned.summary["threshold"]["score"] > plain.best_score


def test_a_large_table_is_preprocessed_in_blocks_with_the_same_scores(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 23))).add_prefix("x")
    target, table = table.sum(axis=1), table.mask(rng.random(table.shape) < 0.02)

    def tuned(grid):
        return cvdist.tune(Ridge(), grid, table, target, preprocess="auto", n_jobs=1)

    whole = tuned({"alpha": [1, 10]})
    monkeypatch.setattr("cvdist.workflow.models.preprocess.MOST_CELLS_IN_ONE_BLOCK", 0)
    monkeypatch.setattr("cvdist.pairs.LARGE_CELLS", 0)
    blocks = tuned({"alpha": [1, 10]})
    assert (len(whole.model[0].transformers_), len(blocks.model[0].transformers_)) == (1, 8)
    assert blocks.pairs["score"].tolist() == pytest.approx(whole.pairs["score"].tolist(), rel=1e-9)
    assert blocks.test_score == pytest.approx(whole.test_score, rel=1e-9)
