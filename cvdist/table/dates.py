"""Dates as people write them. pandas parses; this decides whether the day or the month comes first."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR_LAST = r"^(\d{1,2})(?:[/-]|\. ?(?=\d{1,2}\. ?\d{4}|\d\d\.\d\d\b))(\d{1,2})[/.-] ?(?:\d{4}|\d\d)(?:[ T,]|$)"
_MONTH_AND_SHORT_YEAR = rf"^{_MONTH}-\d\d$"
_OTHER_SHAPES = (
    r"^\d{4}[/.-]\d{1,2}[/.-]\d{1,2}(?:[ T]|Z?$)",
    r"^(?:19|20)\d\d-(?:0[1-9]|1[0-2])$",
    rf"^(?:[a-z]+,? )?(?:{_DAY}[ /-]?{_MONTH},?|{_MONTH} {_DAY},?)[ /-]?(?:\d{{4}}|\d\d)(?:[ ,:]|$)",
    rf"^{_MONTH}[ -]\d{{4}}$",
    r"^(?:0?[1-9]|1[0-2])/(?:19|20)\d\d$",
    _MONTH_AND_SHORT_YEAR,
    r"^(?:19|20)\d\d[01]\d[0-3]\dT\d\d",
)
MAX_LENGTH = 45
EXCEL_SERIAL = r"[1-7]\d{4}(?:[.,]\d+)?"  # 1927 to 2119
_MONTH_NUMBERS = {name: number for number, name in enumerate(re.findall(r"[a-z]{3}", _MONTH), start=1)}
LAST_SHORT_YEAR = 2049  # a two-digit year is in the hundred years up to this one


def look_like_dates(texts: pd.Series) -> np.ndarray:
    shapes = "|".join((_YEAR_LAST.replace(r"(\d{1,2})", r"\d{1,2}"), *_OTHER_SHAPES))
    return (texts.astype(object).str.contains(shapes, case=False) & (texts.str.len() <= MAX_LENGTH)).to_numpy(bool)


def day_and_month(texts: pd.Series) -> pd.DataFrame:
    """The first two numbers of each date such as 03/04/2024, by position in `texts`."""
    unsure = texts[~texts.str.match(r"\d{4}")]
    return unsure.astype(object).str.extract(_YEAR_LAST).dropna().astype(int)


def parse(texts: pd.Series, day_first: bool, pattern: str | None = None) -> pd.Series:
    """Without time zone, in UTC where a zone is given. NaT for what is not a date."""

    def read(part: pd.Series, layout: str, dayfirst: bool = False) -> pd.Series:
        moments = pd.to_datetime(part, format=layout, dayfirst=dayfirst, errors="coerce", utc=True)
        return moments.dt.tz_localize(None).dt.as_unit("us")

    with warnings.catch_warnings(action="ignore"):
        moments = read(texts, pattern or "ISO8601")
        if not pattern and len(serials := texts[texts.str.fullmatch(EXCEL_SERIAL)]):
            days = pd.to_timedelta(serials.str.replace(",", ".").astype(float), "D").dt.round("s")
            moments[serials.index] = (pd.Timestamp("1899-12-30") + days).dt.as_unit("us")
        rest = texts[moments.isna()]
        monthly = rest[rest.str.match(_MONTH_AND_SHORT_YEAR, case=False)]
        moments[monthly.index] = read(monthly, "%b-%y")
        rest = texts[moments.isna()]
        rest = rest[look_like_dates(rest)]
        year_first = rest.str.match(r"\d{4}")
        for part, dayfirst in ((rest[year_first], False), (rest[~year_first], day_first)):
            if len(part) and (layout := guess_datetime_format(part.iloc[0], dayfirst)):  # far faster than "mixed"
                moments[part.index] = read(part, layout)
            if len(part := part[moments[part.index].isna()]):
                moments[part.index] = read(part, "mixed", dayfirst)
    too_late = _has_short_year(texts) & (moments.dt.year > LAST_SHORT_YEAR)
    return moments.mask(too_late, moments - pd.DateOffset(years=100)) if too_late.any() else moments


def _has_short_year(texts: pd.Series) -> pd.Series:
    return ~texts.str.contains(r"\d{4}")


def of_doubtful_century(texts: pd.Series, moments: pd.Series) -> np.ndarray:
    """Two-digit years just below the turning point, where others lie just above it."""
    years = moments.dt.year.where(_has_short_year(texts))
    return ((years > LAST_SHORT_YEAR - 5) & (years <= LAST_SHORT_YEAR - 95).any()).to_numpy()


def are_compact_dates(numbers: np.ndarray) -> bool:
    """Whether whole numbers all read as dates such as 20180101. A few codes could do so by chance."""
    least = np.fmin.reduce(numbers[:100].astype(float), initial=np.inf)
    if not 19000101 <= least <= 21001231 or np.any(numbers % 1 > 0):
        return False
    distinct = pd.Series(numbers).dropna().drop_duplicates().astype(np.int64)
    valid = pd.to_datetime(distinct.astype("str"), format="%Y%m%d", errors="coerce").notna().all()
    return bool(valid and len(distinct) > 5 and distinct.between(19000101, 21001231).all())


def as_calendar_numbers(values: pd.Series) -> pd.Series:
    """Numbers, also from the names of months."""
    if values.dtype.kind in "iuf":
        return values
    names = values.str.lower().where(values.str.fullmatch(_MONTH, case=False)).str[:3]
    return pd.to_numeric(values, errors="coerce").astype(float).fillna(names.map(_MONTH_NUMBERS).astype(float))


def from_parts(parts: list[pd.Series]) -> pd.Series:
    """Moments from a year, month, day, hour and minute, as far as they are given; or from a date and its hours."""
    if parts[0].dtype.kind == "M":
        return parts[0] + pd.to_timedelta(as_calendar_numbers(parts[1]), "h")
    if as_calendar_numbers(parts[0]).max() <= 12:  # the months and days of one year
        parts = [pd.Series(2000, parts[0].index), *parts]
    year, month, day, hour, minute = [*map(as_calendar_numbers, parts), *[0, 1, 1, 0, 0][len(parts) :]][:5]
    days = pd.to_datetime(pd.DataFrame({"year": year, "month": month, "day": day}), errors="coerce")
    return days + pd.to_timedelta(hour * 60 + minute, "min")
