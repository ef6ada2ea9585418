"""Passing the rows that leave a slow step from worker to worker, so that a slot can take over a group without it.

The fitted step itself stays behind, since it might answer differently in another process. So this serves only pairs
whose scorer needs no more than the last step. Whatever goes wrong here, the slot fits the steps itself.
"""

import io
import logging
import pickle
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from cvdist.compat import dask as dask_compat
from cvdist.errors import Decline
from cvdist.pairs import Holder, StepKeys, StepOnFold
from cvdist.usercode import is_user_module
from cvdist.worker.levels import FittedElsewhere, Level, holds_its_rows

logger = logging.getLogger(__name__)

SLOW_SECONDS = 0.2
BYTES_SENT_IN_A_SECOND = 100_000_000
BYTES_WORTH_A_SECOND = BYTES_SENT_IN_A_SECOND // 4  # of fitting
MOST_BYTES = 128_000_000
SHORTEST_TIMEOUT = 1.0  # a busy holder takes a moment to answer
MOST_TIME_SHARE = 0.1  # of a step's own, for packing its rows

_stores: weakref.WeakValueDictionary[str, StepStore] = weakref.WeakValueDictionary()


class _Packed(NamedTuple):
    holder: Holder
    code: str  # the fingerprint of the user's code as the steps left it, unless all are known to leave it alone
    content: bytes


class StepStore:
    """Owns packed copies of the rows from the latest slow steps that one worker has fitted for one search."""

    def __init__(self) -> None:
        self._name = uuid.uuid4().hex
        self._packed: dict[StepOnFold, _Packed] = {}
        self._tried: set[StepOnFold] = set()
        self._news: dict[StepOnFold, Holder | None] = {}
        self._unusable: set[str] = set()
        self._pays = True
        self._lock = threading.Lock()
        _stores[self._name] = self

    def news(self) -> dict[StepOnFold, Holder | None]:
        """What has been stored since the last call, and with None what could not be fetched."""
        with self._lock:
            news, self._news = self._news, {}
        return news

    def holder_of(self, name: StepOnFold) -> Holder | None:
        return packed.holder if (packed := self._packed.get(name)) else None

    def claim(self, name: StepOnFold) -> bool:
        """Whether the caller should try to store a step."""
        with self._lock:
            is_new = name not in self._tried
            self._tried.add(name)
        return is_new and self._pays

    def store(self, name: StepOnFold, chain: list[Level], code: str) -> None:
        began, seconds = time.thread_time(), sum(level.cost.seconds for level in chain)
        try:
            content = _pack(chain, min(MOST_BYTES, BYTES_WORTH_A_SECOND * seconds))
        except (Decline, Exception) as error:
            logger.info("Each slot fits %s for itself: %s", type(chain[-1].fitted).__name__, error)
            return
        finally:
            self._pays &= time.thread_time() - began < MOST_TIME_SHARE * seconds
        holder = Holder(dask_compat.own_address(), self._name, seconds, len(content))
        with self._lock:
            self._packed[name], self._news[name] = _Packed(holder, code, content), holder
            while sum(each.holder.size for each in self._packed.values()) > MOST_BYTES:
                del self._packed[next(iter(self._packed))]

    def fetch(self, name: StepOnFold, holder: Holder, code: Callable[[], str]) -> list[Level] | None:
        """None also where a step has changed a value that the user's code reads, such as a global."""
        try:
            found = None if holder.address in self._unusable else _ask(holder, name)
            if found and (not found[0] or found[0] == code()):
                return pickle.loads(found[1])
        except Exception as error:
            logger.info("This worker fetches no more rows from %s: %r", holder.address, error)
            self._unusable.add(holder.address)
        with self._lock:
            self._news[name] = None
        return None

    def look_up(self, name: StepOnFold) -> tuple[str, bytes] | None:
        return (packed.code, packed.content) if (packed := self._packed.get(name)) else None


def _ask(holder: Holder, name: StepOnFold) -> tuple[str, bytes] | None:
    if holder.store in _stores:
        return _look_up(holder.store, name)
    timeout = max(holder.seconds, SHORTEST_TIMEOUT)
    return dask_compat.call_on_worker(holder.address, _look_up, (holder.store, name), timeout)


def _look_up(store: str, name: StepOnFold) -> tuple[str, bytes] | None:
    return found.look_up(name) if (found := _stores.get(store)) else None


@dataclass
class StepExchange:
    """One pair's use of its worker's store."""

    store: StepStore
    fold: int
    keys: StepKeys
    holders: dict[StepOnFold, Holder]  # as the driver knows them
    code: Callable[[], str]  # gives the fingerprint of the user's code, with the values that it reads now

    def _holder_at(self, depth: int) -> Holder | None:
        name = self.fold, self.keys[depth - 1].key
        return self.store.holder_of(name) or self.holders.get(name)

    def fetch_into(self, levels: list[Level], held: int) -> float:
        """Replace a slot's levels where that gives more than the `held` steps. Returns the seconds spent."""
        for depth in range(len(self.keys) - 1, held, -1):
            if holder := self._holder_at(depth):
                began = time.perf_counter()
                levels[1:] = self.store.fetch((self.fold, self.keys[depth - 1].key), holder, self.code) or levels[1:]
                return time.perf_counter() - began
        return 0.0

    def store_from(self, levels: list[Level]) -> float:
        """After a pair that went well, store its slow steps that others need. Returns the seconds spent."""
        spent = 0.0
        for depth, (level, key) in enumerate(zip(levels[1:], self.keys), start=1):
            is_worth_it = key.is_shared and level.cost.seconds >= SLOW_SECONDS and level.train is not None
            if is_worth_it and not self._holder_at(depth) and self.store.claim((self.fold, key.key)):
                began, chain = time.perf_counter(), levels[1 : depth + 1]
                self.store.store((self.fold, key.key), chain, "" if all(each.known for each in chain) else self.code())
                spent += time.perf_counter() - began
        return spent

    def seconds_saved(self, levels: list[Level]) -> float:
        """By another slot that fetched these steps' rows, instead of fitting them."""
        for depth in range(len(levels) - 1, 0, -1):
            if holder := self._holder_at(depth):
                return sum(level.cost.seconds for level in levels[: depth + 1]) - holder.size / BYTES_SENT_IN_A_SECOND
        return 0.0


def _pack(chain: list[Level], most_bytes: float) -> bytes:
    if holds_its_rows(chain):
        raise Decline("it keeps its rows")
    passed = [Level(level.key, FittedElsewhere(), level.known, cost=level.cost) for level in chain]
    passed[-1].train, passed[-1].scored = chain[-1].train, chain[-1].scored
    _ExactPickler(file := _LimitedFile(most_bytes), protocol=5).dump(passed)
    return file.getvalue()


class _LimitedFile(io.BytesIO):
    def __init__(self, most_bytes: float) -> None:
        self._most_bytes = most_bytes

    def write(self, content: Any) -> int:
        if self.tell() + memoryview(content).nbytes > self._most_bytes:
            raise Decline("its rows are too large to be worth sending")
        return super().write(pickle.PickleBuffer(content).raw())


class _ExactPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and is_user_module(value.__module__):
            raise Decline("its rows or warnings are of the user's own classes, which may not load elsewhere")
        if isinstance(value, np.ndarray) and value.ndim > 1 and not value.flags.forc:
            raise Decline("a copy of its rows would have another layout, and might round differently")
        return NotImplemented
