"""A table that stays on the cluster. The driver knows its shape, and chooses its rows by position."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakSet

import numpy as np

from cvdist.engine.worker_wait import WorkerWait
from cvdist.errors import InputError
from cvdist.fingerprint import Fingerprinter
from cvdist.worker import payload, table_parts
from cvdist.worker.held_code import HeldCode

PART_BYTES = 50_000_000
_OUT_OF_REACH = (
    "X stays on the cluster, so its {} cannot be read here. Give a splitter what it needs as groups, "
    "or pass a list of splits as cv, or call compute() on X first."
)


@dataclass(frozen=True, eq=False)
class RemoteTable:
    """Owns the partitions' recipes, and a choice of their rows. With no `__array__`, nothing fetches it by chance."""

    wait: WorkerWait
    parts: list[Any]  # delayed values or futures
    digests: list[str]
    starts: np.ndarray  # of each part, and last the number of rows
    empty: Any  # the table without its rows
    nbytes: int
    rows: np.ndarray | None = None
    is_streamed: bool = False  # too large for a worker, so models learn from one partition at a time
    held: WeakSet[Any] = field(default_factory=WeakSet)  # the futures that it and every choice of its rows have made

    @classmethod
    def of(cls, wait: WorkerWait, parts: list[Any]) -> RemoteTable:
        from dask import delayed

        facts = wait.cluster.client.compute(delayed(list(map(delayed(table_parts.facts), parts))))
        lengths, sizes, digests, empties = zip(*wait.result_of(facts))
        return cls(wait, parts, list(digests), np.r_[0, np.cumsum(lengths)], empties[0], sum(sizes))

    @classmethod
    def kept_on_disk(cls, wait: WorkerWait, table: Any) -> RemoteTable:
        """From a future of a whole frame. A part takes up its worker's memory only while rows are picked from it."""
        from dask import delayed
        from dask.sizeof import sizeof

        client = wait.cluster.client
        length, size = map(wait.result_of, [client.submit(len, table), client.submit(sizeof, table)])
        rows = math.ceil(length / math.ceil(size / PART_BYTES))
        store = partial(table_parts.part_on_disk, rows=rows)
        here = {"workers": client.who_has(table)[table.key], "allow_other_workers": True}  # or each would get it all
        stored = [client.submit(store, table, start, pure=False, **here) for start in range(0, length, rows)]
        return replace(cls.of(wait, list(map(delayed(table_parts.rows_in), stored))), held=WeakSet(stored))

    def __len__(self) -> int:
        return int(self.starts[-1]) if self.rows is None else len(self.rows)

    @property
    def client(self) -> Any:
        return self.wait.cluster.client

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

    def __getitem__(self, rows: Any) -> RemoteTable:
        if isinstance(rows, tuple) and rows[1:] != (...,):
            raise InputError("A model of pairwise values needs its matrix in memory. Call compute() on X first.")
        chosen = rows[0] if isinstance(rows, tuple) else rows
        if not isinstance(chosen, slice) and np.asarray(chosen).dtype.kind in "OU":
            raise InputError(_OUT_OF_REACH.format(repr(chosen)))
        return replace(self, rows=(np.arange(len(self)) if self.rows is None else self.rows)[chosen])

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(_OUT_OF_REACH.format(name))

    def pieces(self) -> tuple[list[Any], list[np.ndarray]]:
        """The chosen rows of each partition that has some, and where those stand among the chosen."""
        from dask import delayed

        rows = np.arange(len(self)) if self.rows is None else self.rows
        order = np.argsort(rows, kind="stable")
        places = np.split(order, np.searchsorted(rows[order], self.starts[1:-1]))
        found = [(at, each) for at, each in enumerate(places) if len(each)]
        chosen = [np.bincount(rows[each] - self.starts[at]) for at, each in found]
        chosen = [counts.astype(np.min_scalar_type(counts.max())) for counts in chosen]  # small to send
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
        gather = delayed(table_parts.gather)(pieces, None if (np.diff(order) == 1).all() else order)
        self.held.add(future := self.client.compute(gather))
        return future

    def release(self) -> None:
        """Free the workers now, rather than when Python next collects cycles. The table is of no use afterwards."""
        for future in list(self.held):
            future.release()

    def apply(self, function: Callable[[Any], Any]) -> Any:
        """The result of calling a function on the chosen rows, where they are."""
        return self.wait.result_of(self.client.submit(table_parts.call_on, self.gathered, function, pure=False))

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
