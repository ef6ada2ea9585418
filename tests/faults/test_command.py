"""The command under real signals, full disks and changed jobs."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import cvdist
from tests.commands import command, family_of, fits, living, outcome, start, summary, wait_until, write_job

AFTER_THE_SEARCH = 1 + 5  # the refit, and the winner on each fold for its training score and importances


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_result(how, tmp_path, undisturbed):
    job, out, scratch = write_job(tmp_path, params="seconds = 0.2"), tmp_path / "out", tmp_path / "tmp"
    scratch.mkdir()
    process = start("run", job, "--out", out, "--workers", 2, env={**os.environ, "TMPDIR": str(scratch)})
    wait_until(lambda: len(fits(job)) >= 20)
    family, began = family_of(process.pid), time.monotonic()
    process.send_signal(how)
    _, said = process.communicate()
    if how != signal.SIGKILL:
        assert (process.returncode, time.monotonic() - began < 5) == (75, True)
        assert f"cvdist run {job}" in said and "Traceback" not in said
    wait_until(lambda: not living(family), 10)
    wait_until(lambda: not list(scratch.iterdir()), 10)
    state = json.loads(command("show", out, "--json").stdout)["state"]
    assert state == ("dead" if how == signal.SIGKILL else "interrupted")
    command("run", job, "--out", out)
    assert outcome(out) == undisturbed
    assert summary(out)["pairs"]["resumed"] >= 20 - 4
    assert len(fits(job)) <= 40 + AFTER_THE_SEARCH + 4  # every pair, and what was in flight


ENDS_WHILE_WRITING_ITS_KEY = """
import os, sys

def end_once(event, arguments):
    is_worker = os.getsid(0) == os.getpid()
    if is_worker and event == "open" and str(arguments[0]).endswith("dask.pem") and not os.path.exists({mark!r}):
        os.mkdir({mark!r})
        os._exit(1)

sys.addaudithook(end_once)
"""


@pytest.mark.slow
def test_a_worker_that_is_ended_while_it_starts_leaves_no_key_behind(tmp_path):
    scratch, mark = tmp_path / "tmp", tmp_path / "ended"
    scratch.mkdir()
    (tmp_path / "sitecustomize.py").write_text(ENDS_WHILE_WRITING_ITS_KEY.format(mark=str(mark)))
    environment = {**os.environ, "TMPDIR": str(scratch), "PYTHONPATH": str(tmp_path)}
    command(
        "run", write_job(tmp_path / "job", candidates=1), "--out", tmp_path / "out", "--workers", 1, env=environment
    )
    assert mark.exists() and not list(scratch.iterdir())


@pytest.mark.slow
def test_a_live_run_is_shown_and_keeps_a_second_out(tmp_path):
    job, out = write_job(tmp_path, candidates=100, params="seconds = 0.2"), tmp_path / "out"
    process = start("run", job, "--out", out)
    try:
        wait_until(lambda: len(fits(job)) >= 20)
        assert "Another run" in command("run", job, "--out", out, status=2).stderr
        shown = command("show", out).stdout
        assert "Running on" in shown and "/500 done" in shown and "left" in shown and "mine shrink=0" in shown
        assert "done, 0 failed, 2 workers" in wait_until(
            lambda: (line := process.stderr.readline()) and "best so far" in line and line
        )
    finally:
        process.terminate()
        process.communicate()


@pytest.mark.slow
def test_a_folder_through_a_life_of_changes(tmp_path):
    job, out = write_job(tmp_path, candidates=3), tmp_path / "out"

    def run():
        before = len(fits(job))
        result = cvdist.run(job, out=out, workers=1)
        return len(fits(job)) - before, result.summary["test_looks"], len(list(out.glob("previous/*/result.json")))

    assert run() == (15 + AFTER_THE_SEARCH, 1, 0)
    first = outcome(out)
    assert run() == (0, 1, 0) and outcome(out) == first
    write_job(tmp_path, candidates=5)
    assert run() == (10, 1, 1)  # the same winner: no refit and no new look
    write_job(tmp_path, candidates=5, extra='[models.added]\nclass = "sklearn.linear_model.LinearRegression"')
    run()
    assert summary(out)["pairs"] == {"total": 30, "computed": 5, "resumed": 25, "failed": 0, "skipped": 0}
    write_job(tmp_path, candidates=3)
    source = tmp_path / "beside.py"
    source.write_text(source.read_text().replace("(1 + self.shrink)", "(0.8 + self.shrink)"))
    new_fits, looks, _ = run()
    assert new_fits == 15 + AFTER_THE_SEARCH and looks >= 2 and summary(out)["best"] != first[1]
    assert f"scored for {looks} different choices" in str(cvdist.load(out))
    assert outcome(out / "previous" / "1") == first


def test_a_used_budget_stays_used(tmp_path):
    job = write_job(tmp_path, candidates=200, params="seconds = 0.05", extra='[run]\ntime_budget = "2s"')
    assert cvdist.run(job, out=tmp_path / "out").summary["pairs"]["skipped"] > 0
    before = len(fits(job))
    cvdist.run(job, out=tmp_path / "out")
    assert len(fits(job)) == before


@pytest.mark.slow
def test_a_crashing_refit_is_a_clear_error_and_keeps_the_scores(tmp_path):
    job, out = write_job(tmp_path, candidates=2, params='how = "segfault", from_rows = 80'), tmp_path / "out"
    said = command("run", job, "--out", out, status=1).stderr
    assert "refit" in said and "SIGSEGV" in said and not (out / "result.json").exists()
    before = len(fits(job))
    command("run", job, "--out", out, status=1)
    assert len(fits(job)) - before <= 3


@pytest.mark.parametrize("room", [3000, 6000, 40_000])
@pytest.mark.slow
def test_a_full_disk_loses_nothing_and_leaves_no_half_file(room, tmp_path, undisturbed):
    job, out = write_job(tmp_path), tmp_path / "out"
    job.write_text(job.read_text().replace("log = ", "log = '' } # "))

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = command("run", job, "--out", out, preexec_fn=little_room, status=0 if room > 20_000 else 1)
    assert "could not write" in done.stderr.lower()
    assert (out / "result.json").exists() == (room > 20_000) and not (out / "report.html").exists()
    assert not list(out.glob(".*"))
    command("run", job, "--out", out)
    assert outcome(out) == undisturbed and summary(out)["pairs"]["resumed"] > 0


def test_other_peoples_files_are_left_alone(tmp_path):
    job = write_job(tmp_path, candidates=1)
    (tmp_path / "report.html").write_text("mine")
    assert "did not write" in command("run", job, "--out", tmp_path, status=2).stderr
    (tmp_path / "report.html").rename(tmp_path / "notes.html")
    cvdist.run(job, out=tmp_path, workers=1)
    assert (tmp_path / "notes.html").read_text() == "mine"


@pytest.mark.slow
def test_a_short_bout_of_chaos():
    script = Path(__file__).parents[2] / "scripts" / "chaos.py"
    done = subprocess.run([sys.executable, script, "--runs", "2"], capture_output=True, text=True)
    assert done.returncode == 0 and "2 of 2" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
def test_limits_from_the_job_file_with_a_model_beside_it(tmp_path, undisturbed):
    limits = '[run]\nfit_timeout = "5m"\n[cluster]\nmemory = "100MB"'  # below an idle worker's size
    command("run", write_job(tmp_path, extra=limits), "--out", tmp_path / "out")
    assert outcome(tmp_path / "out") == undisturbed
    (tmp_path / "out" / "model.joblib").write_bytes(b"\x80\x05")
    command("run", tmp_path / "job.toml", "--out", tmp_path / "out")
    assert cvdist.load(tmp_path / "out").model[-1].shrink == summary(tmp_path / "out")["best"]["params"]["shrink"]


@pytest.mark.slow
def test_failed_pairs_run_again_only_when_asked(tmp_path):
    job, out = write_job(tmp_path, 2, 'how = "raise", bad = 0.1', '[run]\ntime_budget = "1h"'), tmp_path / "out"
    for flags, computed in (([], 10), ([], 0), (["--retry-failed"], 5)):
        command("run", job, "--out", out, *flags)
        assert summary(out)["pairs"]["computed"] == computed
