"""A table as it stands in its file: named columns of cells, not yet understood."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvdist.errors import InputError, nearest


def folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFC", name).strip().casefold())


def is_text(column: Any) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def blank(column: Any) -> np.ndarray:
    flags = pc.equal(pc.utf8_trim_whitespace(column), "") if is_text(column) else pc.is_null(column, nan_is_null=True)
    return flags.fill_null(True).to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class RawTable:
    """The cells of a file, with what is needed to point at one in a message."""

    source: str
    cells: pa.Table
    lines: np.ndarray  # each row's number as a spreadsheet would show it
    separator: str = ""
    notes: tuple[str, ...] = ()
    has_header: bool = True

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def names(self) -> list[str]:
        return self.cells.column_names

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(folded(name), []).append(name)
        return found

    def column(self, name: str) -> RawTable:
        return replace(self, cells=pa.table({name: self.cells[name]}))

    def keep(self, flags: np.ndarray) -> RawTable:
        if flags.all():
            return self
        if flags[: flags.sum()].all():  # dropping only the last rows needs no copy
            return replace(self, cells=self.cells.slice(0, flags.sum()), lines=self.lines[flags])
        return replace(self, cells=self.cells.filter(flags), lines=self.lines[flags])

    def followed_by(self, later: RawTable) -> RawTable:
        return replace(self, cells=pa.concat_tables([self.cells, later.cells]), lines=np.r_[self.lines, later.lines])

    def find(self, name: str, role: str = "") -> str:
        """The column of that name, in whatever letter case."""
        matches = self._spellings.get(folded(name), [])
        matches = [name] if name in matches else matches
        if len(matches) != 1:
            raise InputError(
                f"{self.source} has no column {name!r}{role and f' ({role})'}. {nearest(name, self.names)}"
            )
        return matches[0]

    def place(self, row: int, name: str) -> str:
        return f"{self.source}, row {self.lines[row]}, column {name!r}"

    def without_empty_rows(self) -> RawTable:
        """Also without repeats of the header, which joining files leaves behind."""
        keep = np.ones(len(self), dtype=bool)
        for matches in (lambda cells, _: blank(cells), *([_repeats_name] if self.has_header else [])):
            rows = np.arange(len(self))
            for name in self.names:
                column = self.cells[name] if len(rows) == len(self) else self.cells[name].take(rows)
                if not len(rows := rows[matches(column, name)]):
                    break
            keep[rows] = False
        return self.keep(keep)

    def without_empty_nameless_columns(self) -> RawTable:
        empty = [name for name in self.names if name.startswith(NAMELESS) and blank(self.cells[name]).all()]
        return replace(self, cells=self.cells.drop_columns(empty))


NAMELESS = "Unnamed: "


def _repeats_name(cells: Any, name: str) -> np.ndarray:
    if name.startswith(NAMELESS):
        return blank(cells)
    if not is_text(cells):
        return np.zeros(len(cells), dtype=bool)
    return pc.equal(cells, name).fill_null(False).to_numpy(zero_copy_only=False)
