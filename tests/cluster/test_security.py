"""Clusters that we start let no stranger in, and leave the caller's process as it was."""

import re
import subprocess
import sys
import urllib.request

import psutil
import pytest
from distributed import Client

from cvdist.cluster import credentials
from tests.commands import family_of, fits, start, wait_until, write_job


@pytest.fixture
def running(tmp_path, request):
    job = write_job(tmp_path, params="seconds = 100")
    process = start("run", job, "--out", tmp_path / "out", "--workers", 2, *getattr(request, "param", ()))
    wait_until(lambda: len(fits(job)) >= 2)
    yield process
    process.terminate()
    process.communicate()


def listeners(process):
    everyone = [psutil.Process(process.pid), *family_of(process.pid)]
    return [link.laddr for each in everyone for link in each.net_connections() if link.status == psutil.CONN_LISTEN]


def test_only_tls_on_loopback_and_only_with_this_runs_credentials(running):
    addresses = listeners(running)
    assert len(addresses) == 3 and {address.ip for address in addresses} == {"127.0.0.1"}  # a scheduler, two workers
    stranger = credentials.security_from(credentials.create())
    for _, port in addresses:
        with pytest.raises(OSError):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{port}/health", timeout=5
            )
        for protocol, security in (("tcp", None), ("tls", stranger)):
            with pytest.raises(OSError):
                Client(f"{protocol}://127.0.0.1:{port}", security=security, timeout=0.3, set_as_default=False)
    for each in family_of(running.pid):
        assert "PRIVATE KEY" not in str(each.cmdline()) + str(each.environ())


@pytest.mark.parametrize("running", [["--dashboard"]], indirect=True)
def test_the_dashboard_is_served_on_loopback_when_asked_for(running):
    link = wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+/status", running.stderr.readline()))[0]
    assert b"bokeh" in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link, timeout=20).read()
    assert {address.ip for address in listeners(running)} == {"127.0.0.1"}


def test_starting_workers_changes_nothing_of_the_callers_and_they_are_reused():
    program = """
import copy, os, dask, distributed, psutil, cvdist
from sklearn.linear_model import Ridge
environment, config = dict(os.environ), copy.deepcopy(dask.config.config)
from cvdist.engine import worker_wait
worker_wait.FIRST_MESSAGE_SECONDS = 300  # a busy machine is slow to start workers
X, y = [[1], [2], [3], [5]] * 3, [1, 2, 3, 4] * 3
pids = []
for _ in range(2):
    cvdist.cross_val_score(Ridge(), X, y, cv=6, n_jobs=2, scoring=lambda *_: os.getpid())
    pids.append({each.pid for each in psutil.Process().children(recursive=True)})
assert pids[0] == pids[1] and len(pids[0]) == 3, pids
assert dict(os.environ) == environment and dask.config.config == config
try:
    distributed.default_client()
except ValueError:
    print("no default client")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("no default client\n", "")
