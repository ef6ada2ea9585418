"""The split for a job that declares neither `group` nor `time`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np

from cvdist.errors import InputError
from cvdist.job.dataset import Dataset
from cvdist.job.leaks.likeness import target_matrix
from cvdist.job.leaks.serial import clocks_in, find_serial
from cvdist.job.leaks.subjects import find_subject
from cvdist.job.spec import JobSpec
from cvdist.table.column_reader import Column
from cvdist.table.columns import convert

LEAST_ROWS = 20
MAX_UNUSED_COLUMNS = 50


@dataclass
class SplitChoice:
    """What cvdist chose to keep apart, and why. All empty for a random split."""

    group: list[str] = field(default_factory=list)
    time: list[str] = field(default_factory=list)
    records: bool = False
    evidence: str = ""

    def __bool__(self) -> bool:
        return bool(self.group or self.time or self.records)

    @property
    def explanation(self) -> str:
        how = f"Rows of one {self.group[0]} stay" if self.group else "Copies of a record stay"
        what = "Every split is in time order" if self.time else f"{how} on one side of every split"
        return (
            f"{what}, because {self.evidence}. A random split would flatter the scores. "
            f"To undo this, set {'time' if self.time else 'group'} = false in [split]."
        )

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """The user did not ask for this split, so an error that it may have caused says where it came from."""
        try:
            yield
        except InputError as error:
            if not self:
                raise
            raise InputError(f"{error}\n{self.explanation}") from error


def choose_split(dataset: Dataset, features: dict[str, Column], train: np.ndarray, spec: JobSpec) -> SplitChoice:
    """From the training rows of a random split alone, so that its test rows have no say in whether it stands."""
    if len(train) < LEAST_ROWS:
        return SplitChoice()
    table, columns = dataset.tables[0], dict(features)
    is_training = np.isin(np.arange(len(table)), train)
    unused = [name for name, why in dataset.left_out.items() if name not in columns and why != "the weight"]
    for name in unused[:MAX_UNUSED_COLUMNS]:  # dropping a subject's column does not stop the leak
        with suppress(InputError):  # it may have been dropped for being unreadable
            columns |= convert(table, {name: None}, spec.data, rows=is_training)
    columns = {name: columns[name] for name in table.names if name in columns}
    target, clocks = target_matrix(dataset.rows[np.flatnonzero(is_training)]), clocks_in(columns)
    serial = find_serial(clocks, columns, target)
    subject = find_subject(columns, target, {name for clock in clocks for name in clock.names})
    # A few long series are there to be forecast. Many short ones stand for others of their kind.
    if subject and not (serial and serial.instants > subject.codes.max() + 1 and not subject.fixes_the_target):
        return SplitChoice(group=[subject.name], evidence=subject.evidence)
    return SplitChoice(time=serial.names, evidence=serial.evidence) if serial else SplitChoice()
