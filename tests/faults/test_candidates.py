"""Candidates that crash, hang or hog memory cost only their own pairs."""

import os
import signal
import threading
import time

import dask
import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import Pipeline

import cvdist
from tests.commands import wait_until
from tests.estimators import Model, Step, notes

GRID = {"model__shrink": [number / 10 for number in range(8)]}


def pipeline(**model):
    return Pipeline([("step", Step()), ("model", Model(**model))])


def assert_only_these_failed(result, data, failed, status, cause):
    pairs = result.pairs
    hit = pairs["candidate"].isin(failed)
    assert set(pairs["status"][hit]) == {status} and pairs["error"][hit].str.contains(cause).all()
    grid = [{name: [value] for name, value in params.items()} for params in result.candidates["params"]]
    calm = cvdist.tune(pipeline(), grid, *data, cv=2, n_jobs=1).pairs
    assert pairs["score"][~hit].tolist() == calm["score"][~hit].tolist()


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("segfault", "SIGSEGV"),
        pytest.param("fork and crash", "SIGSEGV", marks=pytest.mark.slow),
        ("exit", "status 3"),
        ("sys.exit", "sys.exit"),
        pytest.param("hog", "memory", marks=pytest.mark.slow),
    ],
)
def test_a_crash_fails_only_its_pairs(how, cause, data, tmp_path):
    with cvdist.options(memory_limit="700MB" if how == "hog" else None):
        result = cvdist.tune(pipeline(how=how, bad=0.3, log=tmp_path / "log"), GRID, *data, cv=2, n_jobs=2)
    assert_only_these_failed(result, data, [3], "crashed", cause)
    assert sum(line.startswith("0.3 ") for line in notes(tmp_path / "log")) <= 2 * 4


@pytest.mark.parametrize(("how", "cause"), [("segfault", "SIGSEGV"), ("sys.exit", "sys.exit")])
@pytest.mark.slow
def test_a_crash_in_a_shared_prefix_fails_those_who_share_it(how, cause, data):
    model = Pipeline([("step", Step(how=how, bad=2)), ("model", Model())])
    result = cvdist.tune(model, {"model__shrink": [0, 1], "step__factor": [1, 2]}, *data, cv=2, n_jobs=2)
    assert_only_these_failed(result, data, [1, 3], "crashed", cause)


@pytest.mark.slow
def test_a_hang_that_holds_the_gil_times_out_and_its_process_ends(data, tmp_path):
    with cvdist.options(fit_timeout=1):
        result = cvdist.tune(pipeline(how="hang in C", bad=0.3, log=tmp_path / "log"), GRID, *data, cv=2, n_jobs=2)
    assert_only_these_failed(result, data, [3], "timeout", "limit of 1 s")
    hung = {line.split()[1] for line in notes(tmp_path / "log") if line.startswith("0.3 ")}
    assert hung and not any(os.path.exists(f"/proc/{pid}") for pid in hung)


@pytest.mark.slow
def test_the_limit_is_for_each_pair_however_they_are_batched_or_shared(data):
    with cvdist.options(fit_timeout=1.5):
        batched = cvdist.tune(pipeline(seconds=0.15), {"model__shrink": np.arange(12.0)}, *data, cv=2, n_jobs=2)
        shared = cvdist.tune(RandomForestRegressor(), {"n_estimators": [2, 3, 40_000]}, *data, cv=2, n_jobs=2)
    assert set(batched.pairs["status"]) == {"ok"}
    assert shared.candidates["status"].tolist() == ["ok", "ok", "timeout"]


def test_the_drop_ins_give_crashed_pairs_the_error_score(data, quiet):
    search = cvdist.GridSearchCV(Model(how="exit", bad=1), {"shrink": [0, 1]}, cv=2, n_jobs=2, error_score=-7).fit(
        *data
    )
    assert search.cv_results_["mean_test_score"][1] == -7 and search.best_params_ == {"shrink": 0}
    with pytest.raises(cvdist.RunError, match="status 3"):
        search.set_params(error_score="raise").fit(*data)


@pytest.mark.slow
def test_killing_workers_again_and_again_blames_nobody(tmp_path):
    X = np.random.default_rng(0).normal(size=(20_000, 4))  # large enough to be sent apart from the tasks
    data, log, killed = (X, X[:, 0] + X[:, 1] ** 2), tmp_path / "log", set()

    def kill_them_all():
        for round_number in range(1, 4):
            wait_until(lambda enough=8 * round_number: len(notes(log)) >= enough)
            for pid in {int(line.split()[1]) for line in notes(log)} - killed:
                killed.add(pid)
                if os.path.exists(f"/proc/{pid}"):
                    os.kill(pid, signal.SIGKILL)

    killer = threading.Thread(target=kill_them_all)
    killer.start()
    result = cvdist.tune(pipeline(seconds=0.1, log=log), GRID, *data, n_jobs=2)
    killer.join()
    assert len(killed) >= 4
    assert result.pairs["score"].tolist() == cvdist.tune(pipeline(), GRID, *data, n_jobs=1).pairs["score"].tolist()


@pytest.mark.slow
def test_a_fit_may_hold_the_gil_for_longer_than_dask_would_allow(data, tmp_path):
    with (
        dask.config.set({"distributed.scheduler.worker-ttl": "1s"}),
        cvdist.options(memory_limit="5GB"),
    ):  # a new cluster
        found = cvdist.cross_val_score(Model(how="hold the GIL", log=tmp_path / "log"), *data, cv=2, n_jobs=2)
    assert np.isfinite(found).all() and len(notes(tmp_path / "log")) == 2


@pytest.mark.slow
def test_a_leak_restarts_our_worker_and_the_run_goes_on(data):
    with cvdist.options(memory_limit="700MB"):
        result = cvdist.tune(Model(how="leak"), {"shrink": [0, 1, 2, 3]}, *data, cv=3, n_jobs=2)
    assert set(result.pairs["status"]) == {"ok"}


@pytest.mark.parametrize("shared", [False, True])
def test_a_time_budget_finishes_what_it_began_and_chooses_among_that(shared, data):
    model, name = (pipeline(seconds=0.02), "model__shrink") if shared else (Model(seconds=0.02), "shrink")
    began = time.monotonic()
    with cvdist.options(time_budget=1):
        result = cvdist.tune(model, {name: np.arange(2000.0)[::-1]}, *data, n_jobs=1)
    assert set(result.pairs.groupby("candidate")["status"].agg(frozenset)) == {
        frozenset(["ok"]),
        frozenset(["skipped"]),
    }
    assert result.candidates.query("chosen")["status"].item() == "ok"
    assert any("time budget" in caveat for caveat in result.summary["caveats"])
    assert time.monotonic() - began < 60  # the whole grid would take 200 s
