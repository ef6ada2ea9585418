"""What the first release saved is opened, predicted with and resumed. That release is taken from git's history."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import clone

import cvdist
from tests.commands import command, outcome, summary
from tests.job.loans import loans

pytestmark = pytest.mark.slow

FORMAT_1 = "9b41e7c"
JOB = """
[data]
path = "loans.csv"
target = "status"
[select]
metrics = ["roc_auc"]
threshold = "f1"
[models.linear]
class = "sklearn.linear_model.LogisticRegression"
grid = { tol = [0.001, 0.01] }
[models.forest]
class = "sklearn.ensemble.RandomForestClassifier"
grid = { n_estimators = [3, 6] }
"""
SCRIPT = """
import sys, cvdist, lightgbm, xgboost
from sklearn import datasets, linear_model
X, y = datasets.load_diabetes(return_X_y=True)
with cvdist.options(checkpoint="saved"):
    for model, grid in [
        (linear_model.Ridge(), {"alpha": [1, 2]}),
        (lightgbm.LGBMRegressor(n_estimators=3, verbose=-1), {"max_depth": [2, 3]}),
        (xgboost.XGBRegressor(n_estimators=3), {"max_depth": [2, 6]}),
    ]:
        print(cvdist.GridSearchCV(model, grid, return_train_score=True).fit(X, y).cv_results_["mean_train_score"])
        print(cvdist.cross_val_predict(model, X, y).sum(), cvdist.tune(model, grid, X, y, n_jobs=1).test_score)
    grid = {"alpha": [0.001, 0.01, 0.1, 1, 10]}
    print(cvdist.tune(linear_model.SGDRegressor(), grid, X, y, method="hyperband", n_jobs=2).best_params)
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The environment in which Python imports the first release."""
    found = subprocess.run(["git", "archive", FORMAT_1, "cvdist"], cwd=Path(__file__).parents[2], capture_output=True)
    if found.returncode:
        pytest.skip("this copy has no git history")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(found.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return {**os.environ, "PYTHONPATH": str(folder)}


def test_a_run_folder(released, tmp_path):
    loans(200).to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "job.toml").write_text(JOB)
    run, predict = ("run", "job.toml", "--out", "out"), ("predict", "out", "loans.csv", "--out")
    command(*run, cwd=tmp_path, env=released)
    command(*predict, "then.csv", cwd=tmp_path, env=released)
    command(*predict, "now.csv", cwd=tmp_path)
    pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / name) for name in ("now.csv", "then.csv")))
    before, old = outcome(tmp_path / "out"), cvdist.load(tmp_path / "out")
    assert old.report(tmp_path / "report.html").stat().st_size and "Chosen" in str(old)
    assert not hasattr(clone(old.model).estimator, "classes_")
    command(*run, cwd=tmp_path)
    after = summary(tmp_path / "out")
    assert (after["pairs"]["computed"], after["test_looks"]) == (0, 1) and not (tmp_path / "out" / "previous").exists()
    assert outcome(tmp_path / "out")[::2] == before[::2] and after["best"].items() >= before[1].items()


def test_a_large_table_keeps_the_preprocessing_that_its_scores_were_saved_under(released, tmp_path, monkeypatch):
    loans(200).to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "job.toml").write_text(JOB)
    command("run", "job.toml", "--out", "out", cwd=tmp_path, env=released)
    monkeypatch.setattr("cvdist.workflow.models.preprocess.MOST_CELLS_IN_ONE_BLOCK", 0)
    for _ in range(2):
        assert cvdist.run(tmp_path / "job.toml", tmp_path / "out", workers=1).summary["pairs"]["computed"] == 0
    assert (
        "numbers_0"
        in cvdist.run(tmp_path / "job.toml", tmp_path / "new", workers=1).model.estimator[0].named_transformers_
    )


def test_a_checkpoint(released, tmp_path):
    def run(environment):
        done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout, sum(path.read_text().count('"outcomes"') for path in tmp_path.glob("saved/journal/*.jsonl"))

    assert run(released) == run(None)
