"""A job's table, read and split. Where the job leaves the split open, a safe one is chosen."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cvdist.errors import InputError
from cvdist.job import earlier_split
from cvdist.job.dataset import Dataset, Labelled, load_dataset, read_files
from cvdist.job.features import read_features, training_columns
from cvdist.job.leaks import records
from cvdist.job.leaks.choice import SplitChoice, choose_split
from cvdist.job.spec import Job
from cvdist.table.column_reader import Column
from cvdist.workflow.config import Messages, SplitRule
from cvdist.workflow.models.preprocess import Features
from cvdist.workflow.splitting import splits


@dataclass
class JobTable:
    """Owns a job's rows, features and hold-out, and what the user should be told of them."""

    dataset: Dataset
    rule: SplitRule
    train: np.ndarray
    test: np.ndarray
    columns: dict[str, Column]
    messages: Messages
    choice: SplitChoice
    X: Any = None  # a frame, or a `RemoteTable`
    kept: pd.DataFrame | None = None
    has_header: bool = True
    split_key: str = ""  # under which the journal notes the choice of split

    def features(self) -> Features:
        kinds = {name: column.kind for name, column in self.columns.items()}
        return Features.of(self.X, self.train, self.dataset.rows.is_classification, self.rule.seed, kinds)

    def without_cells(self) -> JobTable:
        """The files' cells take more memory than the features, and are not needed again."""
        self.kept, self.has_header = self.dataset.kept_columns(), self.dataset.tables[0].has_header
        self.dataset.tables, nothing = [], pd.Series()
        for column in self.columns.values():
            column.values = nothing
        return self


def read_job_table(job: Job, task: str | None, noted: dict[str, Any]) -> JobTable:
    """`noted` holds the splits that earlier attempts chose, by their keys."""
    reader = TableReader(job, task)
    key = earlier_split.note_key(job.spec, reader.files)
    choice = noted.get(key, noted.get(earlier_split.ANY_TABLE))
    table = replace(reader.read(choice and SplitChoice(**choice)), split_key=key).without_cells()
    del reader
    pa.default_memory_pool().release_unused()
    return table


class TableReader:
    """Owns a job's files, which are read once however many splits are tried."""

    def __init__(self, job: Job, task: str | None) -> None:
        self._job, self._task, self._messages = job, task, Messages()
        self.files: list[Labelled] = read_files(job, self._messages)

    def read(self, kept: SplitChoice | None = None) -> JobTable:
        """`kept` is what an earlier attempt chose."""
        split = self._job.spec.split
        if kept is not None and set(kept.group + kept.time) <= set(self.files[0].table.names):
            return self._with_features(self._split(kept))
        table = self._split(SplitChoice())
        is_open = not (split.group or split.time or (split.group is False and split.time is False))
        choice = choose_split(table.dataset, table.columns, table.train, self._job.spec) if is_open else SplitChoice()
        if choice.time and split.time is not False and (split.repeats > 1 or split.folds == "loo"):
            raise InputError(
                f"This table needs a split in time order, because {choice.evidence}. Remove repeats and "
                'folds = "loo" from [split], or set time = false there if the rows are independent.'
            )
        if (choice.group and split.group is not False) or (choice.time and split.time is not False):
            return self._with_features(self._split(choice))
        table = self._with_features(table)
        X, y = (each[: len(table.dataset.tables[0])] for each in (table.X, np.asarray(table.dataset.rows.y)))
        codes = records.record_codes(X, y)
        if not (copies := records.count_repeated(X, y, codes, table.train)):
            return table
        evidence = f"{copies:,} rows are duplicates of others, which is more than chance explains"
        if is_open and split.group is not False:
            return self._with_features(self._split(SplitChoice(records=True, evidence=evidence), codes))
        if count := np.isin(codes[table.test[table.test < len(codes)]], codes[table.train]).sum():
            table.messages.caveats.append(
                f"{count:,} test rows are duplicates of training rows, and flatter the test score."
            )
        return table

    def _split(self, choice: SplitChoice, codes: np.ndarray | None = None) -> JobTable:
        job, messages = self._job_with(choice), deepcopy(self._messages)
        if choice.records and codes is None:
            plain = self._with_features(self._split(SplitChoice()))
            codes = records.record_codes(plain.X, np.asarray(plain.dataset.rows.y))[: len(plain.dataset.tables[0])]
        spec = job.spec
        messages.notes += [choice.explanation] if choice else []
        with choice.explaining_errors():
            dataset = load_dataset(job, self.files, self._task, messages, bool(choice))
            if codes is not None:
                dataset.rows = replace(dataset.rows, groups=np.r_[codes, np.arange(len(codes), dataset.rows.count)])
            declared = spec.split.model_dump(exclude={"group", "time"})
            if dataset.test_file_rows is not None:
                declared["test"] = dataset.test_file_rows
            rule = SplitRule(**declared, seed=spec.seed, groups_are_copies=choice.records)
            train, test = splits.hold_out(dataset.rows, rule)
        return JobTable(dataset, rule, train, test, training_columns(dataset, train, spec), messages, choice)

    def _with_features(self, table: JobTable) -> JobTable:
        spec = self._job_with(table.choice).spec
        table.columns = read_features(table.dataset, table.columns, table.train, spec, table.messages)
        table.X = pd.DataFrame({name: column.values for name, column in table.columns.items()}, copy=False)
        return table

    def _job_with(self, choice: SplitChoice) -> Job:
        spec, chosen = self._job.spec, {"group": choice.group, "time": choice.time}
        split = spec.split.model_copy(update={key: names for key, names in chosen.items() if names})
        return replace(self._job, spec=spec.model_copy(update={"split": split}))
