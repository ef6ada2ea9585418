"""Clusters that someone else runs."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, get_task_stream
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_info

import cvdist
from cvdist.cluster import credentials
from cvdist.engine import dask_pool
from cvdist.engine.pinned_tasks import PinnedTasks
from tests.commands import command, fits, outcome, start, wait_until, write_job
from tests.estimators import Model, Step, notes
from tests.parity import assert_parity


def keys_on(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def pair_tasks(client, search):
    with get_task_stream(client) as stream:
        search()
    return sum(str(task["key"]).startswith("cvdist_pairs") for task in stream.data)


def test_without_sharing_a_pair_is_one_task_and_with_it_short_pairs_travel_together(client, data):
    search = cvdist.GridSearchCV(make_pipeline(Step(), Model()), {"model__shrink": np.arange(40.0)})
    with cvdist.options(share=False):
        assert pair_tasks(client, lambda: search.fit(*data)) == 200
    assert pair_tasks(client, lambda: search.fit(*data)) < 70


def test_tasks_in_flight_are_bounded(client, data):
    most, done = [], threading.Event()

    def watch():
        while not done.is_set():
            most.append(
                sum(str(key).startswith("cvdist_pairs") for keys in client.processing().values() for key in keys)
            )

    watcher = threading.Thread(target=watch)
    watcher.start()
    with cvdist.options(share=False):
        cvdist.GridSearchCV(Model(seconds=0.01), {"shrink": np.arange(30.0)}).fit(*data)
    done.set()
    watcher.join()
    assert 1 <= max(most) <= 4


def test_data_travels_once_for_each_worker_however_many_pairs(client, monkeypatch):
    from distributed.comm import tcp

    X, sent, to_frames = np.random.default_rng(0).normal(size=(2000, 500)), [], tcp.to_frames

    async def counting(*arguments, **keywords):
        frames = await to_frames(*arguments, **keywords)
        sent[-1] += sum(memoryview(frame).nbytes for frame in frames)
        return frames

    monkeypatch.setattr(tcp, "to_frames", counting)  # only counts; the client and scheduler live in this process
    for candidates in (2, 400):
        sent.append(0)
        model = make_pipeline(SelectKBest(f_regression, k=2), Ridge())
        cvdist.GridSearchCV(model, {"ridge__alpha": np.arange(1.0, 1 + candidates)}, refit=False).fit(X, X[:, 0])
    assert X.nbytes < sent[0] < 2.2 * X.nbytes and sent[1] < 2.4 * X.nbytes


def test_thirty_searches_leave_nothing_behind(client):
    X = np.random.default_rng(0).normal(size=(8000, 4))

    def files(dask_worker):
        return {str(path) for path in Path(dask_worker.local_directory).rglob("*") if path.is_file()}

    for number in range(30):
        found = cvdist.GridSearchCV(Ridge(), {"alpha": [number + 1, 1e9]}, cv=2).fit(X, X[:, 0])
        assert found.best_params_ == {"alpha": number + 1}
    wait_until(
        lambda: not keys_on(client) and not any(client.run(lambda dask_worker: len(dask_worker.data)).values()), 10
    )
    wait_until(lambda: not any(client.run(files).values()), 10)
    assert client.status == "running"


def test_letting_go_of_a_chain_whose_middle_was_released_keeps_the_connection(client):
    tasks, worker, stream = PinnedTasks(client), min(client.nthreads()), client.scheduler_comm
    middle = tasks.submit(worker, abs, tasks.submit(worker, int))
    tasks.submit(worker, abs, middle).result()
    tasks.release(middle)
    wait_until(lambda: not client.cluster.scheduler.tasks[middle.key].who_wants, 10)
    tasks.release_all()
    wait_until(lambda: not keys_on(client), 10)
    assert client.submit(abs, -1).result() == 1 and client.scheduler_comm is stream


def test_a_time_limit_ends_a_child_and_never_their_worker(client, data):
    def children():
        import psutil

        return len(psutil.Process().children())

    pids = client.run(os.getpid)
    with cvdist.options(fit_timeout=1):
        result = cvdist.tune(Model(how="hang in C", bad=1), {"shrink": [0, 1]}, *data, cv=2)
    assert result.candidates["status"].tolist() == ["ok", "timeout"] and client.run(os.getpid) == pids
    wait_until(lambda: not any(client.run(children).values()), 10)


def test_a_crash_on_their_cluster_fails_only_its_pairs(client):
    X = np.random.default_rng(0).normal(size=(8000, 4))
    result = cvdist.tune(Model(how="segfault", bad=1), {"shrink": [0, 1, 2]}, X, X[:, 0], cv=2)
    assert result.candidates["status"].tolist() == ["ok", "crashed", "ok"]


def test_another_version_is_named_before_any_fit(client, data, tmp_path):
    import sklearn

    def set_version(version):
        import sklearn

        sklearn.__version__ = version

    client.run(set_version, "0.24.1")
    try:
        with pytest.raises(
            cvdist.InputError, match=f"scikit-learn 0.24.1; the driver has scikit-learn {sklearn.__version__}"
        ):
            cvdist.cross_val_score(Model(log=tmp_path / "log"), *data)
    finally:
        client.run(set_version, sklearn.__version__)
    assert not notes(tmp_path / "log")


def test_a_missing_package_is_named(client, data):
    from xgboost import XGBRegressor

    client.run(lambda: sys.modules.__setitem__("xgboost", None))
    try:
        with pytest.raises(cvdist.InputError, match="lacks xgboost"):
            cvdist.cross_val_score(XGBRegressor(), *data)
    finally:
        client.run(lambda: sys.modules.__delitem__("xgboost"))


def test_threaded_workers_give_right_scores_with_one_thread_each(make_client, quiet):
    X = np.random.default_rng(0).normal(size=(600, 40))
    y = X[:, 0] + X[:, 1] ** 2 > 1

    def threads(model, X, y):
        return max(pool["num_threads"] for pool in threadpool_info())

    with make_client(n_workers=1, threads_per_worker=4, processes=False, protocol="tcp").as_current():
        model = make_pipeline(Step(), LinearSVC(dual=True, max_iter=60, random_state=0))
        assert_parity(model, {"linearsvc__C": [1, 3, 9, 27]}, X, y, scoring="roc_auc")
        assert set(cvdist.cross_val_score(Ridge(), X, y, scoring=threads)) == {1}


def test_no_worker_gives_a_waiting_message_then_an_error(make_client, data, capsys):
    with (
        make_client(n_workers=0).as_current(),
        cvdist.options(worker_timeout=1.5),
        pytest.raises(cvdist.RunError, match="No worker"),
    ):
        cvdist.cross_val_score(Model(), *data)
    assert "Waiting for a worker" in capsys.readouterr().err


@pytest.mark.slow
def test_a_leak_that_pauses_their_only_worker_fails_with_the_cause(make_client, data, monkeypatch):
    monkeypatch.setattr(dask_pool, "ALL_PAUSED_SECONDS", 2)
    monkeypatch.setattr(dask_pool, "STUCK_SECONDS", 1)
    client = make_client(n_workers=1, threads_per_worker=1, memory_limit="2GB")
    with client.as_current(), pytest.raises(cvdist.RunError, match="paused because its memory"):
        cvdist.GridSearchCV(Model(how="leak"), {"shrink": np.arange(6.0)}).fit(*data)


@pytest.mark.slow
def test_the_command_on_a_tls_scheduler_file_with_a_late_worker(tmp_path, undisturbed):
    job, elsewhere = write_job(tmp_path / "job", params="seconds = 0.2"), tmp_path / "elsewhere"
    elsewhere.mkdir()
    for name, text in credentials.create().items():
        (tmp_path / name).write_text(text)
    cert, key, file = (str(tmp_path / name) for name in ("cert", "key", "scheduler.json"))
    shared = [
        "--tls-ca-file",
        cert,
        "--tls-cert",
        cert,
        "--tls-key",
        key,
        "--scheduler-file",
        file,
        "--protocol",
        "tls",
    ]
    shared += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]

    def dask(*words):
        return subprocess.Popen(
            [sys.executable, "-m", "dask", *words, *shared], cwd=elsewhere, stderr=subprocess.DEVNULL
        )

    servers = [dask("scheduler", "--port", "0"), dask("worker", "--nthreads", "1", "--no-nanny")]
    try:
        wait_until(Path(file).exists)
        run = start(
            "run",
            job,
            "--out",
            tmp_path / "out",
            "--scheduler",
            file,
            "--tls-ca",
            cert,
            "--tls-cert",
            cert,
            "--tls-key",
            key,
        )
        wait_until(lambda: fits(job))
        servers.append(dask("worker", "--nthreads", "2", "--no-nanny"))
        assert run.wait() == 0, run.communicate()
        assert outcome(tmp_path / "out") == undisturbed and len({line.split()[1] for line in fits(job)}) == 2
        security = credentials.security_from({"cert": cert, "key": key})
        with Client(scheduler_file=file, security=security, set_as_default=False) as client:
            assert len(client.nthreads()) == 2
            wait_until(
                lambda: not keys_on(client) and not any(client.run(lambda: "beside" in sys.modules).values()), 10
            )
    finally:
        for server in servers:
            server.kill()
            server.wait()


def test_a_scheduler_that_is_not_there_is_a_clear_error(tmp_path):
    job = write_job(tmp_path, extra="[cluster]\nworker_timeout = 1")
    assert "does not exist" in command("run", job, "--out", tmp_path / "out", "--scheduler", "no.json", status=2).stderr


@pytest.mark.slow
def test_two_jobs_with_modules_of_the_same_names_each_run_their_own(make_client, tmp_path, undisturbed):
    address, runs = make_client(n_workers=1, threads_per_worker=2).scheduler.address, {}
    for name, sign in (("first", 1), ("second", -1)):
        job = write_job(tmp_path / name, params="seconds = 0.25")
        source = job.with_name("beside.py")
        source.write_text(source.read_text().replace("@ self.coef_", "@ self.coef_ * __import__('helper').SIGN"))
        job.with_name("helper.py").write_text(f"SIGN = {sign}")
        runs[name] = start("run", job, "--out", tmp_path / name / "out", "--scheduler", address)
        wait_until(lambda job=job: fits(job))
    assert [run.wait() for run in runs.values()] == [0, 0]
    assert outcome(tmp_path / "first" / "out") == undisturbed
    assert cvdist.load(tmp_path / "second" / "out").candidates["max"].max() < -3
