"""The one object that a search keeps on each worker. When Dask drops it, nothing of the search remains."""

import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
from tblib import Traceback

from cvdist.errors import InputError, RunError
from cvdist.pairs import Batch, Outcome, Reply
from cvdist.usercode import SourceImporter, Sources
from cvdist.worker import guard, notices
from cvdist.worker.desk import Desk
from cvdist.worker.parcel import Parcel, unpack


@dataclass(frozen=True)
class Context:
    """What a process needs before it can unpack the user's objects."""

    sources: Sources = field(default_factory=dict)
    path: list[str] = field(default_factory=list)  # these two only where workers share the driver's machine
    directory: str | None = None

    @classmethod
    def for_workers(cls, sources: Sources, same_machine: bool) -> "Context":
        return cls(sources, list(sys.path), os.getcwd()) if same_machine else cls(sources)

    def enter(self) -> SourceImporter | None:
        """Returns the importer of the user's modules, for the caller to release."""
        if self.directory:
            sys.path[:] = self.path
            with suppress(OSError):
                os.chdir(self.directory)
        return SourceImporter(self.sources).install(displace=False) if self.sources else None


class Bench:
    """Parcels stay packed until a fit needs them here, so isolated fits never run user code in the worker."""

    def __init__(self, context: Context, parcels: list[Parcel]) -> None:
        self.context, self.parcels = context, parcels
        self.children: dict[int, Any] = {}
        self._desk: Desk | None = None
        self._unpacked = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Bench, (self.context, self.portable_parcels())

    def portable_parcels(self, start: int = 0) -> list[Parcel]:
        return [each if isinstance(each, tuple) else list(map(bytearray, each)) for each in self.parcels[start:]]

    def desk(self) -> Desk:
        with self._lock:
            if self._desk is None:
                if importer := self.context.enter():
                    weakref.finalize(self, importer.release)
                self._desk, self._unpacked = unpack(self.parcels[0]), 1
                self._filters = notices.unpack_filters(self._desk.filters)
            for parcel in self.parcels[self._unpacked :]:
                self._desk.stock(unpack(parcel))
                self._unpacked += 1
            return self._desk

    def _explained_desk(self) -> Desk:
        try:
            return self.desk()
        except ImportError as error:
            raise InputError(
                f"A worker cannot load the estimator, scorer or data: {error}. Install that module on the workers, "
                "or send it with client.upload_file."
            ) from error

    def run(self, batch: Batch, finished: Callable[[Outcome], None], shared_work_done: Callable[[], None]) -> Reply:
        """Run a batch in this process. The reply holds the exception that ended it, if one did."""
        try:
            desk = self._explained_desk()
            with guard.on_worker(desk.config, self._filters):
                for outcome in desk.work(batch, shared_work_done):
                    finished(outcome)
        except Exception as error:
            return Reply(raised=_portable(error), traceback=Traceback(error.__traceback__).to_dict())
        return Reply()


def pack_result(result: object) -> bytes:
    try:
        return cloudpickle.dumps(result)
    except Exception as error:
        problem = (
            f"A fitted model cannot be sent back from its worker: {error}. Keep such objects out of its attributes."
        )
        if isinstance(result, Outcome):
            return cloudpickle.dumps(Outcome("crashed", error=problem))
        return cloudpickle.dumps(Reply(raised=RunError(problem)))


def _portable(error: Exception) -> BaseException:
    try:
        return cloudpickle.loads(cloudpickle.dumps(error))
    except Exception:
        return RuntimeError("".join(traceback.format_exception_only(error)))
