"""The tasks that describe, pick from and put together the parts of a table that stays on the cluster."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from cvdist.compat.fitting import take_rows
from cvdist.errors import RunError
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import Rows
from cvdist.worker import payload


def _wait_for_pandas() -> None:
    """The package check may be importing it on another thread, and scikit-learn would use the unfinished module."""
    import_module("pandas")


def text_of(table: Any) -> str:
    return Fingerprinter().text_of(table)


def facts(part: Any) -> tuple[int, int, str, Any]:
    from dask.sizeof import sizeof

    return part.shape[0], sizeof(part), text_of(part), getattr(part, "iloc", part)[:0].copy()


def piece(part: Any, digest: str, counts: np.ndarray) -> Any:
    _wait_for_pandas()
    if text_of(part) != digest:
        raise RunError(
            "X gives other rows each time it is computed. Call persist() on the table that X and y "
            "come from, and then choose their columns."
        )
    is_whole = len(counts) == part.shape[0] and (counts == 1).all()
    return part if is_whole else take_rows(part, np.repeat(np.arange(len(counts)), counts))


def gather(pieces: list[Any], order: np.ndarray | None) -> payload.SharedFrames:
    table = pieces[0] if len(pieces) == 1 else _stacked(pieces)
    return _on_disk(table if order is None else take_rows(table, order))


def part_on_disk(table: Any, start: int, rows: int) -> payload.SharedFrames:
    return _on_disk(table.iloc[start : start + rows])


def _on_disk(table: Any) -> payload.SharedFrames:
    shared = payload.SharedFrames(payload.pack(Rows(table, None)))
    _move_to_disk(shared)
    return shared


def _move_to_disk(shared: payload.SharedFrames) -> payload.OnDisk | None:
    from distributed import get_worker

    return shared.move_to_disk(get_worker().local_directory)


def _stacked(pieces: list[Any]) -> Any:
    import pandas as pd

    if not hasattr(pieces[0], "iloc"):
        return sparse.vstack(pieces, format="csr") if sparse.issparse(pieces[0]) else np.concatenate(pieces)
    if pd.DataFrame(pieces[0]).select_dtypes("category").columns.empty:
        return pd.concat(pieces)
    from dask.dataframe.dispatch import concat  # it unites the parts' categories, but takes 70 MB to import

    return concat(pieces)


def call_on(shared: payload.SharedFrames, function: Callable[[Any], Any]) -> Any:
    return function(rows_in(shared))


def rows_in(shared: payload.SharedFrames) -> Any:
    """In a mapping of their own, which ends with them. Frames from another worker arrive in memory."""
    return payload.unpack(_move_to_disk(shared) or shared.frames).X


def answer(packed: payload.Frames, method: str, rows: Any) -> np.ndarray:
    _wait_for_pandas()
    return np.asarray(getattr(payload.unpack(packed), method)(rows.copy()))
