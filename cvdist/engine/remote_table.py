"""A table that stays on the cluster. The driver knows its shape, and chooses its rows by position."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from cvdist.cluster.base import active_cluster
from cvdist.compat.fitting import innermost
from cvdist.errors import InputError
from cvdist.fingerprint import Fingerprinter
from cvdist.launcher import IDLE_PROCESS_BYTES
from cvdist.worker import payload, table_parts
from cvdist.worker.held_code import HeldCode

COPIES_IN_A_FIT = 2.0  # the table, and one fold of it
PART_BYTES = 50_000_000


def is_collection(value: Any) -> bool:
    return "dask" in sys.modules and hasattr(value, "__dask_graph__")


def brought(value: Any) -> Any:
    """The value in the driver's memory."""
    if isinstance(value, RemoteTable):
        return value.client.submit(table_parts.rows_in, value.gathered, pure=False).result()
    return value.compute() if is_collection(value) else value


def left_on_cluster(X: Any, estimators: list[Any]) -> Any:
    """A Dask collection as a `RemoteTable`, where a client is active. Anything else as it is in memory."""
    if not is_collection(X) or (cluster := active_cluster()) is None:
        return brought(X)
    parts = (X.rechunk({1: -1}) if getattr(X, "numblocks", ())[1:] not in ((), (1,)) else X).to_delayed()
    table = RemoteTable.of(cluster.client, parts if isinstance(parts, list) else parts.ravel().tolist())
    limits = [each["memory_limit"] for each in cluster.client.scheduler_info(n_workers=-1)["workers"].values()]
    needed, limit = COPIES_IN_A_FIT * table.nbytes + IDLE_PROCESS_BYTES, min(filter(None, limits), default=np.inf)
    if needed <= limit:
        return table
    if lacking := [
        type(step).__name__ for model in estimators for step in steps_in(model) if not hasattr(step, "partial_fit")
    ]:
        raise InputError(
            f"The table takes {table.nbytes / 1e9:.2f} GB, so a worker needs about {needed / 1e9:.2f} GB to fit "
            f"{type(innermost(estimators[0])[0]).__name__} on a fold of it, and has {limit / 1e9:.2f} GB. Give the "
            f"workers more memory, sample the rows, or use only steps that have partial_fit, which {lacking[0]} lacks."
        )
    return replace(table, is_streamed=True)


def steps_in(model: Any) -> list[Any]:
    steps = [step for _, step in getattr(model, "steps", [("", model)])]
    return [step for step in steps if step is not None and not isinstance(step, str)]


@dataclass(frozen=True, eq=False)
class RemoteTable:
    """Owns the partitions' recipes, and a choice of their rows. With no `__array__`, nothing fetches it by chance."""

    client: Any
    parts: list[Any]  # delayed values or futures
    digests: list[str]
    starts: np.ndarray  # of each part, and last the number of rows
    empty: Any  # the table without its rows
    nbytes: int
    rows: np.ndarray | None = None
    is_streamed: bool = False  # too large for a worker, so models learn from one partition at a time

    @classmethod
    def of(cls, client: Any, parts: list[Any]) -> "RemoteTable":
        from dask import delayed

        lengths, sizes, digests, empties = zip(*client.compute(list(map(delayed(table_parts.facts), parts)), sync=True))
        return cls(client, parts, list(digests), np.r_[0, np.cumsum(lengths)], empties[0], sum(sizes))

    @classmethod
    def kept_on_disk(cls, client: Any, table: Any) -> "RemoteTable":
        """From a future of a whole frame. A part takes up its worker's memory only while rows are picked from it."""
        from dask import delayed
        from dask.sizeof import sizeof

        length, size = client.gather([client.submit(len, table), client.submit(sizeof, table)])
        rows = math.ceil(length / math.ceil(size / PART_BYTES))
        store = partial(table_parts.part_on_disk, rows=rows)
        here = {"workers": client.who_has(table)[table.key], "allow_other_workers": True}  # or each would get it all
        stored = [client.submit(store, table, start, pure=False, **here) for start in range(0, length, rows)]
        return cls.of(client, list(map(delayed(table_parts.rows_in), stored)))

    def __len__(self) -> int:
        return int(self.starts[-1]) if self.rows is None else len(self.rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.empty.shape[1:]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def columns(self) -> Any:
        return self.empty.columns

    def __getitem__(self, rows: Any) -> "RemoteTable":
        if isinstance(rows, tuple) and rows[1:] != (...,):
            raise InputError("A model of pairwise values needs its matrix in memory. Call compute() on X first.")
        every = np.arange(len(self)) if self.rows is None else self.rows
        return replace(self, rows=every[rows[0] if isinstance(rows, tuple) else rows])

    def pieces(self) -> tuple[list[Any], list[np.ndarray]]:
        """The chosen rows of each partition that has some, and where those stand among the chosen."""
        from dask import delayed

        rows = np.arange(len(self)) if self.rows is None else self.rows
        order = np.argsort(rows, kind="stable")
        places = np.split(order, np.searchsorted(rows[order], self.starts[1:-1]))
        found = [(at, each) for at, each in enumerate(places) if len(each)]
        chosen = [np.bincount(rows[each] - self.starts[at]).astype(np.uint8) for at, each in found]  # small to send
        pieces = [
            delayed(table_parts.piece)(self.parts[at], self.digests[at], counts)
            for (at, _), counts in zip(found, chosen)
        ]
        return pieces, [each for _, each in found]

    @cached_property
    def gathered(self) -> Any:
        """A future of the chosen rows as one payload, on some worker."""
        from dask import delayed

        pieces, places = self.pieces()
        order = np.argsort(np.concatenate(places))
        return self.client.compute(delayed(table_parts.gather)(pieces, None if (np.diff(order) == 1).all() else order))

    def apply(self, function: Callable[[Any], Any]) -> Any:
        """The result of calling a function on the chosen rows, where they are."""
        return self.client.submit(table_parts.call_on, self.gathered, function, pure=False).result()

    @cached_property
    def fingerprint_text(self) -> str:
        """That of the same rows in memory, so that a run resumes either way. Streamed fits give other scores."""
        return (
            Fingerprinter()("streamed", self.digests, self.rows)
            if self.is_streamed
            else self.apply(table_parts.text_of)
        )

    def answer(self, model: Any, method: str) -> np.ndarray:
        """What a model's method gives for the chosen rows, computed partition by partition."""
        from dask import delayed

        pieces, places = self.pieces()
        packed = delayed(list(map(bytes, payload.pack(HeldCode(model)))), traverse=False, pure=False)
        answers = self.client.compute(
            list(map(partial(delayed(table_parts.answer), packed, method), pieces)), sync=True
        )
        return np.concatenate(answers)[np.argsort(np.concatenate(places))]
