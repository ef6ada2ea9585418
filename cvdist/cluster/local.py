"""Workers on this machine's cores, listening on loopback only."""

import atexit
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cvdist.cluster.managed import ManagedCluster
from cvdist.errors import RunError
from cvdist.launcher import ChildProcess
from cvdist.signals import handling_signals

MAX_FAILED_STARTS = 3


class LocalLauncher:
    """Owns the local `WorkerLauncher` process and its scratch folder. It imports while the driver does."""

    def __init__(self, workers: int, memory: int | None, stdout: int | None = None) -> None:
        self.workers, self._memory, self._stdout = workers, memory, stdout
        self.scratch = Path(tempfile.mkdtemp(prefix="cvdist-"))
        self.start()

    def start(self) -> None:
        self.process = ChildProcess.start("cvdist.cluster.worker_launcher:serve_driver", self._stdout)
        self.process.send({"processes": self.workers, "memory": self._memory, "scratch": str(self.scratch)})

    def close(self) -> None:
        self.process.kill()
        shutil.rmtree(self.scratch, ignore_errors=True)


class ThisMachineCluster(ManagedCluster):
    """A scheduler in this process, with the workers of one `LocalLauncher`."""

    def __init__(self, launcher: LocalLauncher, dashboard: bool = False, ports: str | None = None) -> None:
        self.launcher, self.scratch = launcher, launcher.scratch
        self.searches = 0
        self._failed_starts = 0
        super().__init__("127.0.0.1", dashboard, ports, work=launcher.scratch)
        launcher.process.send(self.invitation())

    def awaiting(self) -> str:
        return "local worker processes to start"

    def is_complete(self, workers: int) -> bool:
        return workers >= self.launcher.workers

    def saw(self, worker_names: list[str]) -> None:
        super().saw(worker_names)
        if worker_names:
            self._failed_starts = 0

    def maintain(self) -> None:
        if (status := self.launcher.process.status()) is not None:
            self._failed_starts += status == 1  # an exception, as opposed to a kill
            if self._failed_starts > MAX_FAILED_STARTS:
                raise RunError("The local workers fail to start. Their error is printed above.")
            self.launcher.process.kill()
            self.launcher.start()
            self.launcher.process.send(self.invitation())

    def abandon_running_fits(self) -> None:
        old = set(self.scheduler.workers)
        self.launcher.process.kill_children()  # the launcher replaces them
        deadline = time.monotonic() + 2
        while any(address in self.scheduler.workers for address in old) and time.monotonic() < deadline:
            time.sleep(0.005)

    def close(self, resumable: bool = False) -> None:
        with handling_signals(defer=True):
            self.launcher.process.kill()
            super().close()
            self.launcher.close()


# Clusters outlive their search, so that the next need not wait for workers. A fork must leave its parent's alone.
_kept: dict[tuple[Any, ...], ThisMachineCluster] = {}
_lock = threading.Lock()


@contextmanager
def reused_local_cluster(workers: int, memory: int | None) -> Iterator[ThisMachineCluster]:
    wanted = os.getpid(), workers, memory
    with _lock:
        for shape in [shape for shape, kept in _kept.items() if shape != wanted and not kept.searches]:
            if shape[0] == os.getpid():
                _kept.pop(shape).close()
        if wanted not in _kept:
            _kept[wanted] = ThisMachineCluster(LocalLauncher(workers, memory))
            atexit.unregister(close_kept_clusters)
            atexit.register(close_kept_clusters)  # after Dask's own hooks, so that it runs before them
        cluster = _kept[wanted]
        cluster.searches += 1
    try:
        yield cluster
    finally:
        cluster.searches -= 1


def close_kept_clusters() -> None:
    for shape in [shape for shape in _kept if shape[0] == os.getpid()]:
        _kept.pop(shape).close()
