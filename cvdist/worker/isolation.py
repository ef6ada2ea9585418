"""Running a batch in a child process, which a crash, a hang or a memory limit can end instead of the worker.

The child is started afresh rather than forked, because a fork of a process that has used OpenMP can hang.
It reports each step, so that its parent knows where it died.
"""

import faulthandler
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from cvdist import launcher
from cvdist.pairs import UNSCORED, Batch, Fault, Reply, Status
from cvdist.worker.payload import pack_result
from cvdist.worker.state import WorkerState

POLL_SECONDS = 0.02
LEAST_CHILD_BYTES = 300_000_000  # a little more than the libraries take


class _Ended(Exception):
    def __init__(self, status: Status, cause: str, from_outside: bool = False) -> None:
        self.status, self.cause, self.from_outside = status, cause, from_outside


class _Child:
    """Owns the process that runs one slot's isolated batches, and the messages from it."""

    def __init__(self, state: WorkerState, folder: str) -> None:
        self.process = launcher.ChildProcess.start(f"{__name__}:serve", stdout=subprocess.PIPE)
        handle, path = tempfile.mkstemp(prefix="cvdist-", dir=folder)
        os.close(handle)
        self.crash_log, self.payloads_sent, self.used = Path(path), 0, False
        self.stop = weakref.finalize(self, _stop, self.process, self.crash_log)
        self.messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(self.process.output, self.messages), daemon=True).start()
        self.process.send((sys.path, path, state.context))

    def receive(self, deadline: float | None, memory_limit: int | None, is_cancelled: Callable[[], bool]) -> Any:
        while True:
            status = self.process.status()  # first, so that its last messages are still read
            with suppress(queue.Empty):
                return self.messages.get(timeout=POLL_SECONDS)
            if status is not None:
                cause, from_outside = launcher.describe_exit(status)
                frames = [line for line in self.crash_log.read_text(errors="replace").splitlines() if "File" in line]
                raise _Ended("crashed", "\n".join([*reversed(frames[:4]), f"the fit's process {cause}"]), from_outside)
            if is_cancelled():
                raise _Ended("skipped", "cancelled")
            if deadline is not None and time.monotonic() > deadline:
                raise _Ended("timeout", "")
            if memory_limit and self.process.memory() > memory_limit:
                raise _Ended(
                    "crashed", f"the fit exceeded the {memory_limit / 1e9:.2g} GB that the memory limit leaves it"
                )


def _listen(pipe: Any, messages: queue.SimpleQueue[Any]) -> None:
    with pipe, suppress(EOFError, pickle.UnpicklingError):  # `receive` says why it ended
        while True:
            messages.put(pickle.load(pipe))


def _stop(process: launcher.ChildProcess, crash_log: Path) -> None:
    process.kill()
    with suppress(OSError):
        crash_log.unlink()


def run_isolated(
    state: WorkerState, batch: Batch, folder: str, memory_limit: int | None, is_cancelled: Callable[[], bool]
) -> list[bytes]:
    """The packed outcomes, and last the packed reply."""
    if memory_limit:  # it is for the worker and its child together, but what other fits leaked is not this one's fault
        held = sum(len(frame) for each in state.payloads if not isinstance(each, tuple) for frame in each)
        own = min(psutil.Process().memory_info().rss, launcher.IDLE_PROCESS_BYTES + held)
        memory_limit = max(LEAST_CHILD_BYTES, memory_limit - own)
    child = state.children.pop(batch.slot, None)
    if child is None or child.process.status() is not None:
        child = _Child(state, folder)
    payloads = state.portable_payloads(child.payloads_sent)
    child.payloads_sent += len(payloads)
    child.process.send((payloads, batch))
    results: list[bytes] = []
    kind, deadline = "starting", None
    try:
        while kind != "reply":
            kind, content = child.receive(deadline, memory_limit, is_cancelled)
            if kind in ("outcome", "reply"):
                results.append(content)
                child.used = True
            if kind in ("ready", "outcome") and batch.timeout and batch.items[0].want not in UNSCORED:
                deadline = time.monotonic() + batch.timeout
    except _Ended as end:
        child.stop()
        timed_out = end.status == "timeout"
        cause = f"passed the limit of {batch.timeout:g} s" if timed_out else end.cause
        # An earlier fit may have leaked or corrupted memory, so only a fresh process is evidence.
        certain = timed_out or (kind != "starting" and not (child.used or end.from_outside))
        return [*results, pack_result(Reply(fault=Fault(end.status, cause, certain, kind in ("ready", "outcome"))))]
    state.children[batch.slot] = child
    return results


def serve(parent: int) -> None:
    """The child's side."""
    launcher.end_with(parent)
    with suppress(OSError):  # where Linux runs out of memory, it should end this process rather than the worker
        Path("/proc/self/oom_score_adj").write_text("1000")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what fits print must not mix with the replies

    def send(kind: str, content: object = None) -> None:
        pickle.dump((kind, pack_result(content)), replies)  # packed, because the parent has none of the user's modules
        replies.flush()

    sys.path[:], crash_log, context = launcher.receive()
    faulthandler.enable(os.open(crash_log, os.O_WRONLY), all_threads=False)
    state = WorkerState(context)
    while message := launcher.receive():
        payloads, batch = message
        state.payloads += payloads
        with suppress(Exception):  # `run_on_worker` meets it again, and reports it
            state.unpack()
        send("ready")
        send("reply", state.run_on_worker(batch, lambda outcome: send("outcome", outcome), lambda: send("shared")))
        sys.stdout.flush()
    os._exit(0)
