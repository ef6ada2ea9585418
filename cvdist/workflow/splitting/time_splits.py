"""Splits in time order. Rows of one instant stay together, and gaps are measured in time, never in rows."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from cvdist.errors import InputError
from cvdist.workflow.config import RowMetadata, SplitRule

MIN_SHARE_LEFT_BY_GROUPS = 0.25
_CALENDAR_UNITS = {"w": "weeks", "week": "weeks", "mo": "months", "month": "months", "y": "years", "year": "years"}


def hold_out(rows: RowMetadata, rule: SplitRule) -> tuple[np.ndarray, np.ndarray]:
    times = rows.times
    assert times is not None
    if isinstance(rule.test, str):
        latest = times > _earlier(times.max(), rule.test, "test")
    else:
        latest = times >= np.sort(times)[min(len(times) - 1, round(len(times) * (1 - float(rule.test))))]
    if not (test := np.flatnonzero(latest)).size:
        raise InputError(f"test = {rule.test!r} holds out no rows. For no test set, write test = 0 without quotes.")
    return before(rows, np.flatnonzero(~latest), test, rule, "the test rows"), test


def folds(rows: RowMetadata, rule: SplitRule) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    assert rows.times is not None
    instants, instant_of = np.unique(rows.times, return_inverse=True)
    if len(instants) <= rule.folds:
        raise InputError(f"{rule.folds} folds in time need more than the {len(instants)} distinct times there are.")
    for number, (_, scored) in enumerate(TimeSeriesSplit(rule.folds).split(instants), start=1):
        test = np.flatnonzero((instant_of >= scored[0]) & (instant_of <= scored[-1]))
        yield before(rows, np.flatnonzero(instant_of < scored[0]), test, rule, f"fold {number}"), test


def before(rows: RowMetadata, train: np.ndarray, test: np.ndarray, rule: SplitRule, what: str) -> np.ndarray:
    """The training rows that are clear of the scored ones: earlier by more than the gap, and of other groups."""
    assert rows.times is not None
    start = rows.times[test].min()
    if len(train) and rows.times[train].max() >= start:
        raise InputError(f"With `time`, {what} must come after all training rows, but it starts at {start}.")
    train = train[rows.times[train] < (_earlier(start, rule.gap, "gap") if rule.gap else start)]
    if len(train) < 2:
        raise InputError(f"No training rows come before {what}. Use a shorter gap or test period, or fewer folds.")
    if rows.groups is None:
        return train
    others = train[~np.isin(rows.groups[train], rows.groups[test])]
    if len(others) < max(2, MIN_SHARE_LEFT_BY_GROUPS * len(train)):
        raise InputError(
            f"`time` and `group` cannot both hold: only {len(others):,} of the {len(train):,} rows before {what} "
            "belong to other groups. Use `time` to predict the future of known groups, or `group` for new ones."
        )
    return others


def earlier_by_gap(instants: np.ndarray, rule: SplitRule) -> np.ndarray:
    """The gap is measured once, from the last instant, so months count as that one's."""
    return instants - (instants[-1] - _earlier(instants[-1], rule.gap, "gap")) if rule.gap else instants


def _positive(span: float) -> float:
    if not span >= 0:
        raise ValueError
    return span


def _earlier(instant: Any, span: float | str, name: str) -> Any:
    if not isinstance(instant, np.datetime64):
        try:
            return instant - _positive(float(span))
        except ValueError:
            raise InputError(
                f"The time column holds numbers, so {name} must be a positive number too; got {span!r}. "
                'If they are dates, set date_format in [data], such as "%Y%m%d".'
            ) from None
    text = str(span).strip().lower()
    calendar = re.fullmatch(r"(\d+)\s*(w|week|mo|month|y|year)s?", text)
    try:
        if calendar:
            return (
                pd.Timestamp(instant) - pd.DateOffset(**{_CALENDAR_UNITS[calendar[2]]: int(calendar[1])})
            ).to_datetime64()
        # A bare number has no unit, and "3m" could be minutes or months.
        if not re.fullmatch(r"-.*|[\d.\s]+m?", text):
            return (pd.Timestamp(instant) - pd.Timedelta(re.sub(r"d\b", "D", text))).to_datetime64()
    except ValueError, OverflowError:
        pass
    raise InputError(f'{name} must be a duration such as "30min", "12h", "14d", "2w", "6mo" or "1y"; got {span!r}.')
