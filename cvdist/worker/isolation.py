"""Running a batch in a child process, which a crash, a hang or a memory limit can end instead of the worker.

The child is started afresh rather than forked: a fork of a process that has used OpenMP can hang.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from typing import IO, Any

import psutil

from cvdist.pairs import Batch, Fault, Reply, Status
from cvdist.worker.bench import Bench, pack_result
from cvdist.worker.lifetime import ONE_THREAD, python_running

POLL_SECONDS = 0.05


class _Ended(Exception):
    def __init__(self, status: Status, cause: str, from_outside: bool = False) -> None:
        self.status, self.cause, self.from_outside = status, cause, from_outside


class _Child:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        self.crash_log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `stop`)
        descriptors = (theirs.fileno(), self.crash_log.fileno())
        self.process = subprocess.Popen(
            [*python_running("cvdist.worker.child"), *map(str, (os.getpid(), *descriptors))],
            pass_fds=descriptors,
            stdin=subprocess.DEVNULL,
            env={**os.environ, **ONE_THREAD},
        )
        theirs.close()
        self.parcels_sent = 0
        self.used = False
        self.stop = weakref.finalize(self, _stop, self.process, self.connection, self.crash_log)

    def start_batch(self, bench: Bench, batch: Batch) -> None:
        with suppress(OSError):  # `receive` says why it died
            if not self.parcels_sent:
                self.connection.send(sys.path)
                self.connection.send(bench.context)
            parcels = bench.portable_parcels(self.parcels_sent)
            self.parcels_sent += len(parcels)
            self.connection.send((parcels, batch))

    def receive(self, deadline: float | None, memory_limit: int | None, is_cancelled: Callable[[], bool]) -> Any:
        while not self.connection.poll(POLL_SECONDS):
            if self.process.poll() is not None:
                raise self._death()
            if is_cancelled():
                raise _Ended("skipped", "cancelled")
            if deadline is not None and time.monotonic() > deadline:
                raise _Ended("timeout", "")
            with suppress(psutil.Error):
                if memory_limit and psutil.Process(self.process.pid).memory_info().rss > memory_limit:
                    raise _Ended(
                        "crashed", f"the fit exceeded the worker's memory limit of {memory_limit / 1e9:.2g} GB"
                    )
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            raise self._death() from None

    def _death(self) -> _Ended:
        code = self.process.wait()
        if code >= 0:
            return _Ended("crashed", f"the fit exited its process with status {code}")
        cause = f"the fit's process was ended by {signal.Signals(-code).name} ({signal.strsignal(-code)})"
        if -code == signal.SIGKILL:
            cause += ", which usually means that the machine ran out of memory"
        self.crash_log.seek(0)
        frames = [line for line in self.crash_log.read().decode(errors="replace").splitlines() if "File" in line]
        from_outside = -code in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
        return _Ended("crashed", "\n".join([*reversed(frames[:4]), cause]), from_outside)


def _stop(process: subprocess.Popen[bytes], connection: Any, crash_log: IO[bytes]) -> None:
    with suppress(psutil.Error):
        for descendant in psutil.Process(process.pid).children(recursive=True) if process.poll() is None else ():
            descendant.kill()
    process.kill()
    process.wait()
    connection.close()
    crash_log.close()


def run_isolated(bench: Bench, batch: Batch, memory_limit: int | None, is_cancelled: Callable[[], bool]) -> list[bytes]:
    """The packed outcomes, and last the packed reply."""
    child = bench.children.pop(batch.slot, None)
    if child is None or child.process.poll() is not None:
        child = _Child()
    results: list[bytes] = []
    kind, deadline = "starting", None
    try:
        child.start_batch(bench, batch)
        while kind != "reply":
            kind, content = child.receive(deadline, memory_limit, is_cancelled)
            if kind in ("outcome", "reply"):
                results.append(content)
                child.used = True
            if kind in ("ready", "outcome") and batch.timeout and batch.items[0].want != "model":
                deadline = time.monotonic() + batch.timeout
    except _Ended as end:
        child.stop()
        in_shared_work = kind in ("ready", "outcome")
        if end.status == "timeout":
            fault = Fault("timeout", f"passed the limit of {batch.timeout:g} s", True, in_shared_work)
        else:  # an earlier fit may have leaked or corrupted memory, so only a fresh process is evidence
            fault = Fault(
                end.status, end.cause, kind != "starting" and not (child.used or end.from_outside), in_shared_work
            )
        return [*results, pack_result(Reply(fault=fault))]
    bench.children[batch.slot] = child
    return results
