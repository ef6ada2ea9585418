"""Keeps a machine's single-thread Dask workers alive. Every cluster that cvdist starts is made of these.

Where it can, it imports the libraries once and forks the workers, so that they start, and restart, in milliseconds.
It ends them when they pass their memory limit, rather than let them pause, and it ends with its driver.
"""

import argparse
import asyncio
import gc
import json
import logging
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import count
from typing import Any, NoReturn
from urllib.parse import urlsplit

import psutil

from cvdist import launcher
from cvdist.cluster import credentials
from cvdist.compat.dask import send_without_delay

RUN_IS_OVER = "run-is-over"  # a file in the scratch folder, by which a worker tells its launcher to end
PROBE_SECONDS = 2
IDLE_HEADROOM_BYTES = 50_000_000
UNREACHABLE_SECONDS = 300
_PRELOADED = ("cvdist.worker.tasks", "pandas", "sklearn.compose", "sklearn.ensemble", "sklearn.impute")
_DASK_SETTINGS = {
    "distributed.worker.http.routes": [],
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.comm.compression": False,
}


@dataclass
class WorkerSettings:
    """What a machine's workers are to be, and how they reach the scheduler."""

    processes: int
    memory: int | None
    scratch: str
    name: str = "local"
    address: str = ""
    credentials: Any = None
    ports: str | None = None
    log_level: int = logging.CRITICAL + 1


def work(parent: int, settings: WorkerSettings | None = None, name: str = "") -> NoReturn:
    """The life of one worker process."""
    launcher.end_with(parent)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if settings is None:
        settings, name = launcher.receive()
        _preload()
    import dask
    import numpy

    numpy.random.seed()  # a fork would repeat its siblings' numbers
    dask.config.set(_DASK_SETTINGS)
    logging.getLogger("distributed").setLevel(settings.log_level)
    try:
        asyncio.run(_serve_scheduler(settings, name))
    except Exception as error:
        logging.getLogger("distributed").warning("A worker could not serve %s: %r", settings.address, error)
    os._exit(1)


async def _serve_scheduler(settings: WorkerSettings, name: str) -> NoReturn:
    from distributed import Worker
    from distributed.utils import get_ip

    # Dask passes the key to OpenSSL in a temporary file, which would stay behind if the worker were ended just then.
    usual_folder, tempfile.tempdir = tempfile.tempdir, settings.scratch
    worker = await Worker(
        settings.address,
        host=get_ip(urlsplit(settings.address).hostname),  # facing the driver; the default is every interface
        port=settings.ports and settings.ports.replace("-", ":"),
        name=name,
        nthreads=1,
        security=credentials.security_from(settings.credentials),
        memory_limit=settings.memory,
        local_directory=settings.scratch,
        death_timeout=60,
        dashboard=False,
        dashboard_address="127.0.0.1:0",
    )
    tempfile.tempdir = usual_folder
    worker.http_server.stop()
    send_without_delay(worker.batched_stream)
    while worker.status.name in ("running", "paused", "closing_gracefully"):
        await asyncio.sleep(0.5)
    os._exit(0)  # without waiting for a fit that nobody will collect


class WorkerLauncher:
    """Owns one machine's worker processes."""

    def __init__(self, settings: WorkerSettings) -> None:
        from distributed.system import MEMORY_LIMIT

        least = psutil.Process().memory_info().rss + IDLE_HEADROOM_BYTES  # less would end idle workers
        self.settings, self._serial = settings, count()
        self._memory = settings.memory = max(least, settings.memory or int(MEMORY_LIMIT * 0.9))
        self._workers: list[launcher.ChildProcess] = []

    def run(self, is_over: Callable[[], bool]) -> None:
        try:
            while not is_over():
                for worker in list(self._workers):
                    if too_large := worker.memory() > self._memory:
                        print("cvdist: restarting a worker that passed its memory limit", file=sys.stderr, flush=True)
                    if too_large or worker.status() is not None:
                        worker.kill()
                        self._workers.remove(worker)
                while len(self._workers) < self.settings.processes:
                    self._workers.append(self._start_worker())
                time.sleep(0.1)
        finally:
            for worker in self._workers:
                worker.kill()

    def _start_worker(self) -> launcher.ChildProcess:
        name = f"{self.settings.name}:{socket.gethostname()}:{os.getpid()}:{next(self._serial)}"
        if launcher.CAN_FORK:
            return launcher.ChildProcess.fork(partial(work, os.getpid(), self.settings, name))
        worker = launcher.ChildProcess.start("cvdist.cluster.worker_launcher:work")
        worker.send((self.settings, name))
        return worker


def _preload() -> None:
    gc.disable()
    for module in _PRELOADED:
        import_module(module)
    gc.freeze()  # keeps forked workers' collectors off these pages, so that they stay shared
    gc.enable()


def serve_driver(driver: int) -> NoReturn:
    """On the driver's own machine, as its child."""
    launcher.end_children_with_this_process()
    has_ended, settings = launcher.watch(driver), WorkerSettings(**launcher.receive())
    _preload()
    if invitation := launcher.receive():
        vars(settings).update(invitation)
        WorkerLauncher(settings).run(has_ended)
    shutil.rmtree(settings.scratch, ignore_errors=True)
    os._exit(0)


class _Scheduler:
    """Probes a scheduler on another machine, to learn when its driver has gone."""

    def __init__(self, address: str, patient: bool) -> None:
        self._address, self._patient = urlsplit(address), patient
        self._reached = self._probed = time.monotonic()
        self.is_gone = False

    def probe(self) -> bool:
        if (now := time.monotonic()) - self._probed >= PROBE_SECONDS:
            self._probed, refused = now, False
            try:
                socket.create_connection((self._address.hostname, self._address.port or 0), PROBE_SECONDS).close()
                self._reached = now
            except OSError as error:
                refused = isinstance(error, ConnectionRefusedError) and not self._patient
            self.is_gone = refused or now - self._reached > UNREACHABLE_SECONDS
        return self.is_gone


def main() -> NoReturn:
    """On another machine, started by a batch system, Kubernetes or SSH."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", help="the scheduler; without it, the driver sends it on standard input")
    parser.add_argument("--credentials", help="a file with the run's TLS credentials")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--memory", type=int, help="bytes for each worker")
    parser.add_argument("--ports", help="the only ports to listen on, such as 9000-9100")
    parser.add_argument("--name", default="local")
    parser.add_argument("--patient", action="store_true", help="wait for a driver that restarts")
    given = parser.parse_args()
    login_has_ended = launcher.watch(os.getppid())
    os.environ.update(launcher.ONE_THREAD)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    _preload()
    if given.address:
        invitation = {
            "address": given.address,
            "credentials": credentials.load(given.credentials),
            "ports": given.ports,
        }
    else:
        invitation = json.loads(sys.stdin.readline())
    scheduler = _Scheduler(invitation["address"], given.patient)
    with tempfile.TemporaryDirectory(prefix="cvdist-", ignore_cleanup_errors=True) as scratch:

        def is_over() -> bool:
            told = os.path.exists(os.path.join(scratch, RUN_IS_OVER))
            return told or (not given.address and login_has_ended()) or scheduler.probe()

        level = logging.WARNING if given.address else logging.CRITICAL + 1
        WorkerLauncher(
            WorkerSettings(given.processes, given.memory, scratch, given.name, **invitation, log_level=level)
        ).run(is_over)
    if scheduler.is_gone:
        with suppress(OSError):  # nobody may be listening any more
            print(f"cvdist: no driver answers at {invitation['address']}", file=sys.stderr, flush=True)
    os._exit(int(scheduler.is_gone and given.patient))


if __name__ == "__main__":
    main()
