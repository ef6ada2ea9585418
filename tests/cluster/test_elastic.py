"""Clusters that grow and shrink, and data that goes from worker to worker or never leaves them."""

import gc
import os
import subprocess
import sys
import threading
from operator import attrgetter, itemgetter

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed.comm import tcp
from lightgbm import LGBMRegressor
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import cvdist
from cvdist.cluster.base import Cluster
from cvdist.engine import dask_inputs, remote_table
from cvdist.engine.worker_wait import WorkerWait
from cvdist.job import on_workers
from cvdist.job.dataset import read_files
from cvdist.launcher import IDLE_PROCESS_BYTES
from cvdist.table.sources import unpacked_parquet_bytes
from cvdist.worker.payload import SharedFrames
from tests.catboost_cases import catboost_models
from tests.commands import outcome, wait_until
from tests.estimators import Model, notes
from tests.job.loans import LOGISTIC, loans
from tests.parity import assert_close, scores

IN_THIS_PROCESS = {
    "threads_per_worker": 1,
    "processes": False,
    "protocol": "tcp",
    "worker_dashboard_address": "127.0.0.1:0",
}


@pytest.mark.parametrize("minimum", [0, 1])
@pytest.mark.slow
def test_an_adaptive_cluster_sees_the_demand_grows_and_shrinks(minimum, make_client, data, tmp_path):
    client = make_client(n_workers=minimum, **IN_THIS_PROCESS)
    client.cluster.adapt(minimum=minimum, maximum=6, interval="100ms", target_duration="1s")
    scheduler, seen, done = client.cluster.scheduler, [], threading.Event()

    def watch():
        while not done.wait(0.05):
            steps = scheduler.task_prefixes.get("cvdist_search")
            seen.append((len(scheduler.workers), steps.states["memory"] if steps else 0))

    threading.Thread(target=watch, daemon=True).start()
    with client.as_current():
        search = cvdist.GridSearchCV(
            Model(seconds=0.4, log=tmp_path / "log"), {"shrink": np.arange(16.0)}, refit=False
        ).fit(*data)
    done.set()
    assert search.best_params_ == {"shrink": 0} and len(notes(tmp_path / "log")) == 80
    assert max(workers for workers, _ in seen) == 6 and any(10 < steps < 100 for _, steps in seen)
    wait_until(lambda: len(scheduler.workers) == minimum and not scheduler.tasks, 20)


def test_fewer_pairs_than_threads_are_spread_over_the_workers(make_client, data, capsys):
    client = make_client(n_workers=3, **IN_THIS_PROCESS | {"threads_per_worker": 4})
    with client.as_current(), cvdist.options(progress=True):
        assert cvdist.tune(Ridge(), {}, *data, cv=3).pairs["worker"].nunique() == 3
    assert "0 failed, 3 workers" in capsys.readouterr().err


@pytest.fixture
def traffic(monkeypatch):
    """The bytes that this process writes and reads. It only counts."""
    counts, to_frames, from_frames = {"sent": 0, "received": 0}, tcp.to_frames, tcp.from_frames

    async def sending(*arguments, **keywords):
        frames = await to_frames(*arguments, **keywords)
        counts["sent"] += sum(memoryview(frame).nbytes for frame in frames)
        return frames

    async def receiving(frames, *arguments, **keywords):
        counts["received"] += sum(memoryview(frame).nbytes for frame in frames)
        return await from_frames(frames, *arguments, **keywords)

    monkeypatch.setattr(tcp, "to_frames", sending)
    monkeypatch.setattr(tcp, "from_frames", receiving)
    return counts


@pytest.mark.slow
def test_dask_collections_give_the_scores_of_the_same_data_in_memory_and_stay_on_the_cluster(client, traffic):
    X = da.random.default_rng(0).normal(size=(3000, 600), chunks=(700, 250))
    y, grid = X[:, 0] + X[:, 1] ** 2, {"alpha": [1, 1e4]}
    search = cvdist.GridSearchCV(Ridge(), grid, cv=3).fit(X, y)
    tuned, predicted = cvdist.tune(Ridge(), grid, X, y, refit="all"), cvdist.cross_val_predict(Ridge(), X, y)
    assert traffic["received"] < X.nbytes / 2
    X, y = X.compute(), y.compute()
    expected = cvdist.GridSearchCV(Ridge(), grid, cv=3).fit(X, y)
    in_memory = cvdist.tune(Ridge(), grid, X, y, refit="all")
    assert_close(scores(search), scores(expected))
    assert_close([search.predict(X), predicted], [expected.predict(X), cvdist.cross_val_predict(Ridge(), X, y)])
    assert_close([*tuned.pairs["score"], tuned.test_score], [*in_memory.pairs["score"], in_memory.test_score])
    assert tuned.summary["data_fingerprint"] == in_memory.summary["data_fingerprint"]


@pytest.mark.slow
def test_rows_are_picked_on_a_new_worker_that_is_still_importing_pandas(make_client):
    def import_slowly():
        import time
        from importlib import import_module

        import_module("cvdist.worker.table_parts")
        sys.addaudithook(lambda event, names: event == "import" and names[0] == "pandas.core.api" and time.sleep(3))
        threading.Thread(target=import_module, args=["pandas"]).start()

    with (client := make_client(n_workers=1, threads_per_worker=1)).as_current():
        client.run(import_slowly)
        table = dask_inputs.left_on_cluster(da.eye(6, chunks=3), None, [], {})
        assert_close(dask_inputs.brought(table[[4] + [0] * 300]), np.eye(6)[[4] + [0] * 300])


def test_a_collection_on_a_cluster_without_workers_says_what_it_waits_for(make_client, capsys):
    X = da.ones((20, 2))
    with make_client(n_workers=0).as_current(), cvdist.options(worker_timeout=0.4):
        for given in (X, np.ones((20, 2))):
            with pytest.raises(cvdist.RunError, match=r"No worker came within 0\.4 s"):
                cvdist.cross_val_score(Ridge(), given, X[:, 0])
            assert "Waiting for a worker" in capsys.readouterr().err


@pytest.mark.slow
def test_the_wait_also_ends_if_the_last_worker_dies_while_a_collection_is_computed(make_client):
    client = make_client(n_workers=0)
    command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address, "--no-nanny"]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--no-dashboard"]) as worker:
        try:
            client.wait_for_workers(1, 60)
            X = da.ones((20, 2)).map_blocks(lambda _: os._exit(1), meta=np.ones((0, 0)))
            with client.as_current(), cvdist.options(worker_timeout=1), pytest.raises(cvdist.RunError, match="No work"):
                cvdist.cross_val_score(Ridge(), X, np.ones(20))
        finally:
            worker.kill()


def test_a_timeout_of_the_collections_own_is_passed_on(client):
    def fetch(block):
        raise TimeoutError("the database")

    with pytest.raises(TimeoutError, match="the database"):
        cvdist.cross_val_score(Ridge(), da.ones((20, 2)).map_blocks(fetch, meta=np.ones((0, 0))), np.ones(20))


@pytest.mark.slow
def test_collections_among_the_fit_parameters_and_what_is_left_on_the_workers(client):
    def found(table):
        X, y = table[["income", "row"]].fillna(0), table["row"] % 7
        search = cvdist.GridSearchCV(XGBRegressor(n_estimators=9, early_stopping_rounds=1), {}, cv=2, refit=False)
        tuned = cvdist.tune(Ridge(), {}, X, y, cv=2, fit_params={"sample_weight": 1 + table["row"]})
        return [search.fit(X, y, eval_set=[(X, y)], verbose=False).best_score_, tuned.best_score]

    gc.disable()
    try:
        assert_close(found(dd.from_pandas(loans(), npartitions=3)), found(loans()))
        wait_until(lambda: not any(str(key).startswith("gather") for key in list(client.cluster.scheduler.tasks)), 5)
    finally:
        gc.enable()


@pytest.mark.parametrize("read", [itemgetter("row"), attrgetter("index")])
def test_a_splitter_that_reads_a_table_on_the_cluster_is_told_what_to_do(read, client):
    class ByColumn(KFold):
        def split(self, X, y=None, groups=None):
            return super().split(read(X))

    table = dd.from_pandas(loans(), npartitions=2)
    with pytest.raises((cvdist.InputError, AttributeError), match=r"stays on the cluster.*as groups"):
        cvdist.cross_val_score(Ridge(), table[["row"]], table["row"], cv=ByColumn())


def test_a_dask_frame_with_groups_weights_and_preprocessing(client, tmp_path):
    table = dd.from_pandas(loans(), npartitions=4).astype({"kind": "category"})  # each partition finds its own

    def tuned(table, out):
        settings = {"groups": table["zip"], "sample_weight": 1 + table["row"] % 2, "preprocess": "auto", "keep": "row"}
        return cvdist.tune(
            LogisticRegression(), {}, table[["income", "kind", "row"]], table["status"], out=out, **settings
        )

    first, second = tuned(table, tmp_path / "a"), tuned(table.compute(), tmp_path / "b")
    pd.testing.assert_frame_equal(first.test_predictions, second.test_predictions)
    assert first.pairs["score"].equals(second.pairs["score"])


@pytest.mark.parametrize(
    "rest",
    [LOGISTIC, pytest.param('[split]\ntime = "applied"\n[select]\nrefit = "all"', marks=pytest.mark.slow)],
    ids=["one model", "defaults"],
)
def test_a_job_on_parquet_is_read_by_a_worker(rest, client, tmp_path, monkeypatch):
    loans().to_parquet(tmp_path / "loans.parquet")
    (tmp_path / "job.toml").write_text(f'[data]\npath = "loans.parquet"\ntarget = "status"\n{rest}')
    cvdist.run(tmp_path / "job.toml", tmp_path / "here")
    monkeypatch.setattr(on_workers, "LEAST_BYTES", 0)
    monkeypatch.setattr(remote_table, "PART_BYTES", 20_000)
    monkeypatch.setattr("cvdist.job.table.read_files", None)  # in this process only
    cvdist.run(tmp_path / "job.toml", tmp_path / "there")
    assert outcome(tmp_path / "there") == outcome(tmp_path / "here")
    assert cvdist.load(tmp_path / "there").summary["notes"] == cvdist.load(tmp_path / "here").summary["notes"]
    assert cvdist.run(tmp_path / "job.toml", tmp_path / "here").summary["pairs"]["computed"] == 0


@pytest.mark.slow
def test_a_parquet_table_that_no_worker_can_read_is_refused_or_read_by_the_driver(client, tmp_path, monkeypatch):
    def run(copies, chosen=""):
        monkeypatch.setattr(on_workers, "least_worker_memory", lambda _: IDLE_PROCESS_BYTES + copies * size)
        (tmp_path / "job.toml").write_text(f'[data]\npath = "loans.parquet"\ntarget = "status"\n{chosen}\n{LOGISTIC}')
        readers.clear()
        cvdist.run(tmp_path / "job.toml", tmp_path / str(copies))
        return "driver" if readers else "worker"

    loans().to_parquet(tmp_path / "loans.parquet")
    size, readers = unpacked_parquet_bytes(str(tmp_path / "loans.parquet")), []
    monkeypatch.setattr(on_workers, "LEAST_BYTES", 0)
    monkeypatch.setattr("cvdist.job.table.read_files", lambda *given: readers.append(1) or read_files(*given))
    with pytest.raises(cvdist.InputError, match=r"a worker needs about .* features or drop"):
        run(1.5)
    assert [run(1.5, 'features = ["income"]'), run(2.5), run(3.5)] == ["driver", "driver", "worker"]


@pytest.mark.slow
def test_a_parquet_job_runs_where_the_scheduler_has_no_cvdist(tmp_path, monkeypatch):
    loans().to_parquet(tmp_path / "loans.parquet")
    (tmp_path / "job.toml").write_text(f'[data]\npath = "loans.parquet"\ntarget = "status"\n{LOGISTIC}')
    monkeypatch.setattr(on_workers, "LEAST_BYTES", 0)
    file = tmp_path / "scheduler.json"
    shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    without = "import sys; sys.modules['cvdist'] = None; from dask.__main__ import main; main()"
    servers = [
        subprocess.Popen([sys.executable, "-c", without, "scheduler", "--port", "0", *shared]),
        subprocess.Popen([sys.executable, "-m", "dask", "worker", "--no-nanny", *shared]),
    ]
    try:
        wait_until(file.exists)
        cvdist.run(tmp_path / "job.toml", tmp_path / "there", scheduler=str(file))
    finally:
        for server in servers:
            server.kill()
            server.wait()
    cvdist.run(tmp_path / "job.toml", tmp_path / "here", workers=1)
    assert outcome(tmp_path / "there") == outcome(tmp_path / "here")


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ('target = "statis"', "no column 'statis'"),
        ("", "target: this key is required"),
        ('target = "Status"\n[split]\ntime = "row"\ngap = 3', "No worker came"),
    ],
)
def test_a_parquet_jobs_column_names_are_checked_before_a_worker_is_awaited(
    rest, said, make_client, tmp_path, monkeypatch
):
    loans().to_parquet(tmp_path / "loans.parquet")
    (tmp_path / "job.toml").write_text(f'[data]\npath = "loans.parquet"\n{rest}')
    monkeypatch.setattr(on_workers, "LEAST_BYTES", 0)
    with (
        make_client(n_workers=0).as_current(),
        cvdist.options(worker_timeout=0.1),
        pytest.raises((cvdist.InputError, cvdist.RunError), match=said),
    ):
        cvdist.run(tmp_path / "job.toml", tmp_path / "out")


def test_no_worker_keeps_a_copy_of_a_parquet_table_in_memory(client, monkeypatch):
    def frames_held(dask_worker):
        return [bool(each.on_disk) for each in dask_worker.data.values() if isinstance(each, SharedFrames)]

    monkeypatch.setattr(remote_table, "PART_BYTES", 4000)
    table = remote_table.RemoteTable.kept_on_disk(WorkerWait(Cluster(client), 60), client.submit(loans))
    pd.testing.assert_frame_equal(dask_inputs.brought(table[np.arange(499, 0, -3)]), loans().iloc[499:0:-3])
    on_disk = np.concatenate(list(client.run(frames_held).values()))
    assert len(on_disk) > 10 and all(on_disk)


def test_a_table_that_no_worker_can_hold_is_streamed_or_refused(client, monkeypatch, tmp_path):
    monkeypatch.setattr(dask_inputs, "COPIES_IN_A_FIT", 1e9)
    X = da.random.default_rng(0).normal(size=(900, 5), chunks=(300, 5))
    y, model = (X[:, 0] * 3).compute(), make_pipeline(StandardScaler(), SGDRegressor(random_state=0))
    with pytest.raises(cvdist.InputError, match=r"a worker needs about .* GB to fit Model"):
        cvdist.tune(Model(log=tmp_path / "log"), {}, X, y)
    assert not notes(tmp_path / "log")
    with (
        pytest.raises(cvdist.InputError, match="leave out sample_weight and fit_timeout"),
        cvdist.options(fit_timeout=1),
    ):
        cvdist.tune(model, {}, X, y, sample_weight=y**2)
    with pytest.raises(cvdist.InputError, match="give a target"):
        cvdist.cross_val_score(MiniBatchKMeans(2), X)
    with pytest.warns(UserWarning, match="one pass of partial_fit"):
        search = cvdist.GridSearchCV(model, {"sgdregressor__alpha": [1e-4, 10]}, cv=3).fit(X, y)
        tuned = cvdist.tune(model, {}, X, y)
    assert "Caution: A worker has too little memory" in str(tuned) and "could not" not in str(tuned.summary["notes"])
    scaler, learner, rows = StandardScaler(), SGDRegressor(random_state=0), X.compute()
    for part in (slice(300, 600), slice(600, 900)):
        scaler.partial_fit(rows[part])
    for part in (slice(300, 600), slice(600, 900)):
        learner.partial_fit(scaler.transform(rows[part]), y[part])
    assert scores(search)[0, 0] == pytest.approx(learner.score(scaler.transform(rows[:300]), y[:300]), abs=1e-12)
    assert search.score(rows, y) > 0.9 and tuned.test_score > 0.9


@pytest.mark.slow
def test_the_table_is_sent_again_when_all_its_holders_die(make_client, tmp_path):
    client, X = make_client(n_workers=2, threads_per_worker=1), np.random.default_rng(0).normal(size=(20_000, 4))
    pids = list(client.run(lambda: psutil.Process().pid).values())

    def kill_both():
        wait_until(lambda: len(notes(tmp_path / "log")) > 3)
        for pid in pids:
            psutil.Process(pid).kill()

    threading.Thread(target=kill_both, daemon=True).start()
    with client.as_current():
        search = cvdist.GridSearchCV(Model(seconds=0.2, log=tmp_path / "log"), {"shrink": [0, 1, 2]}).fit(X, X[:, 0])
    assert not np.isnan(scores(search)).any() and not set(pids) & set(client.run(lambda: psutil.Process().pid).values())


def test_workers_of_one_machine_map_one_file(client):
    def file_of_the_table(model, X, y):
        with open("/proc/self/maps") as maps:
            paths = [line.split()[5] for line in maps if "/cvdist-" in line and "(deleted)" not in line]
        # By its size, since these workers may still hold the table of an earlier test.
        [inode] = {status.st_ino for status in map(os.stat, paths) if size <= status.st_size < 1.1 * size}
        return inode

    X = np.random.default_rng(0).normal(size=(20_000, 40))
    size = X.nbytes
    found = cvdist.cross_validate(Model(seconds=0.3), X, X[:, 0], cv=6, scoring=file_of_the_table)
    assert len(set(found["test_score"])) == 1 and found["test_score"][0] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [XGBRegressor(), LGBMRegressor(verbose=-1), *catboost_models("Regressor", iterations=60, thread_count=None)],
)
def test_boosters_keep_to_one_thread_on_other_peoples_workers(model, make_client):
    def busy_threads():
        return sum(thread.user_time > 0.15 for thread in psutil.Process().threads()[1:])

    client = make_client(n_workers=1, threads_per_worker=1, env={"OMP_NUM_THREADS": "4"})
    X = np.random.default_rng(0).normal(size=(20_000, 30))
    with client.as_current():
        cvdist.cross_val_score(Ridge(), X, X[:, 0], cv=2)
        [before] = client.run(busy_threads).values()
        cvdist.cross_val_score(model, X, X[:, 0], cv=2)
    assert max(client.run(busy_threads).values()) <= before + 1
