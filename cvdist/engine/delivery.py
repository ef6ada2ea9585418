"""Getting a search's payloads to its workers. A large one leaves the driver once, and reaches each machine once."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from cvdist.cluster.base import Cluster
from cvdist.errors import InputError
from cvdist.worker import payload

INLINE_BYTES = 200_000  # smaller payloads ride inside a task


@dataclass
class _Large:
    """A payload that workers fetch from each other."""

    frames: payload.Frames | None  # None where the source is a task, which Dask runs again if it is lost
    source: Any = None  # a future of `SharedFrames`
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    machine_locks: dict[Any, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    files: dict[Any, payload.OnDisk] = field(default_factory=dict)  # by machine


class Delivery:
    """Owns one search's payloads, and knows which machines have the large ones."""

    def __init__(self, cluster: Cluster, new_key: Callable[[str], str], call: Callable[..., Any]) -> None:
        """`call(worker, task, *arguments)` runs one of `worker.tasks`, and is awaited for its result."""
        self._cluster, self._new_key, self._call = cluster, new_key, call
        self.payloads: list[Any] = []

    def add(self, contents: Any) -> None:
        try:
            frames = payload.pack(contents)
        except Exception as error:
            raise InputError(
                f"The estimator, scorer or data cannot be sent to workers: {error}. "
                "Remove the part that cannot be pickled, or run in this process with n_jobs=1."
            ) from error
        if sum(map(len, frames)) <= INLINE_BYTES:
            self.payloads.append(list(map(bytes, frames)))
        elif self._cluster.scratch:
            self.payloads.append(payload.store(frames, self._cluster.scratch / self._new_key("payload")))
        else:
            self.payloads.append(_Large(frames))

    def add_from_workers(self, future: Any) -> None:
        self.payloads.append(_Large(None, future))

    async def form_for(self, worker: str, contents: Any) -> Any:
        """What `add_payloads` is to be given on this worker."""
        if not isinstance(contents, _Large):
            return contents
        machine = urlsplit(worker).hostname
        async with contents.machine_locks[machine]:
            if machine not in contents.files:
                source = await self._source(contents, worker)
                if stored := await self._call(worker, "hold", source):
                    contents.files[machine] = stored
                return source
        if own := await self._call(worker, "link", contents.files[machine]):
            contents.files[machine] = own  # the newest worker is the likeliest to stay
            return own
        source = await self._source(contents, worker)
        contents.files[machine] = await self._call(worker, "hold", source) or contents.files[machine]
        return source

    async def _source(self, contents: _Large, worker: str) -> Any:
        async with contents.lock:
            if contents.frames is not None and (contents.source is None or contents.source.status != "finished"):
                named = {self._new_key("table"): payload.SharedFrames(contents.frames)}
                direct = self._cluster.reaches_directly(worker)
                futures = await self._cluster.client.scatter(named, workers=[worker], direct=direct)
                [contents.source] = futures.values()
            return contents.source

    def close(self) -> None:
        for each in self.payloads:
            if isinstance(each, tuple):
                payload.remove(each[0])
            elif isinstance(each, _Large) and each.frames is not None and each.source is not None:
                each.source.release()
        self.payloads = []
