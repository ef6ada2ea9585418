"""Catching the warnings of each fit, under the driver's filters, also where threads fit side by side."""

import pickle
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import cloudpickle

from cvdist.pairs import CapturedWarning
from cvdist.usercode import file_of

PackedFilters = list[tuple[str, bytes]]

_thread = threading.local()


def pack_filters() -> PackedFilters:
    """The filters one by one, because a worker may not have the package that a category comes from."""
    packed = []
    for entry in warnings.filters:
        with suppress(Exception):  # a filter that cannot travel only lets more warnings through
            packed.append((entry[2].__module__.partition(".")[0], cloudpickle.dumps(entry)))
    return packed


def unpack_filters(packed: PackedFilters) -> list[Any]:
    filters = []
    for package, entry in packed:
        if package in sys.modules:
            with suppress(Exception):  # as above
                filters.append(pickle.loads(entry))
    return filters


@contextmanager
def diverted(filters: list[Any]) -> Iterator[None]:
    """Send this process's warnings to whichever `collecting` block their thread is in."""
    with warnings.catch_warnings():
        show_elsewhere = warnings.showwarning

        def show(message: Any, category: Any, filename: str, lineno: int, *rest: Any) -> None:
            caught = getattr(_thread, "caught", None)
            if caught is None:
                show_elsewhere(message, category, filename, lineno, *rest)
            elif (category, filename, lineno) not in caught:
                warning = CapturedWarning(category, str(message), filename, lineno, _module_at(filename))
                caught[category, filename, lineno] = warning

        # Whether to show a repeat is decided on the driver, which has to count them all.
        kept = [entry if entry[0] in ("error", "ignore") else ("always", *entry[1:]) for entry in filters]
        warnings.filters[:] = kept  # type: ignore[index]
        warnings.simplefilter("always", append=True)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


@contextmanager
def collecting() -> Iterator[dict[Any, CapturedWarning]]:
    outer = getattr(_thread, "caught", None)
    _thread.caught = {}
    try:
        yield _thread.caught
    finally:
        _thread.caught = outer


def repeat(caught: dict[Any, CapturedWarning]) -> None:
    """Count warnings that shared work has raised as the current pair's too."""
    _thread.caught.update(caught)


@cache
def _module_at(filename: str) -> str:
    return next((name for name, module in list(sys.modules.items()) if file_of(module) == filename), filename)
