"""Looking the columns over for the mistakes that flatter a model. Only training rows are consulted."""

import re

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from cvdist.errors import InputError
from cvdist.job.dataset import Dataset
from cvdist.job.spec import JobSpec
from cvdist.table.columns import Column
from cvdist.workflow.config import Messages, RowMetadata

SAMPLE = 4000
ALMOST_ALONE = {True: 0.7, False: 0.9}  # the share of variance explained, for classes and for amounts
MIN_IDENTIFIERS = 20
_IDENTIFIER = re.compile(
    r"(.*[ _.-])?(id|uuid|guid)|id[ _.-].*|index|idx|row([ _.]?(names?|num|number|no))?|unnamed: \d+", re.IGNORECASE
)
_SERIAL = re.compile(r"(.*[ _.-])?(no|nr|num|number|#|key|seq|serial|line|obs|record|n)\.?", re.IGNORECASE)
_ENTITY = re.compile(r"customer|client|patient|subject|user|person|participant|account|household|device", re.IGNORECASE)


def usable_columns(
    dataset: Dataset, columns: dict[str, Column], positions: np.ndarray, spec: JobSpec, messages: Messages
) -> dict[str, Column]:
    """Without identifiers and empty columns, and with free text marked as such."""
    table, sample, usable = dataset.tables[0], _sample(len(positions)), {}
    declared = set(map(table.find, [*spec.data.types, *filter(None, [spec.split.time])]))
    for name, column in columns.items():
        if column.kind == "category" and name not in declared and _is_free_text(column.values.iloc[sample]):
            column.kind = "text"
            messages.notes.append(f"{name} is free text.")
        messages.caveats += _split_hints(name, column, column.values, dataset.rows)
        if (
            spec.data.features is None
            and name not in declared
            and (reason := _useless(name, column, column.values, positions))
        ):
            dataset.left_out[name] = reason
            messages.notes.append(
                f"{name} is left out: it is {reason}. To use it, give it a type under types in [data]."
            )
        else:
            usable[name] = column
    if not usable:
        reasons = "; ".join(f"{name} is {reason}" for name, reason in dataset.left_out.items())
        raise InputError(
            f"No column is left to learn from ({reasons or 'there is only the target'}). List features in [data]."
        )
    return usable


def column_caveats(dataset: Dataset, columns: dict[str, Column], positions: np.ndarray) -> list[str]:
    """What looks wrong with the columns that are used."""
    sample, found = _sample(len(positions)), []
    rows = dataset.rows[positions[sample]]
    for name, column in columns.items():
        if column.kind == "number" and rows.times is None and _is_whole_and_rising(column.values):
            found.append(f"{name} rises with every row. If it only numbers the rows, list it under drop in [data].")
        explained = _explained_alone(column, column.values.iloc[sample], rows)
        if explained > ALMOST_ALONE[rows.is_classification]:
            found.append(
                f"{name} predicts {dataset.target} almost alone ({explained:.0%} of its variation). If it is recorded "
                "after the outcome, it is a leak: list it under drop in [data]."
            )
    return found


def _sample(count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:SAMPLE])


def _is_free_text(values: pd.Series) -> bool:
    texts = values.dropna()
    return len(texts) > 0 and texts.nunique() > max(20, 0.3 * len(texts)) and texts.str.count(r"\s+").mean() >= 2


def _named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name) or re.search(r"[a-z](Id|ID)$", name))


def _useless(name: str, column: Column, values: pd.Series, positions: np.ndarray) -> str:
    present = values.dropna()
    if present.empty:
        return "empty"
    if column.kind in ("date", "text") or (column.kind == "number" and not (present.head(1000) % 1 == 0).all()):
        return ""
    distinct = present.nunique()
    if distinct <= MIN_IDENTIFIERS and distinct < len(values):
        return ""
    if column.kind == "number" and distinct == len(values) >= 10:
        dense = np.ptp(present.to_numpy()) <= 1.1 * (positions.max() + 1) + 1  # in order, or shuffled afterwards
        counts_up = (np.diff(present.to_numpy()[np.argsort(positions)]) > 0).all()
        if dense or (counts_up and _SERIAL.fullmatch(name)):
            return "a row number"
    if _named_as_identifier(name) or (
        column.kind == "category" and distinct > max(MIN_IDENTIFIERS, 0.9 * len(present))
    ):
        return "an identifier"
    return ""


def _is_whole_and_rising(values: pd.Series) -> bool:
    """Like a row number, but with gaps too wide to be sure."""
    return bool(len(values) >= 10 and values.is_monotonic_increasing and values.is_unique and (values % 1 == 0).all())


def _split_hints(name: str, column: Column, values: pd.Series, rows: RowMetadata) -> list[str]:
    if column.kind == "date" and rows.times is None:
        return [
            f'{name} holds dates, yet rows are split at random. To predict the future, set time = "{name}" in [split].'
        ]
    named = _named_as_identifier(name) or _ENTITY.fullmatch(name)
    if rows.groups is not None or column.kind not in ("number", "category") or not (named or column.kind == "category"):
        return []
    distinct, count = values.nunique(), values.count()
    many = distinct >= (10 if named else max(50, count / 50))
    if many and count >= 1.3 * distinct:
        return [
            f"{name} looks like a repeated identifier ({distinct:,} values in {count:,} rows), and they fall on "
            f'both sides of the splits. To predict for new ones, set group = "{name}" in [split].'
        ]
    return []


def _explained_alone(column: Column, values: pd.Series, rows: RowMetadata) -> float:
    """R² of a small tree on this one column, fitted on the even rows and scored on the odd."""
    if column.kind == "text" or rows.count < 40 or rows.y is None:
        return 0.0
    y = (pd.get_dummies(rows.y) if rows.is_classification else pd.DataFrame(rows.y)).to_numpy(float)
    if column.kind == "category":
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        means = pd.Series(y[::2] @ np.arange(1, y.shape[1] + 1)).groupby(codes[::2]).mean()
        x = means.reindex(codes).fillna(means.mean()).to_numpy()
    else:
        x = values.rank(method="dense").fillna(0).to_numpy()
    with config_context(skip_parameter_validation=True):
        tree = DecisionTreeRegressor(max_depth=6, min_samples_leaf=3).fit(x[::2, None], y[::2])
        error = y[1::2] - tree.predict(x[1::2, None]).reshape(-1, y.shape[1])
    variation = ((y[1::2] - y[1::2].mean(axis=0)) ** 2).sum()
    return float(1 - (error**2).sum() / variation) if variation else 0.0


def duplicate_caveats(dataset: Dataset, frame: pd.DataFrame, train: np.ndarray, test: np.ndarray) -> list[str]:
    hashes = pd.util.hash_pandas_object(frame, index=False) ^ pd.util.hash_pandas_object(
        pd.Series(dataset.rows.y), index=False
    )
    if count := int(hashes.iloc[test].isin(hashes.iloc[train]).sum()):
        return [
            f"{count:,} of the {len(test):,} test rows are duplicates of training rows. If they are repeated records, "
            "they flatter the test score."
        ]
    return []
