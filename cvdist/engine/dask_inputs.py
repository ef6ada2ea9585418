"""Dask collections among a caller's arguments: what comes to the driver, and what stays on the cluster."""

import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cvdist import settings
from cvdist.cluster.base import active_cluster
from cvdist.compat.fitting import innermost
from cvdist.engine.remote_table import RemoteTable
from cvdist.engine.worker_wait import WorkerWait
from cvdist.errors import InputError
from cvdist.launcher import IDLE_PROCESS_BYTES
from cvdist.worker import table_parts

COPIES_IN_A_FIT = 2.0  # the table, and one fold of it
MOST_ITEMS = 100  # a longer list is data, and holds no collections
ONE_PASS = (
    "A worker has too little memory for this table, so each model makes one pass of partial_fit over its partitions, "
    "in their order. The scores are not those of fit, and can be far worse if the rows are sorted. "
    "Shuffle sorted rows, or give the workers more memory."
)


def is_collection(value: Any) -> bool:
    return "dask" in sys.modules and hasattr(value, "__dask_graph__")


def holds_collection(value: Any) -> bool:
    """Also inside fit parameters, such as an `eval_set`."""
    if type(value) in (list, tuple, dict) and len(value) <= MOST_ITEMS:
        return any(map(holds_collection, value.values() if isinstance(value, dict) else value))
    return is_collection(value)


def brought(value: Any) -> Any:
    """The value in the driver's memory."""
    if isinstance(value, RemoteTable):
        return value.wait.result_of(value.client.submit(table_parts.rows_in, value.gathered, pure=False))
    if not holds_collection(value):
        return value
    if is_collection(value):
        wait = _wait_on_active_cluster()
        return wait.result_of(wait.cluster.client.compute(value)) if wait else value.compute()
    return dict(zip(value, map(brought, value.values()))) if type(value) is dict else type(value)(map(brought, value))


def _wait_on_active_cluster() -> WorkerWait | None:
    cluster = active_cluster()
    return WorkerWait(cluster, settings.current.get().worker_timeout) if cluster else None


def left_on_cluster(X: Any, y: Any, estimators: list[Any], extras: dict[str, Any]) -> Any:
    """A Dask collection as a `RemoteTable`, where a client is active. Anything else as it is in memory.

    `extras` are the caller's other arguments that one pass of `partial_fit` could not heed.
    """
    if not is_collection(X) or (wait := _wait_on_active_cluster()) is None:
        return brought(X)
    parts = (X.rechunk({1: -1}) if getattr(X, "numblocks", ())[1:] not in ((), (1,)) else X).to_delayed()
    table = RemoteTable.of(wait, parts if isinstance(parts, list) else parts.ravel().tolist())
    if bytes_for_a_fit(table.nbytes) <= (limit := least_worker_memory(table.client)):
        return table
    if remedy := _obstacle_to_one_pass(y, estimators, extras | {"fit_timeout": settings.current.get().fit_timeout}):
        raise too_large(table.nbytes, limit, type(innermost(estimators[0])[0]).__name__, remedy)
    warnings.warn(ONE_PASS, stacklevel=3)
    return replace(table, is_streamed=True)


def least_worker_memory(client: Any) -> float:
    limits = [each["memory_limit"] for each in client.scheduler_info(n_workers=-1)["workers"].values()]
    return min(filter(None, limits), default=math.inf)


def bytes_for_a_fit(table_bytes: int) -> float:
    return COPIES_IN_A_FIT * table_bytes + IDLE_PROCESS_BYTES


def too_large(table_bytes: int, limit: float, model: str, remedy: str) -> InputError:
    return InputError(
        f"The table takes {table_bytes / 1e9:.2f} GB, so a worker needs about {bytes_for_a_fit(table_bytes) / 1e9:.2f} "
        f"GB to fit {model} on a fold of it, and has {limit / 1e9:.2f} GB. Give the workers more memory, sample the "
        f"rows, or {remedy}."
    )


@contextmanager
def released_after(X: Any) -> Iterator[None]:
    try:
        yield
    finally:
        if isinstance(X, RemoteTable):
            X.release()


def _obstacle_to_one_pass(y: Any, estimators: list[Any], extras: dict[str, Any]) -> str:
    if lacking := [step for model in estimators for step in steps_in(model) if not hasattr(step, "partial_fit")]:
        return f"use only steps that have partial_fit, which {type(lacking[0]).__name__} lacks"
    if y is None:
        return "give a target, without which cvdist cannot use partial_fit"
    given = [name for name, value in extras.items() if value is not None and name != "groups"]
    return f"leave out {' and '.join(given)}, so that partial_fit can be used" if given else ""


def steps_in(model: Any) -> list[Any]:
    steps = [step for _, step in getattr(model, "steps", [("", model)])]
    return [step for step in steps if step is not None and not isinstance(step, str)]
