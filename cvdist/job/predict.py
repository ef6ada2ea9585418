"""`cvdist predict`: new rows through the saved model, a few partitions at a time, so that memory stays level."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, combinations, islice
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from cvdist.cluster.choice import usable_cores
from cvdist.errors import InputError
from cvdist.files import replacing
from cvdist.job.answers import answers_for
from cvdist.job.new_rows import FeatureReader
from cvdist.job.toml_text import validate
from cvdist.results import folder as run_folder
from cvdist.results.tables import belief_columns
from cvdist.table.export import write_cells
from cvdist.table.footer import LAST_ROWS, without_footer
from cvdist.table.options import ReadOptions
from cvdist.table.raw import RawTable
from cvdist.table.sources import is_plainly_utf8, stream_table

MAX_PARTITIONS_AT_ONCE = 8
DASK_IMPORT_SECONDS = 1.5  # predictions that take less are made without dask-ml
_STYLES = ("decimal", "day_first")
_LAYOUT = ("header", "header_row", "sheet", "separator", "encoding", "quotes")


def predict(folder: Path, source: str, out: Path, reading: dict[str, Any]) -> list[str]:
    """Write the predictions, and return what the user should be told."""
    summary = run_folder.finished_summary(folder)
    if out.resolve() in {Path(source).resolve(), *((folder / name).resolve() for name in run_folder.FILES)}:
        raise InputError(f"--out would overwrite {out}. Choose another file.")
    if out.suffix.lower() not in (".csv", ".parquet", ".pq") or out.is_dir():
        raise InputError(f"--out must name a .csv or .parquet file; got {out}.")
    columns, saved = run_folder.read_inputs(folder)["columns"], summary["reading"]
    if not columns:
        raise InputError(
            f"{folder} was not trained on a table of named columns. Use cvdist.load(...).model from Python."
        )
    for column in columns.values():  # these two yield to what the new file shows
        column["style"] = {key: saved[key] for key in _STYLES if saved.get(key) is not None} | column["style"]
        column["style"]["may_be_answers"] = set(column.get("range", ())) <= {0, 1}
    options, blocks = _open_as_in_training(source, saved, reading, list(columns))
    reader = FeatureReader(columns, options)
    model, rows, seconds = run_folder.load_model(folder), 0, 0.0
    first = next(blocks)
    reader.check_columns(first)
    notes = list(first.notes)
    blocks = _without_footer(first, blocks, options, notes)
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as draft, draft.open("wb") as file, _Writer(file, out.suffix.lower() != ".csv") as writer:
        for wave in _waves(blocks):
            features = list(map(reader.read, wave))
            began = time.perf_counter()
            found = answers_for(model, features, on_dask=seconds >= DASK_IMPORT_SECONDS)
            seconds += time.perf_counter() - began
            for block, X, answers in zip(wave, features, found):
                writer.write(block, X, answers)
                rows += len(block)
        if not rows:
            raise InputError(f"{source} has a header but no rows.")
        reader.refuse_blank_columns(source)
    return [*notes, *reader.messages(), f"Wrote {rows:,} predictions to {out}."]


def _open_as_in_training(
    source: str, saved: dict[str, Any], given: dict[str, Any], names: list[str]
) -> tuple[ReadOptions, Iterator[RawTable]]:
    """The new file under the training file's settings, less the fewest that keep its columns from being found."""
    saved = {key: value for key, value in saved.items() if value is not None and key not in _STYLES}
    if "encoding" in saved and is_plainly_utf8(source):
        del saved["encoding"]
    layout, errors = [key for key in _LAYOUT if key in saved], []
    for left_out in chain.from_iterable(combinations(layout, count) for count in range(len(layout) + 1)):
        options = validate({key: saved[key] for key in saved if key not in left_out} | given, "--data", ReadOptions)
        try:
            first = next(blocks := stream_table(source, options, names))
            for name in names:
                first.find(name, "which the model needs")
        except InputError as error:
            errors.append(error)
        else:
            return options, chain([first], blocks)
    raise errors[-1]


def _without_footer(
    held: RawTable, rest: Iterator[RawTable], options: ReadOptions, notes: list[str]
) -> Iterator[RawTable]:
    """Each block is held back until the next shows that the table goes on."""
    for block in rest:
        if min(len(held), len(block)) < 2 * LAST_ROWS:
            held = held.followed_by(block)
        else:
            yield held
            held = block
    if len(held):
        yield without_footer(held, options, notes)


def _waves(blocks: Iterator[RawTable]) -> Iterator[list[RawTable]]:
    while wave := list(islice(blocks, max(2, min(usable_cores(), MAX_PARTITIONS_AT_ONCE)))):
        yield wave


class _Writer(ExitStack):
    def __init__(self, file: IO[bytes], as_parquet: bool) -> None:
        super().__init__()
        self.file, self.as_parquet = file, as_parquet
        self.parquet: Any = None
        self.names: list[str] | None = None

    def write(self, block: RawTable, features: pd.DataFrame, answers: dict[str, Any]) -> None:
        first = self.names is None
        if self.names is None:
            self.names = block.without_empty_nameless_columns().names
        added = {"prediction": answers["predict"].ravel(), **belief_columns(answers)}
        cells = block.cells.select(self.names)
        suffix = "_input"
        while any(name + suffix in self.names for name in added):
            suffix += "_"
        cells = cells.rename_columns([name + suffix if name in added else name for name in self.names])
        if not self.as_parquet:
            for name, values in added.items():
                cells = cells.append_column(name, pa.array(values))
            write_cells(cells, self.file, header=first)
            return
        for name, values in features.items():  # numbers and dates as such, not as the text that they were
            if name in cells.column_names and values.dtype.kind in "ifM" and pa.types.is_string(cells[name].type):
                typed = pa.array(values if values.dtype.kind == "M" else values.astype(float))
                cells = cells.set_column(cells.column_names.index(name), name, typed)
        for name, values in added.items():
            cells = cells.append_column(name, pa.array(values))
        if first:
            from pyarrow.parquet import ParquetWriter

            self.parquet = self.enter_context(ParquetWriter(self.file, cells.schema.remove_metadata()))
        self.parquet.write_table(cells)
