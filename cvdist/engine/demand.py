"""Showing the scheduler the work that the driver holds back, so that it can scale and its dashboard shows progress.

The tasks here do no work. Each waiting one asks for a resource that no worker has, and stands for the half second that
Dask assumes of a task that it has never seen run. An adaptive cluster grows for them as it would for real ones.
"""

import math
import time
from typing import Any, NamedTuple

UNKNOWN_TASK_SECONDS = 0.5
TASKS_PER_WORKER = 10  # Dask wants a thread for each five seconds of work
MOST_TASKS, MOST_NEW_TASKS = 10_000, 400  # many at once would hold up the real ones
STEPS = 100
QUIET_SECONDS = 1.0
_NEVER = {"resources": {"cvdist-waiting": 1}}


class Backlog(NamedTuple):
    """What is left of a round."""

    pairs: int  # that no worker has yet
    seconds: float  # that those should take
    share_done: float


class Demand:
    """Owns the tasks that stand for one round's backlog and progress."""

    def __init__(self, client: Any, name: str) -> None:
        self._client, self._name, self._count = client, name, 0
        self._waiting: list[Any] = []
        self._to_do: list[Any] = []
        self._done: list[Any] = []
        self._next = time.monotonic() + QUIET_SECONDS

    def show(self, backlog: Backlog, has_workers: bool) -> None:
        if time.monotonic() < self._next and (has_workers or self._waiting):
            return
        self._next = time.monotonic() + QUIET_SECONDS / 2
        wanted = min(math.ceil(backlog.seconds / UNKNOWN_TASK_SECONDS), backlog.pairs * TASKS_PER_WORKER, MOST_TASKS)
        if wanted > 1.2 * len(self._waiting):
            self._waiting += self._tasks("waiting", min(MOST_NEW_TASKS, wanted - len(self._waiting)), **_NEVER)
        del self._waiting[wanted:]
        if not self._to_do and not self._done:
            self._to_do = self._tasks("search", STEPS, *self._tasks("unfinished", 1, **_NEVER))
        if (more := int(backlog.share_done * STEPS) - len(self._done)) > 0:
            self._done += self._tasks("search", more)
            del self._to_do[:more]

    def _tasks(self, kind: str, count: int, after: Any = None, **placing: Any) -> list[Any]:
        keys = [f"cvdist_{kind}-{self._name}{number:08x}" for number in range(self._count, self._count + count)]
        self._count += count
        return self._client.map(bool, [after] * count, key=keys, **placing)

    def clear(self) -> None:
        self._waiting, self._to_do, self._done = [], [], []
