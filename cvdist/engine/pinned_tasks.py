"""Submitting tasks that may run on one worker only, and letting go of them. All of it runs on the client's loop."""

import asyncio
import operator
import uuid
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import dask

Submission = asyncio.Future[Any]  # gives Dask's future, once the task has been sent


class _Call(NamedTuple):
    worker: str
    arguments: tuple[Any, ...]
    submitted: Submission


class PinnedTasks:
    """Owns the futures of one search's tasks."""

    def __init__(self, client: Any) -> None:
        self._client, self.name, self._numbers = client, uuid.uuid4().hex[:12], count(1)
        self._futures: dict[str, Any] = {}
        self._collected: list[Any] = []
        self._unsent: list[_Call] = []

    def new_key(self, kind: str) -> str:
        return f"cvdist_{kind}-{self.name}{next(self._numbers):08x}"

    def submit(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """The future of a task that moves data."""
        key = self.new_key("data")
        self._futures[key] = self._client.submit(function, *arguments, key=key, workers=[worker], retries=0)
        return self._futures[key]

    def submit_batch(self, worker: str, state: Any, *arguments: Any) -> Submission:
        """Call a worker's state. The calls of one moment go as one graph, which is cheaper."""
        loop = asyncio.get_running_loop()
        if not self._unsent:
            loop.call_soon(self._send)
        self._unsent.append(_Call(worker, (state, *arguments), loop.create_future()))
        return self._unsent[-1].submitted

    def _send(self) -> None:
        unsent, self._unsent = self._unsent, []
        for call in unsent:
            if call.arguments[0].cancelled():  # Dask would cancel the whole graph for it
                call.submitted.cancel()
        calls = {self.new_key("pairs"): call for call in unsent if not call.submitted.cancelled()}
        if not calls:
            return
        try:
            # A function that travels by value would be a tenth of the cost of each of these many tasks.
            with dask.annotate(workers={key: [call.worker] for key, call in calls.items()}.get):
                columns = zip(*(call.arguments for call in calls.values()))
                futures = self._client.map(operator.call, *columns, key=list(calls), retries=0)
        except Exception as error:
            for call in calls.values():
                call.submitted.set_exception(error)
            return
        for future in futures:
            self._futures[future.key] = future
            calls[future.key].submitted.set_result(future)
        while self._collected:
            self.release(self._collected.pop())

    def release(self, future: Any) -> None:
        self._futures.pop(future.key, future).release()

    def release_batch(self, submitted: Submission, has_ended: bool) -> None:
        if submitted.cancelled() or submitted.exception():
            return
        if has_ended:  # with the next batch, because a message of its own would make Dask hold that one back
            self._collected.append(submitted.result())
        else:
            self.release(submitted.result())

    def release_all(self) -> None:
        """Not `Client.cancel`, on which the scheduler drops our connection if it meets a task that was released."""
        for future in list(self._futures.values()):
            self.release(future)
        self._collected.clear()
