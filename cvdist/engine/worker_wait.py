"""Waiting on a cluster that may have no worker: saying so, and giving up in the end."""

import sys
import time
from typing import Any

from cvdist.cluster.base import Cluster
from cvdist.errors import RunError

POLL_SECONDS = 0.2
FIRST_MESSAGE_SECONDS, MESSAGE_SECONDS = 5, 60
DYING_AT_THE_TABLE = "Workers die while they load the table, so they need more memory."


class WorkerWait:
    """Owns the clock that runs while a cluster has no worker."""

    def __init__(self, cluster: Cluster, timeout: float) -> None:
        self.cluster, self.timeout = cluster, timeout
        self.reset()

    def reset(self) -> None:
        self._since, self._next_message = time.monotonic(), min(FIRST_MESSAGE_SECONDS, self.timeout / 2)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._since

    def check(self) -> None:
        """To be called for as long as there is no worker."""
        if self.seconds > self._next_message:
            print(f"Waiting for {self.cluster.awaiting()} ({self.seconds:.0f} s so far)", file=sys.stderr, flush=True)
            self._next_message += MESSAGE_SECONDS
        if self.seconds > self.timeout:
            raise RunError(
                f"No worker came within {self.timeout:g} s, while waiting for {self.cluster.awaiting()}. "
                "Check that workers start and can reach the scheduler, or raise worker_timeout."
            )

    def result_of(self, future: Any) -> Any:
        """As `future.result()`, which would wait for ever. It releases the future, which an error would keep alive."""
        from distributed import KilledWorker

        self.reset()
        try:
            while not _ends_soon(future):
                self.cluster.maintain()
                if self.cluster.client.nthreads():
                    self.reset()
                else:
                    self.check()
            return future.result()
        except KilledWorker as error:
            raise RunError(f"{DYING_AT_THE_TABLE} {error}") from error
        finally:
            future.release()

    def until_one_comes(self) -> None:
        """With a task that waits, so that an adaptive cluster starts one."""
        if not self.cluster.client.nthreads():
            self.result_of(self.cluster.client.submit(bool, pure=False))


def _ends_soon(future: Any) -> bool:
    try:
        future.exception(POLL_SECONDS)  # unlike `result`, it does not raise a TimeoutError of the task's own
    except TimeoutError:
        return False
    return True
