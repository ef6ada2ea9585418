import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cvdist
from cvdist import InputError
from cvdist.engine.journal import Journal
from cvdist.job.prepare import prepare
from cvdist.job.spec import read_job
from tests.commands import COMMAND, command, outcome, summary, write_job
from tests.job.loans import LOGISTIC, job_in, loans

CALIFORNIA = Path(__file__).parents[3] / "shared" / "data" / "california.csv"
FULL = """
weight = "exposure"
positive = "default"
[split]
folds = 3
time = "applied"
gap = "7d"
test = "60d"
nested = 2
[select]
metrics = ["roc_auc", "f1"]
rule = "one_se"
threshold = "f1"
[models.logistic]
class = "sklearn.linear_model.LogisticRegression"
steps = [{ name = "pca", class = "sklearn.decomposition.PCA" }]
params = { max_iter = 1000 }
grid = { class_weight = ["None", "balanced"], pca__n_components = [5, 10] }
simpler = "pca__n_components"
[models.boosting]
class = "sklearn.ensemble.HistGradientBoostingClassifier"
params = { max_iter = 10 }
grid = { max_depth = [3, "None"], learning_rate = { log = [0.01, 0.3], count = 2 } }
[run]
time_budget = "2h"
[cluster]
kind = "local"
workers = 2
"""


@pytest.mark.slow
def test_a_job_with_everything(tmp_path):
    job, out = job_in(tmp_path, FULL, loans(900).assign(exposure=lambda t: 1 + t["row"] % 3)), tmp_path / "out"
    done = command("run", job, "--out", out)
    assert "mean ± std" in done.stdout and "Test ROC AUC" in done.stdout and "Nested CV" in done.stdout
    assert "24/24" not in done.stdout and "row is left out" in done.stderr and "reference is left out" in done.stderr
    found = json.loads((out / "result.json").read_text(), parse_constant=pytest.fail)
    assert found["pairs"] == {"total": 24, "computed": 24, "resumed": 0, "failed": 0, "skipped": 0}
    assert found["columns"]["used"] == {
        "income": "number",
        "kind": "category",
        "zip": "category",
        "applied": "date",
        "remark": "text",
    }
    assert found["test"]["roc_auc"]["low"] < found["test"]["roc_auc"]["score"] < found["test"]["roc_auc"]["high"]
    candidates = pd.read_csv(out / "candidates.csv", dtype=str, keep_default_na=False)
    assert set(candidates["param_max_depth"]) == {"3", "None", ""} and set(candidates["param_pca__n_components"]) == {
        "5",
        "10",
        "",
    }
    loaded = cvdist.load(out)
    assert str(loaded) in done.stdout and str(loaded) in command("show", out).stdout
    assert loaded.best_params == found["best"]["params"] and loaded.candidates["param_max_depth"].tolist()[4:6] == [
        3,
        None,
    ]
    table = pd.read_csv(tmp_path / "loans.csv")
    assert table["status"][loaded.test_rows].tolist() == loaded.test_predictions["actual"].tolist()
    without_cvdist = f"""
import sys, joblib, pandas as pd
sys.modules["cvdist"] = None
rows = pd.read_csv("loans.csv", dtype={{"zip": str}}, keep_default_na=False, na_values=[""])
print(*joblib.load("out/model.joblib").predict(rows.iloc[{loaded.test_rows.tolist()}]))
"""
    printed = subprocess.check_output([sys.executable, "-c", without_cvdist], cwd=tmp_path, text=True)
    assert printed.split() == loaded.test_predictions["prediction"].tolist()


@pytest.mark.slow
def test_a_bare_table_runs_the_job_that_init_prints(tmp_path):
    job_in(tmp_path, table=loans(150).drop(columns="remark"))
    bare = command("run", "loans.csv", "--target", "STATUS", "--out", "bare", cwd=tmp_path)
    assert (
        "classification" in bare.stderr
        and "average precision" in bare.stderr
        and "positive label is 'default'" in bare.stderr
    )
    assert set(cvdist.load(tmp_path / "bare").candidates["model"]) == {"logistic", "forest", "boosting"}
    first = outcome(tmp_path / "bare")
    (tmp_path / "printed.toml").write_text(command("init", "loans.csv", "--target", "STATUS", cwd=tmp_path).stdout)
    command("run", tmp_path / "printed.toml", "--out", tmp_path / "bare")
    assert outcome(tmp_path / "bare") == first and summary(tmp_path / "bare")["pairs"]["computed"] == 0


@pytest.mark.slow
def test_check_describes_tries_and_estimates(tmp_path):
    said = command("check", write_job(tmp_path)).stdout
    assert "5 shuffled folds" in said and "8 candidates" in said and "Estimated time" in said
    assert len((tmp_path / "fits.log").read_text().splitlines()) == 1
    assert "asked to fail" in command("check", write_job(tmp_path, params='how = "raise"'), status=1).stdout


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    words = ["run", write_job(tmp_path, params="seconds = 0.05"), "--out", tmp_path / "out"]
    process = subprocess.Popen(
        [*COMMAND, *words], stderr=theirs, stdout=subprocess.DEVNULL, env={**os.environ, "TERM": "xterm"}
    )
    os.close(theirs)
    seen = b""
    with pytest.raises(OSError):  # how a pseudo-terminal ends
        while True:
            seen += os.read(ours, 4096)
    assert process.wait() == 0 and "━" in seen.decode() and "/40 done" in seen.decode()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[split]\nfold = 3", "split.fold: unknown key. Did you mean 'folds'"),
        ("[select]\nrace = true", r"belongs in \[search\]"),
        ("[split]\nfolds = 'many'", "split.folds"),
        ("[split\n", "not valid TOML"),
        ("drop = ['incom']", "no column 'incom'.*'income'"),
        ("[run]\nfit_timeout = 'long'", "run.fit_timeout"),
        ("[cluster]\nqueue = 'a'", "does not use queue"),
        (LOGISTIC.replace("class_weight", "class_wieght"), "'class_wieght'. Did you mean 'class_weight'"),
        (LOGISTIC + "params = { max_itr = 3 }", "'max_iter'"),
        (LOGISTIC + "clas = 1", "models.logistic.clas: unknown key"),
        (LOGISTIC.replace("LogisticR", "LogisticalR"), "'LogisticRegression'"),
        (LOGISTIC + "[models.b]\nclass = 'sklearn.linear_model.Ridge'", "mixes two tasks"),
        ("[models.b]\nclass = 'sklearn.linear_model.Ridge'", "column 'status'"),
        (
            LOGISTIC.replace(
                'class_weight = ["None", "balanced"]',
                ", ".join(f"{name} = {{ log = [1, 2], count = 1000 }}" for name in ("tol", "l1_ratio", "max_iter")),
            ),
            "1,000,000,000 candidates",
        ),
        ("#" * 1_000_001, "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_job_is_named(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        prepare(read_job(job_in(tmp_path, text)))


@pytest.mark.slow
def test_exit_statuses(tmp_path):
    assert "nothing.toml" in command("run", "nothing.toml", "--out", tmp_path / "a", status=2).stderr
    assert (
        "--target" in command("run", job_in(tmp_path).with_name("loans.csv"), "--out", tmp_path / "a", status=2).stderr
    )
    assert "not a run folder" in command("show", tmp_path, status=2).stderr
    assert not (tmp_path / "a").exists()
    assert (
        "asked to fail"
        in command("run", write_job(tmp_path, params='how = "raise"'), "--out", tmp_path / "b", status=1).stderr
    )
    assert (
        "Failed (error, 5 pairs"
        in command("run", write_job(tmp_path, params='how = "raise", bad = 0.1'), "--out", tmp_path / "c").stdout
    )


def test_help_imports_no_heavy_library():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cvdist", "--help"], capture_output=True, text=True
    )
    assert "predict" in imports.stdout and not any(
        f" {name}\n" in imports.stderr for name in ("numpy", "dask", "pydantic")
    )


def test_the_traps_of_tables_are_named(tmp_path):
    table = loans().assign(
        customer_id=lambda t: t["row"] % 90, written_off=lambda t: (t["status"] == "default") * (5 + t["row"])
    )
    table = pd.concat([table, table[:50]]).assign(
        row=np.arange(550), reference=np.random.default_rng(0).permutation(550)
    )
    prepared = prepare(read_job(job_in(tmp_path, table=table)))
    said = " ".join(prepared.experiment.messages.caveats)
    assert "written_off predicts status almost alone" in said and "income predicts" not in said
    assert 'group = "customer_id"' in said and 'time = "applied"' in said
    assert "duplicates of others" in " ".join(prepared.experiment.messages.notes)
    assert prepared.table.dataset.left_out == {
        "row": "a row number",
        "reference": "a row number",
        "customer_id": "an identifier",
    }


def test_the_test_rows_of_a_table_influence_nothing(tmp_path, client):
    first = cvdist.run(job_in(tmp_path), out=tmp_path / "a")
    table = loans()
    table.loc[first.test_rows, ["income", "kind", "remark", "zip"]] = [1e6, "new", "other", "99999"]
    table.loc[first.test_rows, "kind"] = [f"kind {number}" for number in range(100)]
    second = cvdist.run(job_in(tmp_path, table=table), out=tmp_path / "b")
    assert first.pairs["score"].tolist() == second.pairs["score"].tolist() and first.test_score != second.test_score
    assert first.summary["shared"]["by_kind"]["pipeline step"] > 0


def test_a_separate_test_file_and_a_metric_beside_the_job(tmp_path, client):
    loans(80, seed=1).iloc[:, ::-1].to_csv(tmp_path / "later.csv", index=False, sep=";")
    (tmp_path / "costs.py").write_text("def mistakes(actual, predicted):\n    return (actual != predicted).mean()\n")
    text = f'[split]\ntest = "later.csv"\n[select]\nmetrics = ["costs.mistakes", "accuracy"]\n{LOGISTIC}'
    result = cvdist.run(job_in(tmp_path, text), out=tmp_path / "out")
    assert result.test_rows.tolist() == list(range(80)) and len(result.cv_predictions) == 500
    assert result.test_score == pytest.approx(result.summary["test"]["accuracy"]["score"] - 1)


def test_hyperband_from_a_job_file(tmp_path):
    text = (
        '[search]\nmethod = "hyperband"\ncandidates = 9\n[models.sgd]\nclass = "sklearn.linear_model.SGDClassifier"\n'
    )
    result = cvdist.run(job_in(tmp_path, text + "grid = { alpha = { log = [1e-4, 10] } }"), out=tmp_path / "out")
    assert len(result.candidates) == 3 and result.summary["test"]["roc_auc"]["score"] > 0.7


def test_a_run_folder_of_format_1_opens(tmp_path):
    shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "run")
    result = cvdist.load(tmp_path / "run")
    assert result.best_params == {"alpha": 0.01} and len(result.pairs) == 4 and len(result.test_rows) == 30
    with Journal(tmp_path / "run") as journal:
        assert journal.notes("look:") == [True]


@pytest.mark.skipif(not CALIFORNIA.exists(), reason="the California Housing table is not beside the checkout")
def test_published_california_scores(tmp_path):
    (tmp_path / "job.toml").write_text(f"""seed = 42
[data]
path = {json.dumps(str(CALIFORNIA))}
target = "MedHouseVal"
[split]
test = 0
[select]
metrics = ["r2"]
[models.linear]
class = "sklearn.linear_model.LinearRegression"
""")
    best = cvdist.run(tmp_path / "job.toml", out=tmp_path / "out").summary["best"]
    assert np.round([*best["fold_scores"], best["mean"]], 4).tolist() == [
        0.5758,
        0.6137,
        0.6086,
        0.6213,
        0.5875,
        0.6014,
    ]


def test_a_test_file_takes_the_tables_spelling_of_labels_and_groups(tmp_path):
    later = loans(80, seed=1)
    later.assign(status=later["status"].str.upper(), zip=later["zip"].astype(int)).to_csv(
        tmp_path / "later.csv", index=False
    )
    text = f'{LOGISTIC}[split]\ntest = "later.csv"\n'
    assert set(prepare(read_job(job_in(tmp_path, text))).experiment.rows.y) == {"default", "paid"}
    with pytest.raises(InputError, match="groups are in both"):
        prepare(read_job(job_in(tmp_path, text + 'group = "zip"')))


def test_a_sorted_file_that_is_not_shuffled_is_named(tmp_path):
    job = job_in(tmp_path, f"{LOGISTIC}[split]\nshuffle = false\ntest = 0", loans().sort_values("status"))
    assert any("sorted by the target" in caveat for caveat in prepare(read_job(job)).experiment.messages.caveats)
