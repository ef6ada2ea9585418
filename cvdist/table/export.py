"""CSV in which text stays text.

A spreadsheet runs a cell that starts with =, +, -, @, a tab or a carriage return as a formula. Such cells get a
leading apostrophe, unless they are a number or nothing but signs. So that the escape can always be undone, a cell
that already looks escaped gets one more.
"""

from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from cvdist.table import numbers

_RISKY = r"'*(?:[\s\pZ\x0b\x1c-\x1f\x85]*[=+\-@]|[\t\r])"
_HARMLESS = r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?%?|[+-]+|[=@]|-inf"
_QUICK_ROWS = 20_000


def escaped(texts: pd.Series) -> pd.Series:
    risky = _starting_with(texts, _RISKY)
    if not risky.any():
        return texts
    return texts.mask(risky & ~texts.str.strip(" ").str.fullmatch(_HARMLESS, na=False), "'" + texts)


def unescaped(texts: pd.Series) -> pd.Series:
    return texts.mask(_starting_with(texts, "'" + _RISKY), texts.str.slice(1))


def _starting_with(texts: pd.Series, pattern: str) -> np.ndarray:
    """pandas would hand this pattern to Python, cell by cell."""
    found = pc.match_substring_regex(pa.array(texts, pa.large_string()), "^" + pattern)
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def write_csv(frame: pd.DataFrame, file: Path | IO[bytes], header: bool = True) -> None:
    safe = pd.DataFrame({number: _safe(column) for number, (_, column) in enumerate(frame.items())})
    safe.columns = escaped(pd.Series(frame.columns, dtype="str"))
    if len(safe) < _QUICK_ROWS:
        safe.to_csv(file, index=False, header=header, lineterminator="\r\n" if _has_return(safe) else "\n")
    else:
        _write_quickly(pa.Table.from_pandas(safe, preserve_index=False), file, header)


def write_cells(cells: pa.Table, file: IO[bytes], header: bool) -> None:
    """Rows that are in Arrow's form already, and that may be very many."""
    _write_quickly(
        pa.table(
            list(map(_safe_cells, cells.columns)), names=escaped(pd.Series(cells.column_names, dtype="str")).tolist()
        ),
        file,
        header,
    )


def _write_quickly(safe: pa.Table, file: Path | IO[bytes], header: bool) -> None:
    """Arrow is ten times faster than pandas. It quotes either all text or none."""
    try:
        arrow_csv.write_csv(
            safe, rows := pa.BufferOutputStream(), arrow_csv.WriteOptions(include_header=False, quoting_style="none")
        )
    except pa.ArrowInvalid:  # a cell holds a comma, a quote or a line break
        arrow_csv.write_csv(safe, rows := pa.BufferOutputStream(), arrow_csv.WriteOptions(include_header=False))
    with file.open("wb") if isinstance(file, Path) else nullcontext(file) as stream:
        if header:
            stream.write(pd.DataFrame(columns=safe.column_names).to_csv(index=False, lineterminator="\n").encode())
        stream.write(rows.getvalue())


def _safe_cells(cells: pa.ChunkedArray) -> Any:
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return pc.if_else(pc.is_nan(cells), None, cells)
    if pa.types.is_string(cells.type) and numbers.plainly(cells.filter(pc.not_equal(cells, ""))) is not None:
        return cells  # far quicker to find than by a pattern for each cell
    texts = cells.to_pandas()
    return pa.array(_safe(texts.astype(object).where(texts.notna(), np.nan) if texts.dtype != "str" else texts))


def _has_return(frame: pd.DataFrame) -> bool:
    """Python's writer quotes a carriage return only where lines end in one."""
    return any(column.str.contains("\r").any() for _, column in frame.select_dtypes("str").items())


def _safe(column: pd.Series) -> Any:
    if column.dtype.kind in "iufbM":
        return column
    if column.dtype == object:  # None is a value here, and NaN is a blank
        column = column.map(lambda value: value if isinstance(value, float) and value != value else str(value))
    return escaped(column.astype("str"))
