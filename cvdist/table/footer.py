"""Rows at the foot of a table that are not data."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvdist.errors import InputError
from cvdist.table import numbers
from cvdist.table.options import ReadOptions
from cvdist.table.raw import RawTable, is_text

LAST_ROWS = 5
_TOTAL = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|totale|sum|summe|gesamt\w*|average|mean)\b.{0,20}", re.IGNORECASE
)


def without_footer(table: RawTable, options: ReadOptions, notes: list[str]) -> RawTable:
    for _ in range(min(LAST_ROWS, len(table) - 3)):
        (cells,) = table.cells.slice(len(table) - 1).to_pylist()
        last = {name: "" if cell is None else str(cell).strip() for name, cell in cells.items()}
        filled = {name: cell for name, cell in last.items() if cell}
        if len(last) > 1 and list(filled) == table.names[:1] and re.search(r"[^\W\d]\S*[ :]", filled[table.names[0]]):
            notes.append(f"Row {table.lines[-1]} is a remark below the table, and is left out.")
        elif options.totals_row == "keep" or (name := _marks_totals(table, filled)) is None:
            break
        elif options.totals_row is None:
            raise InputError(
                f"{table.place(len(table) - 1, name)}: {last[name]!r} makes this look like a row of totals. "
                'Set totals_row = "drop" in [data] to leave it out, or "keep" if it is data.'
            )
        table = table.keep(np.arange(len(table)) < len(table) - 1)
    return table


def _marks_totals(table: RawTable, filled: dict[str, str]) -> str | None:
    for name, cell in filled.items():
        column = table.cells[name]
        if is_text(column) and _TOTAL.fullmatch(cell) and pc.sum(pc.match_substring(column, cell)).as_py() == 1:
            return name
    sums = {name: _is_sum(table.cells[name]) for name in list(filled)[:50]}
    numeric = [name for name, is_sum in sums.items() if is_sum is not None]
    matching = [name for name in numeric if sums[name]]
    return matching[0] if len(matching) >= min(2, len(numeric)) > 0 and len(table) > 5 else None


def _is_sum(column: pa.ChunkedArray) -> bool | None:
    """Whether the last cell is the sum of those above; None for a column of other things than numbers."""

    def as_numbers(cells: pa.ChunkedArray) -> np.ndarray:
        texts = pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("").combine_chunks()
        spellings = numbers.Spellings(texts)
        return spellings.values("," if spellings.proving(",").any() else ".")

    if not (is_text(column) or pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return None
    *above, last = as_numbers(column.slice(max(0, len(column) - 100)))
    if np.isnan(last):
        return None
    if abs(last) < 0.99 * abs(np.nansum(above)) and len(column) > 100:  # spares reading the whole column
        return False
    if np.count_nonzero(np.nan_to_num(above)) < 3 or abs(last) <= np.nanmax(np.abs(above)):
        return False
    return bool(np.isclose(np.nansum(as_numbers(column)[:-1]), last, rtol=1e-4))
