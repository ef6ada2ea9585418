"""From a job's tables to features, target, groups, times and weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from cvdist.errors import InputError, listing
from cvdist.job.spec import Job
from cvdist.table import columns as table_columns
from cvdist.table.columns import Column
from cvdist.table.footer import without_footer
from cvdist.table.labels import in_known_spelling, settle_case
from cvdist.table.options import Kind
from cvdist.table.raw import RawTable, blank, is_text
from cvdist.table.sources import read_table
from cvdist.workflow.config import Messages, RowMetadata
from cvdist.workflow.splitting.groups import group_codes

MAX_NUMBERED_CLASSES = 10
MAX_CLASSES = 1000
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

    @property
    def test_file_rows(self) -> np.ndarray | None:
        return np.arange(len(self.tables[0]), self.rows.count) if len(self.tables) > 1 else None


class _Roles:
    """The table's own spelling of each column that the job names."""

    def __init__(self, job: Job, table: RawTable) -> None:
        data, split = job.spec.data, job.spec.split
        self.target = table.find(data.target or "target", "the target")
        self.weight = data.weight and table.find(data.weight, "the weight")
        self.time = split.time and table.find(split.time, "the time")
        self.groups = [table.find(name, "the group") for name in split.group]
        self.left_out = {table.find(name, "listed under drop"): "listed under drop" for name in data.drop}
        self.left_out |= dict.fromkeys(self.groups, "the group") | ({self.weight: "the weight"} if self.weight else {})
        if self.target in (self.weight, self.time, *self.groups):
            raise InputError(f"The target {self.target!r} cannot also be the weight, the time or the group.")
        if data.features is None:
            self.features = [name for name in table.names if name != self.target and name not in self.left_out]
        else:
            self.features = list(dict.fromkeys(table.find(name, "listed under features") for name in data.features))
            for name in (name for name in self.features if name == self.target or name in self.left_out):
                raise InputError(
                    f"{name!r} is listed under features, but it is also {self.left_out.get(name, 'the target')}."
                )
            used = {self.target, *self.features, *self.left_out}
            unused = [name for name in table.names if name not in used]
            self.left_out |= dict.fromkeys(unused, "not listed under features")
        self.kinds: dict[str, Kind | None] = dict.fromkeys([*self.features, self.target, *filter(None, [self.time])])
        self.kinds |= dict.fromkeys(self.groups, "category")
        if self.weight:
            self.kinds[self.weight] = "number"
        if self.time and data.date_format:
            self.kinds[self.time] = "date"
        declared = {table.find(name, "listed under types"): kind for name, kind in data.types.items()}
        self.kinds |= {name: kind for name, kind in declared.items() if name in self.kinds}


def load_dataset(job: Job, task: str | None, messages: Messages) -> Dataset:
    data = job.spec.data
    if data.target is None and not data.path.startswith("sklearn:"):
        raise InputError("data.target: this key is required. It names the column to predict.")
    paths = filter(None, [data.path, _test_file(job)])
    tables, numbers, blanks = map(list, zip(*(_labelled_rows(job, path, messages) for path in paths)))
    roles = _Roles(job, tables[0])
    if task == "regression" or _is_truth(tables[0], roles.target):
        roles.kinds[roles.target] = "number" if task == "regression" else "category"
    names = filter(None, [roles.target, roles.time, roles.weight, *roles.groups])
    columns = _converted(job, tables[0], roles, {name: roles.kinds[name] for name in names}, {})
    messages.notes += [column.note for column in columns.values() if column.note]
    for name in (name for name in (roles.target, *roles.groups) if columns[name].kind == "category"):
        columns[name].values = settle_case(tables[0], name, columns[name].values, data)
    for other in tables[1:]:
        kinds: dict[str, Kind | None] = {name: column.kind for name, column in columns.items()}
        more = _converted(job, other, roles, kinds, {name: column.style for name, column in columns.items()})
        for name, column in columns.items():
            values = more[name].values
            values = in_known_spelling(values, column.values, data) if column.kind == "category" else values
            column.values = pd.concat([column.values, values], ignore_index=True)
    known = columns[roles.target].values.notna().to_numpy()  # words such as NA among numbers
    for column in columns.values():
        column.values = column.values[known].reset_index(drop=True)
    tables = [table.keep(flags) for table, flags in zip(tables, np.split(known, [len(tables[0])]))]
    if unlabelled := sum(blanks) + (~known).sum():
        messages.notes.append(f"Rows with no target are left out: {unlabelled:,}.")
    y, is_classification = _target(roles.target, columns[roles.target], task, messages)
    groups = pd.DataFrame({name: columns[name].values for name in roles.groups})
    rows = RowMetadata(
        len(y),
        y,
        is_classification,
        group_codes(groups, messages) if roles.groups else None,
        columns[roles.time].values.to_numpy() if roles.time else None,
        columns[roles.weight].values.to_numpy(float) if roles.weight else None,
    )
    kinds = {name: columns[name].kind if name in columns else roles.kinds[name] for name in roles.features}
    return Dataset(tables, rows, roles.target, kinds, np.concatenate(numbers)[known], roles.left_out)


def _test_file(job: Job) -> str | None:
    test = job.spec.split.test
    is_file = isinstance(test, str) and (
        not job.spec.split.time or test.lower().endswith(_TABLE_SUFFIXES) or "/" in test
    )
    return str(test) if is_file else None


def _labelled_rows(job: Job, path: str, messages: Messages) -> tuple[RawTable, np.ndarray, int]:
    """The rows that have a target, their positions, and how many have none."""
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
    return table, np.flatnonzero(labelled)[: len(table)], int((~labelled).sum())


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
    for name in filter(None, [*roles.groups, roles.time, roles.weight]):
        values = columns[name].values
        bad = ~(values >= 0) if name == roles.weight else values.isna()
        if bad.any():
            needed = "a weight of 0 or more" if name == roles.weight else "a value, to be placed in the split"
            raise InputError(
                f"{table.place(int(bad.argmax()), name)}: every row needs {needed}. Fill it in or remove the row."
            )
    if roles.time and columns[roles.time].kind not in ("number", "date"):
        raise InputError(
            f"{table.place(0, roles.time)}: {columns[roles.time].values.iloc[0]!r} is neither a date nor a number, "
            'so it cannot order the rows. Set date_format in [data], such as "%d %m %Y".'
        )
    return columns


def _target(name: str, column: Column, task: str | None, messages: Messages) -> tuple[Any, bool]:
    values = column.values
    if column.kind == "date":
        raise InputError(f"The target {name!r} holds dates. Predict a number of days instead.")
    if column.kind == "number":
        whole = bool((values % 1 == 0).all())
        distinct = values.head(10_000).nunique() > MAX_NUMBERED_CLASSES or values.nunique() > MAX_NUMBERED_CLASSES
        inferred = "classification" if whole and not distinct and 3 * values.nunique() <= len(values) else "regression"
        if (task or inferred) == "regression":
            if task is None:
                messages.notes.append(f"{name} holds numbers, so this is regression.")
            return values.to_numpy(float), False
        if not whole:
            raise InputError(f"The target {name!r} holds fractions, which cannot be classes. Use regression models.")
        y = values.to_numpy(np.int64)
    else:
        y = values.to_numpy(str)
    labels = pd.Series(y).value_counts()
    if len(labels) > MAX_CLASSES or (len(labels) > 20 and len(labels) > len(y) / 2):
        raise InputError(
            f"The target {name!r} has {len(labels):,} different labels in {len(y):,} rows. Is it the right column?"
        )
    shares = listing([f"{label}: {count / len(y):.1%}" for label, count in labels.items()], 6)
    could_be_amounts = column.kind == "number" and not task and len(labels) > 2
    change = ' Set task = "regression" in [data] if they are amounts.' if could_be_amounts else ""
    messages.notes.append(f"{name} has {len(labels)} classes ({shares}), so this is classification.{change}")
    for label in {"NA", "N/A", "NaN", "nan", "NULL", "null", "?"}.intersection(labels.index):
        messages.caveats.append(
            f'{label!r} counts as a class. If it marks an unknown target, set missing = ["{label}"] in [data].'
        )
    return y, True
