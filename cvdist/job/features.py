"""Reading a job's features. Only training rows decide a column's type, its spelling and whether it is used."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cvdist.job import data_checks
from cvdist.job.dataset import Dataset
from cvdist.job.spec import JobSpec
from cvdist.table.column_reader import Column
from cvdist.table.columns import convert
from cvdist.table.labels import in_known_spelling, settle_case
from cvdist.table.raw import RawTable
from cvdist.workflow.config import Messages


def training_columns(dataset: Dataset, train: np.ndarray, spec: JobSpec) -> dict[str, Column]:
    """Every possible feature, with the values of the training rows in the file's order."""
    table = dataset.tables[0]
    is_training = np.isin(np.arange(len(table)), train)
    columns = convert(table, dataset.kinds, spec.data, rows=is_training)
    data_checks.refuse_gap_codes(dataset, columns, np.flatnonzero(is_training), spec)
    return columns


def read_features(
    dataset: Dataset, columns: dict[str, Column], train: np.ndarray, spec: JobSpec, messages: Messages
) -> dict[str, Column]:
    """Those of `training_columns` that are to be learnt from, with a value for every row of the dataset."""
    table, options = dataset.tables[0], spec.data
    is_training = np.isin(np.arange(len(table)), train)
    positions = np.flatnonzero(is_training)
    messages.notes += [column.note for column in columns.values() if column.note]
    columns = data_checks.usable_columns(dataset, columns, positions, spec, messages)
    training = replace(table, lines=table.lines[positions])
    for name, column in columns.items():
        if column.kind == "category":
            column.values = settle_case(training, name, column.values, options, messages.notes)
    messages.caveats += data_checks.column_caveats(dataset, columns, positions, spec)
    _add_other_rows(dataset, columns, is_training, spec)
    return columns


def _add_other_rows(dataset: Dataset, columns: dict[str, Column], is_training: np.ndarray, spec: JobSpec) -> None:
    table, *test_files = dataset.tables
    kinds = {name: column.kind for name, column in columns.items() if column.every_row is None}
    styles = {name: column.style for name, column in columns.items()}
    rest = {} if is_training.all() else convert(table, kinds, spec.data, styles, ~is_training, same_file=True)
    file_order = np.argsort(np.argsort(~is_training, kind="stable"))
    files = [_read_like(other, columns, spec) for other in test_files]
    for name, column in columns.items():
        more = [found[name].values for found in (rest, *files) if name in found]
        if column.kind == "category":
            more = [in_known_spelling(values, column.values, spec.data) for values in more]
        if name in rest:
            column.values = pd.concat([column.values, more.pop(0)]).take(file_order).reset_index(drop=True)
        elif column.every_row is not None:
            column.every_row[:] = column.every_row[file_order]  # in place, since freed memory is seldom given back
            column.values, column.every_row = pd.Series(column.every_row, copy=False), None
        column.values = pd.concat([column.values, *more], ignore_index=True) if more else column.values


def _read_like(table: RawTable, columns: dict[str, Column], spec: JobSpec) -> dict[str, Column]:
    own = {table.find(name): column for name, column in columns.items()}
    kinds, styles = {n: column.kind for n, column in own.items()}, {n: column.style for n, column in own.items()}
    return dict(zip(columns, convert(table, kinds, spec.data, styles).values()))
