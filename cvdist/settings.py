"""What scikit-learn has no argument for, set in one context."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from typing import Any

from cvdist.errors import InputError, nearest


@dataclass(frozen=True)
class Options:
    """The settings that `options` describes."""

    share: bool = True
    checkpoint: str | os.PathLike[str] | None = None
    fit_timeout: float | None = None
    time_budget: float | None = None
    race: bool = False
    fast: bool = False
    progress: bool | None = None
    memory_limit: int | None = None
    worker_timeout: float = 600
    retry_failed: bool = False


current: ContextVar[Options] = ContextVar("cvdist_options", default=Options())  # noqa: B039 (frozen)
on_worker: ContextVar[bool] = ContextVar("cvdist_on_worker", default=False)


def seconds(value: float | str, name: str = "The duration") -> float:
    """Read 600, "10m" or "2h" as seconds."""
    from dask.utils import parse_timedelta

    try:
        parsed = float(parse_timedelta(value))
    except ValueError, KeyError, IndexError, TypeError:
        parsed = 0
    if isinstance(value, bool) or not parsed > 0:
        raise InputError(f'{name} must be a positive number of seconds, or text such as "10m"; got {value!r}.')
    return parsed


def size(value: int | str, name: str = "The size") -> int:
    """Read "4GB" as bytes."""
    from dask.utils import parse_bytes

    try:
        parsed = parse_bytes(value)
    except ValueError, TypeError, AttributeError:
        parsed = 0
    if parsed < 10**8:
        raise InputError(f'{name} must be at least 100MB, written like "4GB"; got {value!r}.')
    return parsed


_READERS = {"fit_timeout": seconds, "time_budget": seconds, "worker_timeout": seconds, "memory_limit": size}


@contextmanager
def options(**changes: Any) -> Iterator[Options]:
    """Set how searches inside the `with` block run. Options not named keep their value.

    Parameters
    ----------
    share : bool, default True
        False turns off shared fits and batching, so that each pair is one Dask task.
    checkpoint : path
        A folder in which scores are saved. The same call again computes only what is missing.
    fit_timeout : float or str
        The limit for one pair, in seconds or as text such as "10m". It starts worker processes.
    time_budget : float or str
        How long the search may take. Candidates that do not fit into it are skipped.
    race : bool, default False
        Stop spending folds on candidates that are clearly behind.
    fast : bool, default False
        Give up exact scores for speed. Rough fits pick the winner, and candidates that fall behind are stopped.
    progress : bool
        By default, progress is shown on a terminal or in a notebook. True also writes it to a log.
    memory_limit : int or str
        For each local worker, such as "4GB". It starts worker processes.
    worker_timeout : float or str, default 600
        How long to wait while there is no worker.
    retry_failed : bool, default False
        Run again the pairs that the checkpoint holds as failed.
    """
    known = [field.name for field in fields(Options)]
    for name, value in changes.items():
        if name not in known:
            raise InputError(f"There is no option {name!r}. {nearest(name, known)}")
        if name in _READERS and value is not None:
            changes[name] = _READERS[name](value, name)
    token = current.set(replace(current.get(), **changes))
    try:
        yield current.get()
    finally:
        current.reset(token)
