"""Whether a target holds classes or amounts."""

from typing import Any

import numpy as np
import pandas as pd

from cvdist.errors import InputError, listing
from cvdist.table.column_reader import Column
from cvdist.workflow.config import Messages

MAX_NUMBERED_CLASSES = 10
MAX_CLASSES = 1000
MAX_PADDED_LETTERS = 2_000_000  # NumPy pads every label to the longest


def target_of(name: str, column: Column, task: str | None, messages: Messages) -> tuple[Any, bool]:
    """The target's values, and whether they are classes."""
    values = column.values
    if column.kind == "date":
        raise InputError(f"The target {name!r} holds dates. Predict a number of days instead.")
    if column.kind == "number":
        whole = bool((values % 1 == 0).all())
        if task is None and (reason := _why_amounts(values, whole)):
            messages.notes.append(f"{name} holds {reason}")
        if task == "regression" or (task is None and reason):
            return values.to_numpy(float), False
        if not whole:
            raise InputError(f"The target {name!r} holds fractions, which cannot be classes. Use regression models.")
        values = values.astype(np.int64)
    labels = values.value_counts()
    if len(labels) > MAX_CLASSES or (len(labels) > 20 and len(labels) > len(values) / 2):
        raise InputError(
            f"The target {name!r} has {len(labels):,} different labels in {len(values):,} rows. Is it the right column?"
        )
    shares = listing([f"{str(label)[:80]}: {count / len(values):.1%}" for label, count in labels.items()], 6)
    could_be_amounts = column.kind == "number" and not task and len(labels) > 2
    change = ' Set task = "regression" in [data] if they are amounts.' if could_be_amounts else ""
    messages.notes.append(f"{name} has {len(labels)} classes ({shares}), so this is classification.{change}")
    for label in {"NA", "N/A", "NaN", "nan", "NULL", "null", "?"}.intersection(labels.index):
        messages.caveats.append(
            f'{label!r} counts as a class. If it marks an unknown target, set missing = ["{label}"] in [data].'
        )
    if column.kind == "number":
        return values.to_numpy(), True
    longest = max(map(len, labels.index))
    if longest <= 32 or longest * len(values) <= MAX_PADDED_LETTERS:
        return values.to_numpy(str), True
    codes, distinct = pd.factorize(values)
    return distinct.to_numpy(object)[codes], True


def _why_amounts(values: pd.Series, whole: bool) -> str:
    many = values.head(10_000).nunique() > MAX_NUMBERED_CLASSES or values.nunique() > MAX_NUMBERED_CLASSES
    if not whole or many or 3 * values.nunique() > len(values):
        return "numbers, so this is regression."
    counts = values.value_counts().sort_index()
    tail = counts.loc[counts.idxmax() :].to_numpy()
    thins_out = len(tail) > 2 and (np.diff(tail) <= 2 * np.sqrt(tail[:-1])).all()
    rare_top = counts.iloc[-1] < max(min(10, 0.02 * len(values)), 0.001 * len(values))
    if len(counts) > 3 and counts.index[0] in (0, 1) and thins_out and rare_top:
        return 'counts, so this is regression. Set task = "classification" in [data] if they are classes.'
    return ""
