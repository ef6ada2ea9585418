import logging
import signal
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.commands import command, outcome, write_job

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell makes its background jobs ignore Ctrl-C, and the commands that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def shared_work_never_fails():
    """A shortcut that raises falls back to the plain fit, which would hide it from every test of the scores."""
    logger, handler, failures = logging.getLogger("cvdist"), logging.Handler(logging.WARNING), []
    handler.emit = lambda record: failures.append(record.getMessage())
    logger.addHandler(handler)
    yield failures
    logger.removeHandler(handler)
    assert not failures


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 4))
    return X, X @ [1, 2, 3, 0] + rng.normal(size=120)


@pytest.fixture
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The outcome of `write_job`'s default job, run on this machine with nothing going wrong."""
    folder = tmp_path_factory.mktemp("undisturbed")
    command("run", write_job(folder), "--out", folder / "out", "--workers", 1)
    return outcome(folder / "out")


def _their_cluster(**shape):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=60, **shape) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def two_workers():
    yield from _their_cluster(n_workers=2, threads_per_worker=1)


@pytest.fixture
def client(two_workers):
    """Someone else's cluster, active for one test."""
    two_workers.wait_for_workers(2)
    with two_workers.as_current():
        yield two_workers


@pytest.fixture
def make_client():
    started = []

    def make(**shape):
        started.append(_their_cluster(**shape))
        return next(started[-1])

    yield make
    for each in started:
        next(each, None)
