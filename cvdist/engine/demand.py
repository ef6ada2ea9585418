"""Showing the scheduler the work that the driver holds back, so that it can scale and its dashboard shows progress.

The tasks here do no work. Each waiting one asks for a resource that no worker has, and stands for the half second that
Dask assumes of a task that it has never seen run. An adaptive cluster grows for them as it would for real ones.
"""

import math
import time
from itertools import chain, count, islice
from typing import Any, NamedTuple

UNKNOWN_TASK_SECONDS = 0.5
TASKS_PER_THREAD = 10  # Dask wants a thread for each five seconds of work
MOST_THREADS, MOST_NEW_THREADS = 1000, 40  # many tasks at once would hold up the real ones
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
        self._client, self._name, self._numbers = client, name, count()
        self._waiting: list[Any] = []  # a future for each thread that is wanted
        self._to_do: list[Any] = []
        self._done: list[Any] = []
        self._next = time.monotonic() + QUIET_SECONDS

    def show(self, backlog: Backlog, has_workers: bool) -> None:
        if time.monotonic() < self._next and (has_workers or self._waiting):
            return
        self._next = time.monotonic() + QUIET_SECONDS / 2
        wanted = min(math.ceil(backlog.seconds / UNKNOWN_TASK_SECONDS / TASKS_PER_THREAD), backlog.pairs, MOST_THREADS)
        if wanted > 1.2 * len(self._waiting):
            self._waiting += self._ask_for(min(MOST_NEW_THREADS, wanted - len(self._waiting)))
        del self._waiting[wanted:]
        if not self._to_do and not self._done:
            self._to_do = self._tasks("search", STEPS, *self._tasks("unfinished", 1, **_NEVER))
        if (more := int(backlog.share_done * STEPS) - len(self._done)) > 0:
            self._done += self._tasks("search", more)
            del self._to_do[:more]

    def _ask_for(self, threads: int) -> list[Any]:
        """One future holds many tasks, because letting go of a future costs a message."""
        parts = {key: self._keys("waiting", TASKS_PER_THREAD) for key in self._keys("waiting", threads)}
        graph = {key: (len, each) for key, each in parts.items()} | dict.fromkeys(chain(*parts.values()), (bool,))
        return self._client.get(graph, list(parts), sync=False, **_NEVER)

    def _tasks(self, kind: str, number: int, after: Any = None, **placing: Any) -> list[Any]:
        return self._client.map(bool, [after] * number, key=self._keys(kind, number), **placing)

    def _keys(self, kind: str, number: int) -> list[str]:
        return [f"cvdist_{kind}-{self._name}{each:08x}" for each in islice(self._numbers, number)]

    def clear(self) -> None:
        self._waiting, self._to_do, self._done = [], [], []
