"""What must work on Linux, macOS and Windows alike, from end to end. CI also runs this file under Wine."""

import subprocess
import sys

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import cvdist
from tests.commands import command, family_of, fits, living, outcome, summary, wait_until, write_job
from tests.estimators import Model
from tests.parity import assert_parity

PRESSES_CTRL_C = """
import pathlib, signal, threading, time
from cvdist.cli import main
def press():
    while not pathlib.Path("press").exists():
        time.sleep(0.05)
    signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=press, daemon=True).start()
main()
"""


def test_a_parallel_search_gives_scikit_learns_scores(data):
    X, y = data[0].repeat(200, axis=0), data[1].repeat(200)  # large enough to be mapped from a file
    assert_parity(Ridge(), {"alpha": [0.1, 1, 10]}, X, y, n_jobs=2)


def test_a_crash_and_a_hang_cost_only_their_own_pairs(data):
    grid = [{"shrink": [0, 1]}, {"how": ["exit", "hang"]}]
    with cvdist.options(fit_timeout=2):
        result = cvdist.tune(Model(), grid, *data, cv=2, n_jobs=2)
    assert result.candidates["status"].tolist() == ["ok", "ok", "crashed", "timeout"]


@pytest.mark.parametrize("how", ["kill", "ctrl-c"])
@pytest.mark.slow
def test_a_stopped_run_leaves_no_process_and_resumes_reports_and_predicts(how, tmp_path, undisturbed):
    # Such pairs travel one by one, so a worker has at most two unsaved: one that runs, and one on its way back.
    job, out = write_job(tmp_path, params="seconds = 0.25"), tmp_path / "my run"
    words = [sys.executable, "-c", PRESSES_CTRL_C, "run", job, "--out", out, "--workers", "2"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(words, cwd=tmp_path, text=True, **pipes)
    wait_until(lambda: len(fits(job)) >= 15, 240)
    family = family_of(process.pid)
    if how == "kill":
        process.kill()
    else:
        (tmp_path / "press").touch()
    said = process.communicate(timeout=30)[1]
    assert how == "kill" or (process.returncode == 75 and "To resume" in said)
    assert len(family) >= 3 and wait_until(lambda: not living(family), 10)
    command("run", job, "--out", out, "--workers", 2)
    assert outcome(out) == undisturbed and summary(out)["pairs"]["resumed"] >= 10
    assert "<svg" in (out / "report.html").read_text(encoding="utf-8")
    if how == "kill":
        command("predict", out, tmp_path / "table.csv", "--out", tmp_path / "new.csv")
        new, test = pd.read_csv(tmp_path / "new.csv"), pd.read_csv(out / "test_predictions.csv")
        assert new["prediction"][test["row"]].tolist() == pytest.approx(test["prediction"].tolist())
