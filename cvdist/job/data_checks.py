"""Looking the columns over for the mistakes that flatter a model. Only training rows are consulted."""

import re

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from cvdist.errors import InputError, listing, toml_list
from cvdist.job.dataset import Dataset
from cvdist.job.spec import JobSpec
from cvdist.table.column_reader import Column
from cvdist.workflow.config import Messages, RowMetadata
from cvdist.workflow.models.preprocess import is_free_text

SAMPLE = 4000
ALMOST_ALONE = {True: 0.7, False: 0.9}  # the share of variance explained, for classes and for amounts
MIN_IDENTIFIERS = 20
FAR = 2  # times the range of the other values
_IDENTIFIER = re.compile(
    r"(.*[ _.-])?(id|uuid|guid)|id[ _.-].*|index|idx|row([ _.]?(names?|num|number|no))?|unnamed: \d+", re.IGNORECASE
)
_SERIAL = re.compile(r"(.*[ _.-])?(no|nr|num|number|#|key|seq|serial|line|obs|record|n)\.?", re.IGNORECASE)
_ENTITY = re.compile(
    r"(customer|client|patient|subject|user|person|participant|account|household|device)([ _.]?(no|nr|number)\.?)?",
    re.IGNORECASE,
)


def usable_columns(
    dataset: Dataset, columns: dict[str, Column], positions: np.ndarray, spec: JobSpec, messages: Messages
) -> dict[str, Column]:
    """Without identifiers and empty columns, and with free text marked as such."""
    table, sample, usable = dataset.tables[0], _sample(len(positions)), {}
    declared = set(map(table.find, [*spec.data.types, *(spec.split.time or ())]))
    for name, column in columns.items():
        if column.kind == "category" and name not in declared and is_free_text(column.values.iloc[sample]):
            column.kind = "text"
            messages.notes.append(f"{name} is free text.")
        messages.caveats += _split_hints(name, column, dataset.rows, spec)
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


def column_caveats(dataset: Dataset, columns: dict[str, Column], positions: np.ndarray, spec: JobSpec) -> list[str]:
    """What looks wrong with the columns that are used."""
    sample, found = _sample(len(positions)), []
    rows = dataset.rows[positions[sample]]
    times = set(map(dataset.tables[0].find, spec.split.time or ()))
    target = _as_matrix(rows)
    for name, column in columns.items():
        if name in times:
            continue
        if column.kind == "number" and rows.times is None and _is_whole_and_rising(column.values):
            found.append(f"{name} rises with every row. If it only numbers the rows, list it under drop in [data].")
        explained = _explained_alone(column, sample, target)
        if explained > ALMOST_ALONE[rows.is_classification]:
            found.append(
                f"{name} predicts {dataset.target} almost alone ({explained:.0%} of its variation). If it is recorded "
                "after the outcome, it is a leak: list it under drop in [data]."
            )
    return found


def _sample(count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:SAMPLE])


def _named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name) or re.search(r"[a-z](Id|ID)$", name))


def is_named_as_subject(name: str) -> bool:
    return _named_as_identifier(name) or bool(_ENTITY.fullmatch(name))


def _useless(name: str, column: Column, values: pd.Series, positions: np.ndarray) -> str:
    if column.kind == "number" and np.any(values.to_numpy()[:1000] % 1 > 0):
        return ""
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
    numbers = values.to_numpy()
    return bool(len(numbers) >= 10 and (numbers[1:] > numbers[:-1]).all() and (numbers % 1 == 0).all())


def _split_hints(name: str, column: Column, rows: RowMetadata, spec: JobSpec) -> list[str]:
    """What the data did not show to leak, but the user may know better."""
    if column.kind == "date" and rows.times is None and spec.split.time is not False:
        return [
            f'{name} holds dates, yet the split ignores them. To predict the future, set time = "{name}" in [split].'
        ]
    named = is_named_as_subject(name)
    is_open = not spec.split.group and spec.split.group is not False
    if not is_open or not (column.kind == "category" or (named and column.kind == "number")):
        return []
    distinct, count = column.values.nunique(), column.values.count()
    if distinct >= (10 if named else max(50, count / 50)) and count >= 1.3 * distinct:
        return [
            f"{name} looks like a repeated identifier ({distinct:,} values in {count:,} rows), and they fall on "
            f'both sides of the splits. To predict for new ones, set group = "{name}" in [split].'
        ]
    return []


def _as_matrix(rows: RowMetadata) -> np.ndarray:
    return (pd.get_dummies(rows.y) if rows.is_classification else pd.DataFrame(rows.y)).to_numpy(float)


def _explained_alone(column: Column, sample: np.ndarray, y: np.ndarray) -> float:
    """R² of a small tree on this one column, fitted on the even rows and scored on the odd."""
    if column.kind == "text" or len(sample) < 40:
        return 0.0
    if column.kind == "category":
        codes = pd.factorize(column.values.iloc[sample], use_na_sentinel=False)[0]
        means = pd.Series(y[::2] @ np.arange(1, y.shape[1] + 1)).groupby(codes[::2]).mean()
        x = means.reindex(codes).fillna(means.mean()).to_numpy()
    else:
        x = np.unique(column.values.to_numpy()[sample], return_inverse=True)[1]
    # Where neighbouring values differ as much as any two, there is no need for the tree. Wide tables have many such.
    tie_breaker = np.random.default_rng(0).random(len(x))
    steps = np.diff(y[np.lexsort((tie_breaker, x))], axis=0)
    if (steps**2).sum() > 1.2 * y.var(axis=0).sum() * len(y):
        return 0.0
    with config_context(skip_parameter_validation=True):
        tree = DecisionTreeRegressor(max_depth=6, min_samples_leaf=3).fit(x[::2, None], y[::2])
        error = y[1::2] - tree.predict(x[1::2, None]).reshape(-1, y.shape[1])
    variation = ((y[1::2] - y[1::2].mean(axis=0)) ** 2).sum()
    return float(1 - (error**2).sum() / variation) if variation else 0.0


def refuse_gap_codes(dataset: Dataset, columns: dict[str, Column], positions: np.ndarray, spec: JobSpec) -> None:
    """A value such as -200 that lies far from all others, in several columns, is learnt as if it were measured."""
    numbers = {name: column.values.to_numpy() for name, column in columns.items() if column.kind == "number"}
    if not dataset.rows.is_classification and dataset.rows.y is not None:
        numbers[dataset.target] = dataset.rows.y[positions]
    users: dict[float, list[str]] = {}
    for name, values in numbers.items():
        for code in _far_ends(values):
            users.setdefault(code, []).append(name)
    real = set(pd.to_numeric(spec.data.not_missing, errors="coerce"))
    if codes := [code for code, names in users.items() if len(names) > 1 and code not in real]:
        words, names = [f"{code:.15g}" for code in codes], users[codes[0]]
        place = dataset.tables[0].place(positions[np.argmax(numbers[names[0]] == codes[0])], names[0])
        raise InputError(
            f"{place}: {words[0]} lies far from all other values, and recurs in {listing(names)}. Does it mark gaps? "
            f"If so, set missing = {toml_list([*spec.data.missing, *words])} in [data]. If it is a real value, set "
            f"not_missing = {toml_list([*spec.data.not_missing, *words])}."
        )


def _far_ends(values: np.ndarray) -> list[float]:
    if len(values) > 4 * SAMPLE:
        values = values[:: len(values) // (2 * SAMPLE) | 1]
    values = np.sort(values[values == values]).astype(float)
    found = []
    for end in {values[0], values[-1]} - {0} if len(values) >= 10 else ():
        rest = values[values != end]
        if len(values) - len(rest) >= 3 and len(rest) >= 5 and rest[0] < rest[-1]:
            gap = min(abs(end - rest[0]), abs(end - rest[-1]))
            found += [float(end)] if gap > max(FAR * (rest[-1] - rest[0]), 5) else []
    return found
