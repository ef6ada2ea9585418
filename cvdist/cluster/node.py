"""Keeps a machine's single-thread Dask workers alive. Every cluster that cvdist starts is made of these.

It imports the libraries once and forks the workers, so they start, and restart, in milliseconds.
It ends them when they pass their memory limit, rather than let them pause, and ends with its driver.
"""

import argparse
import asyncio
import gc
import json
import logging
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from itertools import count
from multiprocessing.connection import wait
from typing import Any
from urllib.parse import urlsplit

import psutil

from cvdist.cluster import credentials
from cvdist.cluster.own import MESSAGE_DELAY
from cvdist.worker.lifetime import ONE_THREAD, die_with, kill_group

FINISH, RESTART_WORKERS = signal.SIGUSR1, signal.SIGUSR2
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


def serve(parent: int, name: str, order: dict[str, Any]) -> None:
    """The life of one worker process."""
    import dask
    import numpy
    from distributed import Worker
    from distributed.utils import get_ip

    os.setpgid(0, 0)  # so that whatever its fits start can be ended with it
    die_with(parent)
    for number in (signal.SIGTERM, FINISH, RESTART_WORKERS):
        signal.signal(number, signal.SIG_DFL)
    numpy.random.seed()  # a fork would repeat its siblings' numbers
    dask.config.set(_DASK_SETTINGS)
    logging.getLogger("distributed").setLevel(order["log_level"])

    async def work() -> None:
        facing_the_driver = get_ip(urlsplit(order["address"]).hostname)  # the default is every interface
        worker = await Worker(
            order["address"],
            host=facing_the_driver,
            name=name,
            nthreads=1,
            security=credentials.security_from(order["credentials"]),
            memory_limit=order["memory"],
            local_directory=order["scratch"],
            death_timeout=60,
            dashboard=False,
            dashboard_address="127.0.0.1:0",
        )
        worker.http_server.stop()
        worker.batched_stream.interval = MESSAGE_DELAY
        while worker.status.name in ("running", "paused", "closing_gracefully"):
            await asyncio.sleep(0.5)
        os._exit(0)  # without waiting for a fit that nobody will collect

    with suppress(Exception):
        asyncio.run(work())
    os._exit(1)


class Node:
    def __init__(self, arguments: argparse.Namespace, order: dict[str, Any]) -> None:
        self.arguments, self.order = arguments, order
        self.context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.workers: list[Any] = []
        self.serial = count()
        self.reached = self.probed = time.monotonic()

    def run(self) -> int:
        signal.signal(RESTART_WORKERS, lambda *_: self.kill_workers())
        tether = [] if self.arguments.address else [sys.stdin]
        while True:
            if not tether and self.driver_is_gone():
                print(f"cvdist: no driver answers at {self.order['address']}", file=sys.stderr)
                return 1 if self.arguments.patient else 0
            for dead in [worker for worker in self.workers if not worker.is_alive()]:
                kill_group(dead.pid)  # a forked helper would keep its connections open
                self.workers.remove(dead)
            while len(self.workers) < self.arguments.processes:
                name = f"{self.arguments.name}:{socket.gethostname()}:{os.getpid()}:{next(self.serial)}"
                self.workers.append(self.context.Process(target=serve, args=(os.getpid(), name, self.order)))
                self.workers[-1].start()
            if wait(tether, timeout=0.1):  # type: ignore[arg-type]
                return 0  # the driver never writes again, so it has closed the pipe or died
            self.enforce_memory_limit()

    def driver_is_gone(self) -> bool:
        if (now := time.monotonic()) - self.probed < PROBE_SECONDS:
            return False
        address, self.probed = urlsplit(self.order["address"]), now
        try:
            socket.create_connection((address.hostname, address.port or 0), timeout=PROBE_SECONDS).close()
            self.reached = now
        except OSError as error:
            if isinstance(error, ConnectionRefusedError) and not self.arguments.patient:
                return True
        return now - self.reached > UNREACHABLE_SECONDS

    def enforce_memory_limit(self) -> None:
        for worker in self.workers:
            with suppress(psutil.Error):
                if psutil.Process(worker.pid).memory_info().rss > self.order["memory"]:
                    print("cvdist: restarting a worker that passed its memory limit", file=sys.stderr, flush=True)
                    worker.kill()

    def kill_workers(self) -> None:
        for worker in self.workers:
            kill_group(worker.pid)
            worker.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", help="the scheduler; without it, the driver sends it on standard input")
    parser.add_argument("--credentials", help="a file with the run's TLS credentials")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--memory", type=int, help="bytes for each worker")
    parser.add_argument("--name", default="local")
    parser.add_argument("--scratch", help="a folder to use, and to remove if the driver dies")
    parser.add_argument("--patient", action="store_true", help="wait for a driver that restarts")
    arguments = parser.parse_args()
    os.environ.update(ONE_THREAD)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    signal.signal(FINISH, lambda *_: sys.exit(0))
    signal.signal(RESTART_WORKERS, signal.SIG_IGN)
    gc.disable()
    for module in _PRELOADED:
        import_module(module)
    gc.freeze()  # keeps the workers' collectors off these pages, so they stay shared
    gc.enable()
    scratch = arguments.scratch or tempfile.mkdtemp(prefix="cvdist-")
    node, status = None, 0
    try:
        if arguments.address:
            order = {"address": arguments.address, "credentials": credentials.load(arguments.credentials)}
        else:
            order = json.loads(sys.stdin.readline() or "{}")
        if order:
            from distributed.system import MEMORY_LIMIT

            level = logging.WARNING if arguments.address else logging.CRITICAL + 1
            least = psutil.Process().memory_info().rss + IDLE_HEADROOM_BYTES  # less would end idle workers
            order.update(
                scratch=scratch, memory=max(least, arguments.memory or int(MEMORY_LIMIT * 0.9)), log_level=level
            )
            node = Node(arguments, order)
            status = node.run()
    except SystemExit as request:
        status = int(request.code or 0)
    finally:
        if node:
            node.kill_workers()
        if not (status and arguments.scratch):  # a living driver still needs what it put there
            shutil.rmtree(scratch, ignore_errors=True)
    os._exit(status)


if __name__ == "__main__":
    main()
