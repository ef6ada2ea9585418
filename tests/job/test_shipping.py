"""The saved model, what it learnt, and many runs side by side."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics, model_selection
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

import cvdist
from tests.commands import command, fits, summary, write_job
from tests.job.loans import LOGISTIC, job_in, loans


@pytest.mark.slow
def test_refitting_a_finished_run_on_every_row_costs_one_fit(tmp_path):
    job, out = write_job(tmp_path, candidates=2), tmp_path / "out"
    assert 'refit = "all"' in command("run", job, "--out", out).stdout
    before, count = summary(out), len(fits(job))
    assert "all 100 rows" in command("run", job, "--out", out, "--set", "select.refit=all").stdout
    after = summary(out)
    assert (before["refit_rows"], after["refit_rows"], len(fits(job))) == (80, 100, count + 1)
    assert after["test"] == before["test"] and after["test_looks"] == 1


def test_the_model_for_every_row_and_the_logarithm_are_the_plain_fits(data):
    X, y = data[0], np.exp(data[1] / 4)
    result = cvdist.tune(Ridge(), {"alpha": [1, 1e4]}, X, y, refit="all", target_transform="log", n_jobs=2)
    assert result.model.predict(X) == pytest.approx(np.exp(Ridge().fit(X, np.log(y)).predict(X)))
    train = np.setdiff1d(np.arange(120), result.test_rows)
    tested = np.exp(Ridge().fit(X[train], np.log(y[train])).predict(X[result.test_rows]))
    assert result.test_score == pytest.approx(metrics.r2_score(y[result.test_rows], tested))


def test_the_training_score_is_scikit_learns_and_importances_never_read_test_rows(data):
    X, y = pd.DataFrame(data[0], columns=list("abcd")), data[1]
    model, folds = DecisionTreeRegressor(max_depth=4, random_state=0), model_selection.KFold(3)
    result = cvdist.tune(model, {"max_depth": [1, 4]}, X, y, cv=folds, test=np.arange(100, 120), n_jobs=1)
    expected = model_selection.cross_validate(model, X[:100], y[:100], cv=folds, return_train_score=True)
    assert result.summary["best"]["train_mean"] == pytest.approx(expected["train_score"].mean())
    assert result.importance["column"].tolist()[:2] == ["c", "b"] and result.importance["std"][0] > 0
    X.iloc[100:] = 0
    other = cvdist.tune(model, {"max_depth": [1, 4]}, X, y, cv=folds, test=np.arange(100, 120), n_jobs=1)
    pd.testing.assert_frame_equal(other.importance, result.importance)
    assert cvdist.tune(model, {}, X, y, importance=False, n_jobs=1).importance.empty


def test_few_positives_found_point_to_the_threshold(data):
    X, y = data[0], data[0][:, 0] + np.random.default_rng(1).normal(0, 2, 120) > 2
    result = cvdist.tune(LogisticRegression(), {}, X, y, scoring=["sensitivity", "specificity"], n_jobs=1)
    rows, found = result.test_predictions, result.summary["positives_found"]["test"]
    assert found["recall"] == metrics.recall_score(rows["actual"], rows["prediction"]) == result.test_score
    assert result.summary["test"]["specificity"]["score"] == metrics.recall_score(~rows["actual"], ~rows["prediction"])
    assert 'threshold = "f1"' in str(result)


def test_a_forecast_is_set_against_the_last_known_value():
    time, y = np.arange(300), np.random.default_rng(0).normal(size=300).cumsum()
    for gap in (None, 4):
        result = cvdist.tune(Ridge(), {}, time[:, None], y, time=time, gap=gap, scoring="mae", n_jobs=1)
        expected = np.abs(y[240:] - y[239 - (gap or 0) :][:60]).mean()
        assert result.summary["baseline"]["last_value"]["neg_mean_absolute_error"] == pytest.approx(-expected)
        assert "does not beat repeating the last known value" in str(result)


@pytest.mark.slow
def test_keep_carries_identifiers_and_compare_tests_only_like_with_like(tmp_path, client):
    table = loans()[["reference", "zip", "income", "kind", "status"]]
    for name, data, more in (("a", "", ""), ("b", 'drop = ["income"]', ""), ("c", "", "[split]\nfolds = 3")):
        cvdist.run(job_in(tmp_path, LOGISTIC + more, table, f'keep = ["reference", "zip"]\n{data}'), tmp_path / name)
    result = cvdist.load(tmp_path / "a")
    for rows in (result.cv_predictions, result.test_predictions):
        assert rows[["reference", "zip"]].to_numpy().tolist() == table.iloc[rows["row"], :2].to_numpy().tolist()
    assert set(result.importance["column"]) == {"income", "kind"}
    a, b, c = json.loads(command("compare", "a", "b", "c", "--json", cwd=tmp_path).stdout)
    assert (
        b["compared_with"] == "a"
        and b["difference"] == pytest.approx(a["cv_mean"] - b["cv_mean"])
        and b["p_value"] < 0.2
    )
    assert c["p_value"] is None and "the folds differ" in c["note"]
    assert "cannot be compared" in command("compare", "a", "c", cwd=tmp_path).stdout


def test_tune_writes_a_folder_that_the_commands_read(tmp_path, data):
    X = pd.DataFrame(data[0], columns=list("abcd")).assign(kind=list("xy") * 60, name=np.arange(120))
    result = cvdist.tune(
        Ridge(), {"alpha": [1, 9]}, X, data[1], preprocess="auto", keep="name", out=tmp_path / "a", n_jobs=1
    )
    assert str(result) in command("show", tmp_path / "a").stdout and (tmp_path / "a" / "report.html").exists()
    X.to_csv(tmp_path / "new.csv", index=False)
    command("predict", "a", "new.csv", "--out", "p.csv", cwd=tmp_path)
    assert pd.read_csv(tmp_path / "p.csv")["prediction"].tolist() == pytest.approx(result.model.predict(X).tolist())
