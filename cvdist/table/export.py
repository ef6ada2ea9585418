"""CSV in which text stays text.

A spreadsheet runs a cell that starts with =, +, -, @, a tab or a carriage return as a formula. Such cells get a
leading apostrophe, unless they are a number or nothing but signs. So that the escape can always be undone, a cell
that already looks escaped gets one more.
"""

from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

_RISKY = r"'*(?:\s*[=+\-@]|[\t\r])"
_HARMLESS = r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?%?|[+-]+|[=@]|-inf"
_QUICK_ROWS = 20_000


def escaped(texts: pd.Series) -> pd.Series:
    risky = texts.str.match(_RISKY, na=False)
    if not risky.any():
        return texts
    return texts.mask(risky & ~texts.str.strip(" ").str.fullmatch(_HARMLESS, na=False), "'" + texts)


def unescaped(texts: pd.Series) -> pd.Series:
    return texts.mask(texts.str.match("'" + _RISKY, na=False), texts.str.slice(1))


def write_csv(frame: pd.DataFrame, file: Path | IO[bytes], header: bool = True) -> None:
    safe = pd.DataFrame({number: _safe(column) for number, (_, column) in enumerate(frame.items())})
    safe.columns = escaped(pd.Series(frame.columns, dtype="str"))
    if len(safe) < _QUICK_ROWS:
        safe.to_csv(file, index=False, header=header, lineterminator="\r\n" if _has_return(safe) else "\n")
    else:  # ten times faster, but it puts quotes around all text
        arrow_csv.write_csv(
            pa.Table.from_pandas(safe, preserve_index=False), file, arrow_csv.WriteOptions(include_header=header)
        )


def _has_return(frame: pd.DataFrame) -> bool:
    """Python's writer quotes a carriage return only where lines end in one."""
    return any(column.str.contains("\r").any() for _, column in frame.select_dtypes("str").items())


def _safe(column: pd.Series) -> Any:
    if column.dtype.kind in "iufbM":
        return column
    if column.dtype == object:  # None is a value here, and NaN is a blank
        column = column.map(lambda value: value if isinstance(value, float) and value != value else str(value))
    return escaped(column.astype("str"))
