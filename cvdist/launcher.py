"""The one way in which cvdist starts a process, on Linux, macOS and Windows.

A child uses one core, never runs the caller's script again, and ends with its parent, taking along whatever it has
started. multiprocessing needs a main guard in the caller's script, and loky leaves tracker processes behind while any
fork of the caller lives, so this builds on subprocess and psutil.
"""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil

IDLE_PROCESS_BYTES = 250_000_000  # with the libraries loaded
CAN_FORK = sys.platform == "linux"  # macOS's own libraries do not survive a fork
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OMP_THREAD_LIMIT": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "LOKY_MAX_CPU_COUNT": "1",
}
_REDIRECTS = sys.platform == "win32" and sys.prefix != sys.base_prefix  # a venv's python.exe starts the real one
# Runs this very copy of cvdist, whatever lies in the working folder.
_START = "import sys, pkgutil; sys.path.append(sys.argv[1]); pkgutil.resolve_name(sys.argv[2])(int(sys.argv[3]))"


class ChildProcess:
    """Owns a process, and the process group of all that it starts."""

    def __init__(self, process: Any) -> None:
        self._process, self.pid = process, process.pid
        self._redirected: list[psutil.Process] = []

    @classmethod
    def start(cls, function: str, stdout: int | None = None) -> ChildProcess:
        """Call "module:function" in a new interpreter, with this process's id. It reads messages with `receive`."""
        command = [sys.executable, "-P", "-c", _START, str(Path(__file__).parents[1]), function, str(os.getpid())]
        apart: dict[str, Any] = {"start_new_session": True}  # Ctrl-C is for the driver to handle
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        return cls(psutil.Popen(command, stdin=subprocess.PIPE, stdout=stdout, env=os.environ | ONE_THREAD, **apart))

    @classmethod
    def fork(cls, function: Callable[[], NoReturn]) -> ChildProcess:
        """Call a function in a copy of this process, which must have no threads and must not have used OpenMP."""
        if pid := os.fork():
            return cls(psutil.Process(pid))
        try:
            os.setsid()
            function()
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    def send(self, message: Any) -> None:
        with suppress(OSError):  # it has died, which `status` shows
            pickle.dump(message, self._process.stdin, protocol=5)
            self._process.stdin.flush()

    @property
    def output(self) -> Any:
        return self._process.stdout

    def status(self) -> int | None:
        """The exit status, or None while it runs."""
        if isinstance(self._process, psutil.Popen):
            return self._process.poll()
        with suppress(psutil.TimeoutExpired):
            return self._process.wait(0)
        return None

    def memory(self) -> int:
        with suppress(psutil.Error):  # it has just ended
            if _REDIRECTS and not self._redirected:
                self._redirected = self._process.children()
            return sum(each.memory_info().rss for each in [self._process, *self._redirected])
        return 0

    def kill_children(self) -> None:
        with suppress(psutil.Error):  # it has just ended
            for process in self._process.children(recursive=True) if self.status() is None else ():
                _kill(process)

    def kill(self) -> None:
        """End it and all that it started. A helper that it forked would otherwise keep its connections open."""
        self.kill_children()
        _kill(self._process)
        self._process.wait()
        if isinstance(self._process, psutil.Popen):
            with suppress(OSError):
                self._process.stdin.close()


def _kill(process: Any) -> None:
    with suppress(psutil.Error):
        process.kill()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def receive() -> Any:
    """In a child: the parent's next message, or None if there will be no more."""
    with suppress(EOFError, pickle.UnpicklingError):
        return pickle.load(sys.stdin.buffer)
    return None


def watch(pid: int) -> Callable[[], bool]:
    """A function that tells whether a process has ended. A pipe would not do, because forks inherit it."""
    process = None
    with suppress(psutil.Error):
        process = psutil.Process(pid)

    def has_ended() -> bool:
        with suppress(psutil.Error):
            if process is None or not process.is_running():
                return True
            return sys.platform != "win32" and process.status() == psutil.STATUS_ZOMBIE  # Windows has none
        return True

    return has_ended


def end_with(parent: int) -> None:
    """In a child: end when the parent does."""
    end_children_with_this_process()
    has_ended = watch(parent)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG works even while C code holds the GIL
        if has_ended():
            os._exit(1)
        return

    def wait() -> None:
        while not has_ended():
            time.sleep(0.3)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def end_children_with_this_process() -> None:
    """Windows has no process groups to kill, but it ends a job's processes when the job's last handle closes."""
    if sys.platform == "win32":
        kernel = ctypes.windll.kernel32
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
        limits[4] = 0x2000  # LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))


def describe_exit(status: int) -> tuple[str, bool]:
    """How a process ended, and whether something outside it may have done that."""
    if status >= 0xC0000000:
        return f"was ended by the Windows exception {status:#X}", False
    if status >= 0:
        return f"exited with status {status}", False
    name = signal.Signals(-status).name
    hint = ", which usually means that the machine ran out of memory" if name == "SIGKILL" else ""
    from_outside = name in ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")
    return f"was ended by {name} ({signal.strsignal(-status)}){hint}", from_outside
