"""Workers on this machine's cores, listening on loopback only."""

import atexit
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from cvdist.cluster.own import OwnCluster, node_arguments
from cvdist.errors import RunError
from cvdist.usercode import file_of, is_user_file
from cvdist.worker.lifetime import ONE_THREAD, kill_group, python_running

MAX_FAILED_STARTS = 3


class LocalNode:
    """The process that forks the workers. Started first, it imports its libraries while the driver does."""

    def __init__(self, workers: int, memory: int | None, stdout: int | None = None) -> None:
        self.workers, self.memory, self.stdout = workers, memory, stdout
        self.scratch = Path(tempfile.mkdtemp(prefix="cvdist-"))
        self.start()

    def start(self) -> None:
        # Not multiprocessing: it would run the caller's script again unless that has a main guard.
        arguments = [*node_arguments("local", self.workers, self.memory), "--scratch", str(self.scratch)]
        self.process = subprocess.Popen(
            [*python_running("cvdist.cluster.node"), *arguments],
            stdin=subprocess.PIPE,
            stdout=self.stdout,
            bufsize=0,
            env={**os.environ, **ONE_THREAD},
            start_new_session=True,  # Ctrl-C is for the driver to handle
        )

    def invite(self, invitation: str) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(invitation.encode())

    def kill(self) -> None:
        assert self.process.stdin
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)  # so that it forks no more
            with suppress(psutil.Error):
                for worker in psutil.Process(self.process.pid).children():
                    kill_group(worker.pid)
            kill_group(self.process.pid)
        self.process.wait()
        self.process.stdin.close()

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.scratch, ignore_errors=True)


class LocalCluster(OwnCluster):
    def __init__(self, node: LocalNode, dashboard: bool = False) -> None:
        self.node, self.scratch = node, node.scratch
        self._failed_starts = 0
        super().__init__("127.0.0.1", dashboard, work=node.scratch)
        node.invite(self.invitation())

    def awaiting(self) -> str:
        return "local worker processes to start"

    def is_complete(self, workers: int) -> bool:
        return workers >= self.node.workers

    def saw(self, worker_names: list[str]) -> None:
        super().saw(worker_names)
        if worker_names:
            self._failed_starts = 0

    def maintain(self) -> None:
        if (status := self.node.process.poll()) is not None:
            self._failed_starts += status == 1  # an exception, as opposed to a kill
            if self._failed_starts > MAX_FAILED_STARTS:
                raise RunError("The local workers fail to start. Their error is printed above.")
            self.node.kill()
            self.node.start()
            self.node.invite(self.invitation())

    def abandon_running_fits(self) -> None:
        old = set(self.scheduler.workers)
        if old:
            self.node.process.send_signal(signal.SIGUSR2)
        deadline = time.monotonic() + 2
        while any(address in self.scheduler.workers for address in old) and time.monotonic() < deadline:
            time.sleep(0.005)

    def close(self, resumable: bool = False) -> None:
        self.node.kill()
        super().close()
        self.node.close()


class _Kept:
    """A cluster that outlives its search, so that the next one need not wait for workers."""

    def __init__(self, workers: int, memory: int | None) -> None:
        self.cluster = LocalCluster(LocalNode(workers, memory))
        self.users = 0
        self.modules: dict[str, tuple[str, int]] = {}

    def forget_edited_code(self) -> None:
        """Workers hold on to the modules that they imported, so they restart when one has changed."""
        now = {}
        for name, module in list(sys.modules.items()):
            if name != "__main__" and (path := file_of(module)) and is_user_file(path):
                with suppress(OSError):
                    now[name] = path, os.stat(path).st_mtime_ns
        if any(self.modules.get(name, state) != state for name, state in now.items()):
            self.cluster.abandon_running_fits()
        self.modules.update(now)


_kept: dict[tuple[int, int | None], _Kept] = {}
_lock = threading.Lock()


@contextmanager
def reused_local_cluster(workers: int, memory: int | None) -> Iterator[LocalCluster]:
    with _lock:
        for shape in [shape for shape, kept in _kept.items() if shape != (workers, memory) and not kept.users]:
            _kept.pop(shape).cluster.close()
        if (workers, memory) not in _kept:
            _kept[workers, memory] = _Kept(workers, memory)
            atexit.unregister(close_kept_clusters)
            atexit.register(close_kept_clusters)  # after Dask's own hooks, so that it runs before them
        kept = _kept[workers, memory]
        kept.forget_edited_code()
        kept.users += 1
    try:
        yield kept.cluster
    finally:
        kept.users -= 1


def close_kept_clusters() -> None:
    while _kept:
        _kept.popitem()[1].cluster.close()


os.register_at_fork(after_in_child=_kept.clear)  # the cluster belongs to the parent
