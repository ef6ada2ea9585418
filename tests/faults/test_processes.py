"""Searches in unusual places, signals at awkward moments, and time budgets."""

import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import cvdist
from tests.commands import family_of, fits, living, start, wait_until, write_job
from tests.estimators import Model, Step

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and POSIX signals")

FORKS_AFTERWARDS = """
import multiprocessing, time, cvdist
from sklearn.linear_model import Ridge
cvdist.cross_val_score(Ridge(), [[1], [2], [3], [5]], [1, 2, 3, 4], cv=2, n_jobs=2)
other = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
other.start()
print(other.pid, flush=True)
time.sleep(60)
"""


def best_score(n_jobs=None):
    return (
        cvdist.GridSearchCV(Ridge(), {"alpha": [1, 9]}, n_jobs=n_jobs).fit(*load_diabetes(return_X_y=True)).best_score_
    )


def best_score_from_a_thread():
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(best_score).result()


@pytest.mark.parametrize("task", [best_score, best_score_from_a_thread])
def test_a_search_inside_the_only_task_that_a_cluster_can_run(task, make_client):
    from distributed import Client

    with Client(make_client(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp").cluster) as default:
        assert default.submit(task).result(timeout=60) == best_score()


@posix
def test_a_search_in_a_fork_of_a_process_that_has_workers_or_a_client(client, quiet):
    expected = best_score()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fork:
        assert [fork.submit(best_score, n_jobs).result(timeout=60) for n_jobs in (2, None)] == [expected] * 2


@posix
def test_workers_end_with_their_driver_even_while_its_fork_lives():
    driver = subprocess.Popen([sys.executable, "-c", FORKS_AFTERWARDS], stdout=subprocess.PIPE)
    other = psutil.Process(int(driver.stdout.readline()))
    ours = [each for each in family_of(driver.pid) if each != other]
    driver.kill()
    driver.wait()
    try:
        assert len(ours) == 3 and wait_until(lambda: not living(ours), 10)
    finally:
        other.kill()


@posix
def test_ctrl_c_again_and_again_leaves_nothing_behind(tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    job = write_job(tmp_path, params="seconds = 60")
    process = start("run", job, "--out", tmp_path / "out", "--workers", 2)
    wait_until(lambda: fits(job))
    family = family_of(process.pid)
    while process.poll() is None:
        process.send_signal(signal.SIGINT)
        time.sleep(0.002)
    assert wait_until(lambda: not living(family), 10) and not list(scratch.iterdir())


def test_ctrl_c_that_a_fit_swallows_still_stops_the_search_and_saves_no_half_trained_score(data, tmp_path):
    class Swallowing(Model):
        def fit(self, X, y):
            with suppress(KeyboardInterrupt):  # as MLPRegressor does
                signal.raise_signal(signal.SIGINT)
            return super().fit(X, y)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with cvdist.options(checkpoint=tmp_path), pytest.raises(KeyboardInterrupt):
            cvdist.cross_val_score(Swallowing(), *data)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert '"outcomes"' not in "".join(path.read_text() for path in tmp_path.glob("journal/*.jsonl"))


class ByRows(Model):
    slept = []

    def fit(self, X, y):
        self.slept.append(len(X) / 8000)
        time.sleep(len(X) / 8000)
        return super().fit(X, y)


@pytest.mark.parametrize(
    "keywords", [{"time": np.arange(1000)}, {"race": True}, {"method": "halving"}], ids=["time", "race", "halving"]
)
def test_a_time_budget_is_kept_by_every_kind_of_search(keywords):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    ByRows.slept.clear()
    grid = {"byrows__shrink": np.arange(200) * 1e-9}  # so alike that racing drops none
    with cvdist.options(time_budget=3):
        result = cvdist.tune(make_pipeline(Step(), ByRows()), grid, X, X[:, 0] ** 2, n_jobs=1, **keywords)
    assert sum(ByRows.slept) < 1.2 * 3  # a busy machine can only lower this
    assert result.summary["pairs"]["skipped"] > 500 and any("time budget" in each for each in result.summary["caveats"])
