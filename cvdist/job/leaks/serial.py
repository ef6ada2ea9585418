"""Finding a column of times, or several, in whose order the target depends on its own past."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from cvdist.job.leaks.likeness import group_means, repeats
from cvdist.table import dates
from cvdist.table.column_reader import Column

LEAST_INSTANTS = 15
LEAST_CORRELATION, LEAST_Z = 0.2, 3.5
LAGS = (1, 7)  # the second finds a weekly pattern
MAX_CLOCKS, MAX_SERIES_COLUMNS, MAX_COLUMNS = 6, 12, 200
_TRAIT = re.compile(r"birth|born|\bdob\b|built|found", re.I)  # such a date describes a row, and does not place it
_COUNTER = re.compile(r"t|(.*[ _.])?(time|timestamp|date|day|week|month|quarter|period|hour|step)s?", re.I)
_EPOCHS = ((6e8, 4e9), (6e11, 4e12))  # seconds and milliseconds since 1970


class Clock(NamedTuple):
    """Columns that place rows in time."""

    names: list[str]
    times: np.ndarray
    is_sure: bool  # they are dates, not numbers that could be a trait such as a model year


class Serial(NamedTuple):
    """A clock in whose order the target depends on its past, and what showed it."""

    names: list[str]
    instants: int
    correlation: float
    evidence: str


def clocks_in(columns: dict[str, Column]) -> list[Clock]:
    usable = {name: each for name, each in columns.items() if each.kind != "text" and not _TRAIT.search(name)}
    dated = [Clock([name], each.values.to_numpy(), True) for name, each in usable.items() if each.kind == "date"]
    first = dict(list(usable.items())[:MAX_COLUMNS])
    found = [*dated, *_calendars(first), *_counters(first)]
    return [clock for clock in found if pd.isna(clock.times).mean() <= 0.05][:MAX_CLOCKS]


def _within(column: Column, low: float, high: float, whole: bool = True) -> bool:
    if column.kind != "number" or not low <= column.values.min() <= column.values.max() <= high:
        return False
    return not (whole and np.any(column.values.to_numpy()[:200] % 1 > 0))


def _calendars(columns: dict[str, Column]) -> Iterator[Clock]:
    """A year, with the columns near it whose values fit a month, a day and an hour."""
    names = list(columns)
    for year in (name for name in names if _within(columns[name], 1600, 2200)):
        parts = [year]
        near = sorted(names, key=lambda name: abs(names.index(name) - names.index(year) - 0.1))[:9]
        for hint, low, high in (("mo", 1, 12), ("da", 1, 31), ("h", 0, 24)):
            fitting = [name for name in near if name not in parts and _is_part(columns[name], low, high)]
            if not fitting:
                break
            parts.append(min(fitting, key=lambda name: not name.lower().startswith(hint)))
        while (
            len(parts) > 1
            and (times := dates.from_parts([columns[name].values for name in parts])).isna().mean() > 0.05
        ):
            parts.pop()
        if len(parts) > 1:
            yield Clock(parts, times.to_numpy(), len(parts) > 2)
        yield Clock([year], columns[year].values.to_numpy(), False)
    named = {name.lower(): name for name in names}
    if not any(_within(column, 1600, 2200) for column in columns.values()) and {"month", "day"} <= named.keys():
        month, day = columns[named["month"]], columns[named["day"]]
        if _is_part(month, 1, 12) and _is_part(day, 1, 31):
            yield Clock([named["month"], named["day"]], dates.from_parts([month.values, day.values]).to_numpy(), True)


def _is_part(column: Column, low: int, high: int) -> bool:
    if column.kind == "category":  # the names of months, or numbers with leading zeros
        column = Column("number", dates.as_calendar_numbers(pd.Series(column.values.dropna().unique()[:40])))
        if column.values.isna().any():
            return False
    wide_enough = column.kind == "number" and column.values.max() > {12: 3, 31: 12, 24: 12}[high]
    return wide_enough and _within(column, low, high)


def _counters(columns: dict[str, Column]) -> Iterator[Clock]:
    for name, column in columns.items():
        is_year = _within(column, 1600, 2200, whole=False) and not _within(column, 1600, 2200)
        is_epoch = any(_within(column, *ends) for ends in _EPOCHS)
        if column.kind == "number" and (is_year or is_epoch or _COUNTER.fullmatch(name)):
            instants = np.unique(column.values.dropna().to_numpy(float))
            steps = np.diff(instants)  # even steps tell a clock from a measurement such as a duration
            if (len(steps) and np.mean(np.isclose(steps, np.median(steps), rtol=0.1)) > 0.5) or (
                is_epoch and _COUNTER.fullmatch(name)
            ):
                yield Clock([name], column.values.to_numpy(), False)


def find_serial(clocks: list[Clock], columns: dict[str, Column], target: np.ndarray) -> Serial | None:
    if not clocks:
        return None
    labels = (name for name, each in columns.items() if each.kind == "category" or _within(each, -np.inf, np.inf))
    series = {name: pd.factorize(columns[name].values)[0] + 1 for name in islice(labels, MAX_SERIES_COLUMNS)}
    found = [serial for clock in clocks if (serial := _in_order_of(clock, series, target))]
    # A coarse clock leaves the rows of one instant together too, so the first that is nearly the best will do.
    return next((each for each in found if each.correlation > 0.9 * max(e.correlation for e in found)), None)


def _names_series(codes: np.ndarray, instants: np.ndarray) -> bool:
    """Each value recurs, hardly ever at one instant, and is there at a good share of all instants."""
    rows = len(codes)
    recurs = rows - len(pd.unique(codes)) >= rows / 4
    return bool(recurs and repeats(instants, codes) <= 0.01 * rows and codes.max() * instants.max() < 4 * rows)


def _in_order_of(clock: Clock, series: dict[str, np.ndarray], target: np.ndarray) -> Serial | None:
    instants = pd.factorize(clock.times, sort=True)[0] + 1
    if (count := int(instants.max())) < LEAST_INSTANTS:
        return None
    rows, several = len(instants), ""
    codes = np.zeros(rows, int)
    if count < 0.9 * rows:  # perhaps several series, one after the other
        apart = (name for name, each in series.items() if name not in clock.names and each.max() <= rows / 5)
        several = next((name for name in apart if _names_series(series[name], instants)), "")
        if several:
            codes = series[several]
        elif len(clock.names) == 2:  # the month must matter, or the year is just a trait
            codes = pd.factorize(clock.times.astype("datetime64[Y]"))[0] + 1
        elif not clock.is_sure:
            return None
    # Rows of one instant are shuffled, so that a file sorted by the target shows nothing.
    order = np.lexsort((np.random.default_rng(0).permutation(rows), instants, codes))
    values = (target - group_means(codes, target)[codes])[order]
    if (variation := (values**2).sum()) < 1e-9 * rows:
        return None
    correlation = max(float((values[lag:] * values[:-lag]).sum() / variation) for lag in LAGS)
    if correlation < max(LEAST_CORRELATION, LEAST_Z / np.sqrt(rows)):
        return None
    where = f" within each {several}" if several else ""
    evidence = f"the target follows its own past{where}, in the order of {', '.join(clock.names)}"
    return Serial(clock.names, count, correlation, f"{evidence} (correlation {correlation:.2f})")
