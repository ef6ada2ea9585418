"""Which row names a table's columns, if any does."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from cvdist.errors import InputError
from cvdist.table.options import ReadOptions
from cvdist.table.raw import NAMELESS, folded


def column_names(header: Iterable[str], width: int, source: str) -> list[str]:
    names = [" ".join(cell.split()) for cell in header]
    names = [name or f"{NAMELESS}{number}" for number, name in enumerate(names + [""] * (width - len(names)))]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{source} has {count} columns named {name!r}. Rename them, or set header_row in [data].")
    return names


def find_header(rows: list[list[str]], wanted: list[str]) -> int:
    """Which of the first rows is the header: titles above it fill fewer cells, and lack the wanted names."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    widest = max(Counter(filter(None, filled)).most_common(1)[0][0], int(np.percentile(filled, 75, method="lower")))
    names = set(map(folded, wanted))
    for number, row in enumerate(rows[:50]):
        if names and names <= set(map(folded, row)) and filled[number] >= min(max(2, widest - 1), widest):
            return number
    return next(number for number, count in enumerate(filled) if count >= max(min(2, widest), widest - 1))


def numbered(width: int) -> list[str]:
    return [str(number) for number in range(1, width + 1)]


def start_without_header(rows: list[list[str]], wanted: list[str], options: ReadOptions, source: str) -> int | None:
    """The first row of data, if no row names the columns. Unless that is declared, `wanted` must be their numbers."""
    if options.header or (options.header is None and options.header_row):
        return None
    start = find_header(rows, [])
    while start and sum(bool(cell.strip()) for cell in rows[start - 1]) > 1:  # rows with gaps, not a title
        start -= 1
    if options.header is False:
        return start
    if not _looks_like_data(rows[start], rows[start + 1 :]) or not _looks_like_data(
        rows[find_header(rows, [])], rows[start + 1 :]
    ):
        return None
    names = list(map(folded, rows[start]))
    if wanted and set(wanted) <= set(numbered(len(names))):
        return start
    target = str(names.index(folded(wanted[0])) + 1) if len(wanted) == 1 and folded(wanted[0]) in names else len(names)
    raise InputError(
        f"{source} seems to have no header: its first row looks like the others. If so, set header = false in [data]. "
        f'The columns are then named 1, 2 and so on, so give the target as a number, such as target = "{target}". '
        "If the first row does name the columns, set header = true."
    )


def _looks_like_data(first: list[str], rest: list[list[str]]) -> bool:
    def is_number(cell: str) -> bool:
        return bool(re.fullmatch(r"[+-]?[\d.,:/ T-]*\d\.?([eE][+-]?\d+)?", cell))

    numbers, recurring = [], 0
    for at, cell in enumerate(each.strip() for each in first):
        below = [row[at].strip() for row in rest if len(row) > at and row[at].strip()]
        if is_number(cell):
            numbers.append(cell)
        elif cell in below:
            recurring += 1
        elif (
            cell not in ("", "?", "NA")
            and below
            and (2 * sum(map(is_number, below)) > len(below) or 4 * len(set(below)) < len(below))
        ):
            return False  # a name above numbers, or above a few labels
    if recurring:  # joined files repeat the header
        return not (first in rest and not numbers) and len(rest) > 3
    steps: Any = np.diff([int(cell) for cell in numbers]) if all(map(str.isdecimal, numbers)) else []
    counts_up = len(steps) > 1 and len(set(steps)) == 1 and steps[0] != 0  # such as 0, 1, 2, or years
    return bool(numbers) and not counts_up and len(rest) > 3
