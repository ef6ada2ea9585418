"""Passing a pipeline's slow steps from worker to worker, so that a slot can take over a group without fitting them.

Steps travel together with all the steps before them, since an unseeded step would not be the same when fitted again.
Whatever goes wrong here, the slot fits the steps itself.
"""

import io
import logging
import pickle
import threading
import time
import uuid
import weakref
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from cvdist.compat import dask as dask_compat
from cvdist.errors import Decline
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import Holder, StepKeys, StepOnFold
from cvdist.usercode import is_user_module
from cvdist.worker.held_code import user_code_in
from cvdist.worker.levels import Level, holds_its_rows

logger = logging.getLogger(__name__)

SLOW_SECONDS = 0.2
BYTES_SENT_IN_A_SECOND = 100_000_000
BYTES_WORTH_A_SECOND = BYTES_SENT_IN_A_SECOND // 4  # of fitting
MOST_BYTES = 128_000_000
MOST_TIME_SHARE = 0.1  # of a step's own, for packing it

_stores: "weakref.WeakValueDictionary[str, StepStore]" = weakref.WeakValueDictionary()


class _Packed(NamedTuple):
    holder: Holder
    code: str  # the fingerprint of the user's code, as the fit left it
    content: bytes


class StepStore:
    """Owns packed copies of the latest slow steps that one worker has fitted for one search."""

    def __init__(self) -> None:
        self._name = uuid.uuid4().hex
        self._packed: dict[StepOnFold, _Packed] = {}
        self._tried: set[StepOnFold] = set()
        self._news: dict[StepOnFold, Holder] = {}
        self._unreachable: set[str] = set()
        self._pays = True
        self._lock = threading.Lock()
        _stores[self._name] = self

    def news(self) -> dict[StepOnFold, Holder]:
        """What has been stored since the last call."""
        with self._lock:
            news, self._news = self._news, {}
        return news

    def exchange(
        self, keys: StepKeys, fold: int, holders: dict[StepOnFold, Holder], user: Any, levels: list[Level]
    ) -> bool:
        """Before a pair, store the slow steps that it reuses, and fetch into `levels` those that it lacks.

        `user` is all that may hold the user's code: the candidate and the scorer. Returns whether there was work.
        """
        names = [(fold, each.key) for each in keys[:-1]]
        holders = holders | {name: packed.holder for name in names if (packed := self._packed.get(name))}
        held = sum(level.key == key for level, (_, key) in zip(levels[1:], names))
        wanted = [name for name in names[held:] if name in holders]
        if wanted and (fetched := self._fetch(holders[wanted[-1]], wanted[-1], user)):
            levels[1:], held = fetched, len(fetched)
        worked = bool(wanted)
        for depth, name in enumerate(names[:held], start=1):
            chain, holder = levels[1 : depth + 1], holders.get(name)
            if holder is None and chain[-1].cost.seconds >= SLOW_SECONDS and self._claim(name):
                holder, worked = self._store(name, chain, user), True
            if holder:
                for level in chain:
                    level.cost.stored_seconds = level.cost.seconds - holder.size / BYTES_SENT_IN_A_SECOND / depth
        return worked

    def _claim(self, name: StepOnFold) -> bool:
        with self._lock:
            is_new = name not in self._tried
            self._tried.add(name)
        return is_new and self._pays

    def _store(self, name: StepOnFold, chain: list[Level], user: Any) -> Holder | None:
        began, seconds = time.thread_time(), sum(level.cost.seconds for level in chain)
        try:
            code, content = _pack(chain, user, min(MOST_BYTES, BYTES_WORTH_A_SECOND * seconds))
        except (Decline, Exception) as error:
            logger.info("Each slot fits %s for itself: %s", type(chain[-1].fitted).__name__, error)
            return None
        finally:
            self._pays &= time.thread_time() - began < MOST_TIME_SHARE * seconds
        holder = Holder(dask_compat.own_address(), self._name, seconds, len(content))
        with self._lock:
            self._packed[name], self._news[name] = _Packed(holder, code, content), holder
            while sum(each.holder.size for each in self._packed.values()) > MOST_BYTES:
                del self._packed[next(iter(self._packed))]
        return holder

    def _fetch(self, holder: Holder, name: StepOnFold, user: Any) -> list[Level] | None:
        if holder.address in self._unreachable:
            return None
        try:
            code = user_code_in(user)
            request = holder.store, name, Fingerprinter()(code)
            if holder.store in _stores:
                content = _look_up(*request)
            else:
                content = dask_compat.call_on_worker(holder.address, _look_up, request, timeout=holder.seconds)
            return _Unpickler(content, code).load() if content else None
        except Exception as error:
            logger.info("This worker fetches no more fitted steps from %s: %r", holder.address, error)
            self._unreachable.add(holder.address)
            return None

    def look_up(self, name: StepOnFold, code: str) -> bytes | None:
        """None where a fit has changed a value that the user's code reads, such as a global, which would not travel."""
        packed = self._packed.get(name)
        return packed.content if packed and packed.code == code else None


def _look_up(store: str, name: StepOnFold, code: str) -> bytes | None:
    return found.look_up(name, code) if (found := _stores.get(store)) else None


def _pack(chain: list[Level], user: Any, most_bytes: float) -> tuple[str, bytes]:
    if any(holds_its_rows(chain[:depth]) for depth in range(1, len(chain) + 1)):
        raise Decline("it keeps its rows")
    code, file = user_code_in(user), _LimitedFile(most_bytes)
    _Pickler(file, code).dump([level.step_and_rows() for level in chain])
    return Fingerprinter()(code), file.getvalue()


class _LimitedFile(io.BytesIO):
    def __init__(self, most_bytes: float) -> None:
        self._most_bytes = most_bytes

    def write(self, content: Any) -> int:
        if self.tell() + memoryview(content).nbytes > self._most_bytes:
            raise Decline("its rows are too large to be worth sending")
        return super().write(pickle.PickleBuffer(content).raw())


def _code_at(position: int) -> Any:
    raise pickle.UnpicklingError("only `_Unpickler` has the user's code")


class _Pickler(pickle.Pickler):
    """The user's code travels as its place in a list that both workers have. By value, it would replace theirs."""

    def __init__(self, file: io.BytesIO, code: list[Any]) -> None:
        super().__init__(file, protocol=5)
        self._code = code

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and is_user_module(value.__module__):
            return _code_at, (self._code.index(value),)
        if isinstance(value, np.ndarray) and value.ndim > 1 and not value.flags.forc:
            raise Decline("a copy of its arrays would have another layout, and might round differently")
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, code: list[Any]) -> None:
        super().__init__(io.BytesIO(content))
        self._code = code

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._code.__getitem__ if found is _code_at else found
