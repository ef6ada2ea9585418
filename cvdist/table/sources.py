"""Opening a table by its path or URL."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa

from cvdist.errors import InputError, nearest
from cvdist.table.delimited import DelimitedFile
from cvdist.table.formats import refuse_other_formats
from cvdist.table.header import column_names, find_header, numbered, start_without_header
from cvdist.table.options import ReadOptions
from cvdist.table.raw import RawTable, folded

BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
STREAM_ROWS = 50_000


def read_table(source: str, options: ReadOptions, wanted: list[str]) -> RawTable:
    """`wanted` are names that the header is expected to hold."""
    with _explaining(source):
        table = _open(source, options, wanted).read().without_empty_rows().without_empty_nameless_columns()
    pa.default_memory_pool().release_unused()  # the parser's buffers are nearly as large as the table
    if not len(table):
        raise InputError(f"{source} has a header but no rows.")
    return table


def stream_table(source: str, options: ReadOptions, wanted: list[str]) -> Iterator[RawTable]:
    with _explaining(source):
        for block in _open(source, options, wanted).stream():
            yield block.without_empty_rows()


@contextmanager
def _explaining(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"There is no file {source}. Paths in a job file are relative to that file.") from error
    except Exception as error:  # each format, compression and file system has errors of its own
        raise InputError(f"Cannot read {source}: {error or type(error).__name__}") from error


def is_plainly_utf8(source: str) -> bool:
    """Whether a file starts with letters outside ASCII that are valid UTF-8, as other encodings' hardly ever are."""
    with _explaining(source):
        system, path = _located(source)
        if not system.isfile(path):
            return False
        with system.open(path, "rb", compression=fsspec.utils.infer_compression(path.lower())) as file:
            text = file.read(2**22).decode(errors="replace")[:-1]
    return not text.isascii() and "\ufffd" not in text


def parquet_files(source: str) -> dict[str, int]:
    """The sizes of a Parquet source's files, by name. Empty for any other source, and for one that is not there."""
    if source.startswith("sklearn:"):
        return {}
    with _explaining(source):
        system, path = _located(source)
        return system.du(path, total=False) if _is_parquet(system, path) and system.exists(path) else {}


def parquet_header(source: str) -> RawTable:
    """Its columns, with no rows."""
    with _explaining(source):
        file = _Parquet(source, *_located(source))
        return RawTable(source, file.dataset.schema.empty_table().select(file.columns), np.arange(0))


def unpacked_parquet_bytes(source: str) -> int:
    """From the files' footers. A table of many repeated values takes more in memory."""
    with _explaining(source):
        files = _Parquet(source, *_located(source)).dataset.get_fragments()
        return sum(group.total_byte_size for file in files for group in file.row_groups)


def _is_parquet(system: Any, path: str) -> bool:
    return path.lower().endswith((".parquet", ".pq")) or ("http" not in system.protocol and system.isdir(path))


def _located(source: str) -> tuple[Any, str]:
    return fsspec.core.url_to_fs(source) if "://" in source else (fsspec.filesystem("file"), source)


def _open(source: str, options: ReadOptions, wanted: list[str]) -> Any:
    if source.startswith("sklearn:"):
        return _Whole(_bundled(source))
    system, path = _located(source)
    if _is_parquet(system, path):
        return _Parquet(source, system, path)
    if path.lower().endswith(WORKBOOKS):
        with system.open(path) as file:
            return _Whole(_sheet(source, file, options, wanted))
    refuse_other_formats(source)
    compression = fsspec.utils.infer_compression(path.lower())
    return DelimitedFile(source, lambda: system.open(path, "rb", compression=compression), options, wanted)


class _Whole:
    def __init__(self, table: RawTable) -> None:
        self.table = table

    def read(self) -> RawTable:
        return self.table

    def stream(self) -> Iterator[RawTable]:
        yield self.table


class _Parquet:
    def __init__(self, source: str, system: Any, path: str) -> None:
        from pyarrow import dataset

        self.source = source
        self.dataset = dataset.dataset(path, filesystem=system, format="parquet", partitioning="hive")
        self.columns = [name for name in self.dataset.schema.names if not name.startswith(("__index_", "__null_dask"))]

    def read(self) -> RawTable:
        cells = self.dataset.to_table(self.columns)
        return RawTable(self.source, cells, np.arange(len(cells)) + 1)

    def stream(self) -> Iterator[RawTable]:
        done = 0
        for batch in self.dataset.to_batches(
            self.columns, batch_size=STREAM_ROWS, batch_readahead=0, fragment_readahead=0
        ):
            yield RawTable(self.source, pa.table(batch), np.arange(len(batch)) + done + 1)
            done += len(batch)


def _bundled(source: str) -> RawTable:
    from sklearn import datasets

    name = source.removeprefix("sklearn:")
    if name not in BUNDLED:
        raise InputError(f"There is no bundled data set {name!r}. {nearest(name, BUNDLED)}")
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    return RawTable(source, pa.Table.from_pandas(frame, preserve_index=False), np.arange(len(frame)) + 1)


def _sheet(source: str, file: Any, options: ReadOptions, wanted: list[str]) -> RawTable:
    book = pd.ExcelFile(file, engine="calamine")
    if options.sheet and options.sheet not in book.sheet_names:
        raise InputError(f"{source} has no sheet {options.sheet!r}. {nearest(options.sheet, book.sheet_names)}")
    sheets = {}
    for name in [options.sheet] if options.sheet else book.sheet_names:
        cells = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
        if top := [list(map(_cell_text, row)) for row in cells.head(300).to_numpy().tolist()]:
            header = min(options.header_row, len(top)) - 1 if options.header_row else find_header(top, wanted)
            sheets[str(name)] = _Sheet(top, header, cells)
    if not sheets:
        raise InputError(f"{source} is empty.")
    tables = {name: sheet for name, sheet in sheets.items() if not any(map(sheet.describes, sheets.values()))} or sheets
    fitting = [name for name, sheet in tables.items() if set(map(folded, wanted)) <= sheet.names]
    if len(fitting) > 1:
        raise InputError(
            f"{source} has several sheets that could be the table: {', '.join(fitting)}. "
            f'Set sheet in [data], such as sheet = "{fitting[0]}".'
        )
    top, header, cells = tables[(fitting or list(tables))[0]]
    start = start_without_header(top, wanted, options, source)
    first = header + 1 if start is None else start
    columns = [_sheet_column(column.tolist()) for _, column in cells.iloc[first:].items()]
    names = column_names(top[header], len(columns), source) if start is None else numbered(len(columns))
    table = pa.table(columns, names=names)
    return RawTable(source, table, np.arange(len(table)) + first + 1, has_header=start is None)


class _Sheet(NamedTuple):
    top: list[list[str]]  # the first rows, as text
    header: int
    cells: pd.DataFrame

    @property
    def names(self) -> set[str]:
        return set(map(folded, self.top[self.header])) - {""}

    def describes(self, other: _Sheet) -> bool:
        """Whether it lists the other's column names: down a column, or across with only a few words under each."""
        listed = max(len(other.names.intersection(map(folded, column))) for column in zip(*self.top))
        across = self.names == other.names and len(self.cells) - self.header <= 4 < len(other.cells) / 5
        return other is not self and (listed >= max(2, min(len(other.names), len(self.top)) / 2) or across)


def _sheet_column(cells: list[Any]) -> pa.Array:
    """Numbers stay numbers where all cells are; any other column is read as the text of a CSV file would be."""
    filled = [None if cell == "" else cell for cell in cells]
    if {type(cell) for cell in filled} - {type(None)} in ({int}, {float}, {int, float}):
        with suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(filled, from_pandas=True)
    return pa.array([_cell_text(cell) or None for cell in cells], pa.string())


def _cell_text(cell: Any) -> str:
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    return "" if pd.isna(cell) else str(cell)
