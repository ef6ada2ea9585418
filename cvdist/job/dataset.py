"""From a job's tables to features, target, groups, times and weights."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from cvdist.errors import InputError
from cvdist.job.spec import Job
from cvdist.job.target import target_of
from cvdist.job.toml_text import line_of
from cvdist.table import columns as table_columns
from cvdist.table import dates
from cvdist.table.column_reader import Column
from cvdist.table.footer import without_footer
from cvdist.table.labels import in_known_spelling, settle_case
from cvdist.table.options import Kind
from cvdist.table.raw import RawTable, blank, is_text
from cvdist.table.sources import read_table
from cvdist.workflow.config import Messages, RowMetadata
from cvdist.workflow.splitting.groups import group_codes

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx", ".xls", ".gz", ".zip", ".bz2", ".xz", ".zst")


@dataclass
class Dataset:
    """A job's labelled rows. Their features are read once the split is known, so that test rows have no say."""

    tables: list[RawTable]  # the data, and the test file if there is one
    rows: RowMetadata
    target: str
    kinds: dict[str, Kind | None]  # of the features, where it is settled
    positions: np.ndarray  # of each row among its file's data rows
    left_out: dict[str, str]  # column -> why
    kept: list[str]  # the columns to copy into the prediction files

    def kept_columns(self) -> pd.DataFrame | None:
        """As they stand in the files."""
        cells = {
            name: [table.cells[table.find(name, "listed under keep")] for table in self.tables] for name in self.kept
        }
        joined = {
            name: pd.concat([part.cast("string").to_pandas() for part in parts], ignore_index=True)
            for name, parts in cells.items()
        }
        return pd.DataFrame(joined) if joined else None

    @property
    def test_file_rows(self) -> np.ndarray | None:
        return np.arange(len(self.tables[0]), self.rows.count) if len(self.tables) > 1 else None


class _Roles:
    """The table's own spelling of each column that the job names."""

    def __init__(self, job: Job, table: RawTable, is_chosen: bool) -> None:
        data, split = job.spec.data, job.spec.split
        self.target = table.find(data.target or "target", "the target")
        self.weight = data.weight and table.find(data.weight, "the weight")
        self.times = [table.find(name, "the time") for name in split.time or ()]
        self.groups = [table.find(name, "the group") for name in split.group or ()]
        self.kept = [table.find(name, "listed under keep") for name in data.keep]
        self.left_out = {table.find(name, "listed under drop"): "listed under drop" for name in data.drop}
        self.left_out |= {name: "listed under keep" for name in self.kept if name != self.target}
        self.left_out |= dict.fromkeys(self.groups, "the group") | ({self.weight: "the weight"} if self.weight else {})
        if self.target in (self.weight, *self.times, *self.groups):
            raise InputError(f"The target {self.target!r} cannot also be the weight, the time or the group.")
        if data.features is None:
            self.features = [name for name in table.names if name != self.target and name not in self.left_out]
        else:
            self.features = list(dict.fromkeys(table.find(name, "listed under features") for name in data.features))
            self.features = [name for name in self.features if not (is_chosen and name in self.groups)]
            for name in set(self.kept).intersection(self.features).difference(self.groups):
                del self.left_out[name]
            for name in (name for name in self.features if name == self.target or name in self.left_out):
                raise InputError(
                    f"{name!r} is listed under features, but it is also {self.left_out.get(name, 'the target')}."
                )
            used = {self.target, *self.features, *self.left_out}
            unused = [name for name in table.names if name not in used]
            self.left_out |= dict.fromkeys(unused, "not listed under features")
        self.kinds: dict[str, Kind | None] = dict.fromkeys([*self.features, self.target, *self.times])
        self.kinds |= dict.fromkeys(self.groups, "category")
        if self.weight:
            self.kinds[self.weight] = "number"
        if len(self.times) == 1 and data.date_format:
            self.kinds[self.times[0]] = "date"
        elif len(self.times) == 1 and isinstance(split.gap, int | float) and _are_integers(table, self.times[0]):
            self.kinds[self.times[0]] = "number"  # also where they could be dates, such as 20180101
        declared = {table.find(name, "listed under types"): kind for name, kind in data.types.items()}
        self.kinds |= {name: kind for name, kind in declared.items() if name in self.kinds}


class Labelled(NamedTuple):
    """A file's rows that have a target, their positions, and how many have none."""

    table: RawTable
    positions: np.ndarray
    blanks: int


def read_files(job: Job, messages: Messages) -> list[Labelled]:
    _insist_on_a_target(job)
    return [_labelled_rows(job, path, messages) for path in filter(None, [job.spec.data.path, test_file_of(job)])]


def check_column_names(job: Job, header: RawTable) -> None:
    """What can be refused without reading any rows."""
    _insist_on_a_target(job)
    _Roles(job, header, is_chosen=False)


def _insist_on_a_target(job: Job) -> None:
    if job.spec.data.target is None and not job.spec.data.path.startswith("sklearn:"):
        raise InputError("data.target: this key is required. It names the column to predict.")


def load_dataset(
    job: Job, files: list[Labelled], task: str | None, messages: Messages, is_chosen: bool = False
) -> Dataset:
    """With `is_chosen`, the job's group or time is cvdist's own choice, which does not apply to a test file."""
    data, tables = job.spec.data, [each.table for each in files]
    roles = _Roles(job, tables[0], is_chosen)
    if task == "regression" or _is_truth(tables[0], roles.target):
        roles.kinds[roles.target] = "number" if task == "regression" else "category"
    names = filter(None, [roles.target, *roles.times, roles.weight, *roles.groups])
    columns = _converted(job, tables[0], roles, {name: roles.kinds[name] for name in names}, {})
    messages.notes += [column.note for name, column in columns.items() if column.note and name not in roles.features]
    for name in (name for name in (roles.target, *roles.groups) if columns[name].kind == "category"):
        columns[name].values = settle_case(tables[0], name, columns[name].values, data, messages.notes)
    for other in tables[1:]:
        shared = {name: each for name, each in columns.items() if not is_chosen or name in (roles.target, roles.weight)}
        kinds: dict[str, Kind | None] = {name: column.kind for name, column in shared.items()}
        more = _converted(job, other, roles, kinds, {name: column.style for name, column in shared.items()})
        for name, column in shared.items():
            values = more[name].values
            values = in_known_spelling(values, column.values, data) if column.kind == "category" else values
            column.values = pd.concat([column.values, values], ignore_index=True)
    known = columns[roles.target].values.notna().to_numpy()  # words such as NA among numbers
    for column in columns.values():
        column.values = column.values[known[: len(column.values)]].reset_index(drop=True)
    tables = [table.keep(flags) for table, flags in zip(tables, np.split(known, [len(tables[0])]))]
    if unlabelled := sum(each.blanks for each in files) + (~known).sum():
        messages.notes.append(f"Rows with no target are left out: {unlabelled:,}.")
    y, is_classification = target_of(roles.target, columns[roles.target], task, messages)
    rows = RowMetadata(
        len(y),
        y,
        is_classification,
        _continued(_groups(roles.groups, columns, messages), len(y)) if roles.groups else None,
        _continued(_times(tables, roles.times, columns), len(y)) if roles.times else None,
        columns[roles.weight].values.to_numpy(float) if roles.weight else None,
    )
    kinds = {name: columns[name].kind if name in columns else roles.kinds[name] for name in roles.features}
    positions = np.concatenate([each.positions for each in files])[known]
    return Dataset(tables, rows, roles.target, kinds, positions, roles.left_out, roles.kept)


def _groups(names: list[str], columns: dict[str, Column], messages: Messages) -> np.ndarray:
    groups = pd.DataFrame({name: columns[name].values for name in names})
    for name in groups.columns[groups.isna().any()]:
        messages.notes.append(f"{groups[name].isna().sum():,} rows have no {name}, so each is a group by itself.")
        groups[name] = groups[name].fillna("\0" + groups.index.to_series().astype("str"))
    return group_codes(groups, messages)


def _times(tables: list[RawTable], names: list[str], columns: dict[str, Column]) -> np.ndarray:
    first = columns[names[0]]
    times = first.values if len(names) == 1 else dates.from_parts([columns[name].values for name in names])
    if len(names) == 1 and first.kind not in ("number", "date"):
        raise InputError(
            f"{tables[0].place(0, names[0])}: {times.iloc[0]!r} is neither a date nor a number, "
            'so it cannot order the rows. Set date_format in [data], such as "%d %m %Y".'
        )
    if times.isna().any():
        row = int(times.isna().argmax())
        place = (
            tables[0].place(row, names[0]) if row < len(tables[0]) else tables[1].place(row - len(tables[0]), names[0])
        )
        order = (
            f" {', '.join(names)} are read as year, month, day and hour, or as a date and a time." if names[1:] else ""
        )
        raise InputError(f"{place}: every row needs a time. Fill it in or remove the row.{order}")
    return times.to_numpy()


def _continued(values: np.ndarray, count: int) -> np.ndarray:
    """A test file's rows come after all others, each by itself."""
    return values if len(values) == count else np.r_[values, values.max() + np.arange(1, count - len(values) + 1)]


def _are_integers(table: RawTable, name: str) -> bool:
    return all(str(cell).strip().isdigit() for cell in table.cells[name][:100].to_pylist())


def test_file_of(job: Job) -> str | None:
    test = job.spec.split.test
    if isinstance(test, str) and re.fullmatch(r"0?\.\d+|0", test):
        line = line_of("split.test", job.text)
        raise InputError(f'test = "{test}" in [split] is text. Write {float(test):g} without quotes.{line}')
    is_file = isinstance(test, str) and (
        not job.spec.split.time or test.lower().endswith(_TABLE_SUFFIXES) or "/" in test
    )
    return str(test) if is_file else None


def _labelled_rows(job: Job, path: str, messages: Messages) -> Labelled:
    data = job.spec.data
    table = read_table(job.locate(path), data, [data.target] if data.target else [])
    messages.notes += table.notes
    cells = table.cells[table.find(data.target or "target", "the target")]
    labelled = ~blank(cells)
    if data.missing and is_text(cells):
        labelled &= ~pc.is_in(pc.utf8_trim_whitespace(cells), pc.cast(data.missing, cells.type)).to_numpy()
    if not labelled.any():
        raise InputError(f"The target {data.target!r} is empty in every row of {table.source}.")
    table = without_footer(table.keep(labelled), data, messages.notes)
    return Labelled(table, np.flatnonzero(labelled)[: len(table)], int((~labelled).sum()))


def _is_truth(table: RawTable, name: str) -> bool:
    return any(str(cell).strip().lower() in ("true", "false") for cell in table.cells[name][:1000].to_pylist())


def _converted(
    job: Job, table: RawTable, roles: _Roles, kinds: dict[str, Kind | None], styles: Any
) -> dict[str, Column]:
    own = {name: table.find(name) for name in kinds}
    found = table_columns.convert(
        table, {own[name]: kind for name, kind in kinds.items()}, job.spec.data, {own[n]: s for n, s in styles.items()}
    )
    columns = {name: found[own[name]] for name in kinds}
    if roles.weight and (bad := ~(columns[roles.weight].values >= 0)).any():
        place = table.place(int(bad.argmax()), roles.weight)
        raise InputError(f"{place}: every row needs a weight of 0 or more. Fill it in or remove the row.")
    return columns
