"""Deciding what one column holds, and converting it. Nothing ambiguous is guessed."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cvdist.errors import InputError, listing, toml_list
from cvdist.table import dates, numbers
from cvdist.table.options import Kind, ReadOptions
from cvdist.table.raw import RawTable, is_text

SAMPLE = 2000
MANY = 20  # more distinct numbers than this are amounts, not grades
RARE_WORDS = 0.05  # a smaller share of words among numbers is taken for stray entries
LONGEST_EXACT_INTEGER = 2**53
MAX_WORDS_LISTED = 60
_TRUTHS = {"true": 1.0, "false": 0.0}
_ANSWERS = _TRUTHS | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0, "1": 1.0, "0": 0.0}


@dataclass
class Column:
    """A column's values, and what was decided about it."""

    kind: Kind
    values: pd.Series
    note: str = ""
    style: dict[str, Any] = field(default_factory=dict)  # decimal, day_first: for files that leave them open
    every_row: np.ndarray | None = None  # where rows that were not asked for came for free: `values`, then those


class StrayWords(InputError):
    """A few words stand among numbers or dates. The advice is added once those of all columns are known."""

    def __init__(self, problem: str, words: list[str], other_remedy: str) -> None:
        super().__init__(problem)
        self.words, self.other_remedy = words, other_remedy


def _sample(cells: Any) -> Any:
    step = max(1, len(cells) // 20)  # slices, because `take` would first join all the chunks
    pieces = (
        [cells.slice(start, SAMPLE // 20) for start in range(0, len(cells), step)] if len(cells) > SAMPLE else [cells]
    )
    return pa.concat_arrays(
        [chunk for piece in pieces for chunk in piece.chunks] or [pa.array([], cells.type)]
    ).drop_null()


class FileStyle:
    """What the file's other columns show of how it is written."""

    def __init__(self, table: RawTable, rows: np.ndarray | None) -> None:
        self.table, self.rows = table, rows

    @cached_property
    def decimal(self) -> str | None:
        proven = set()
        for column in filter(is_text, self.table.cells.columns):
            cells = _sample(column if self.rows is None else column.filter(self.rows))
            spellings = numbers.Spellings(pc.unique(pc.utf8_trim_whitespace(cells)))
            if len(spellings.texts) and spellings.is_number.mean() > 0.9:
                proven |= {mark for mark in ".," if spellings.proving(mark).any()}
        return proven.pop() if len(proven) == 1 else None


class ColumnReader:
    """Reads one column."""

    def __init__(
        self, table: RawTable, name: str, options: ReadOptions, file: FileStyle, style: dict[str, Any]
    ) -> None:
        self.table, self.name, self.options, self.file, self.style = table, name, options, file, style
        self.cells = table.cells[name]

    def if_plain(self, kind: Kind | None) -> Column | None:
        """The column, if it holds numbers that any part of its rows would show to be the same numbers."""
        if kind not in (None, "number") or self.options.missing:
            return None
        if not is_text(self.cells):
            column = self._already_typed(kind)
        else:
            column = self._plain_numbers(self.cells, kind) if self.table.separator == "," else None
            has_fractions = column is not None and column.values.dtype.kind == "f"
            is_unchecked = kind is None and len(self.cells) > SAMPLE  # a shorter column has been looked at whole
            if has_fractions and is_unchecked and numbers.has_leading_zeros(self.cells):
                return None  # without the rows that hold fractions, these could be codes
        return column if column and column.kind == "number" else None

    def read(self, kind: Kind | None) -> Column:
        self.given_kind = kind
        if not is_text(self.cells):
            if column := self._already_typed(kind):
                return column
            kind = kind or ("category" if pa.types.is_dictionary(self.cells.type) else None)
            self.cells = self._as_text()
        if kind in (None, "number") and not self.options.missing and (column := self._plain_numbers(self.cells, kind)):
            return column
        trimmed = pc.utf8_trim_whitespace(self.cells)
        self.cells = pc.if_else(pc.is_in(trimmed, pa.array(["", *self.options.missing])), None, trimmed)
        if kind in ("category", "text"):
            return Column(kind, _strings(self.cells))
        self.known = numbers.without_missing_words(self.cells)
        if kind != "date" and (column := self._plain_numbers(self.known, kind)):
            return column
        sample = _sample(self.known)
        if not len(sample):
            sample = self.known.drop_null().slice(0, SAMPLE).combine_chunks()
        truths = _ANSWERS if kind == "number" and self.style.get("may_be_answers", True) else _TRUTHS
        if kind != "date" and _all_among(sample, truths) and _all_among(self.known, truths):
            return Column("number", _strings(pc.utf8_lower(self.known)).map(truths).astype(float))
        if kind != "date" and len(sample) and np.isfinite(numbers.hours(sample)).mean() >= 0.8:
            return self._times_of_day()
        units = pc.unique(numbers.split_units(pc.unique(sample))[1]).to_pylist() if kind != "date" else []
        all_have_units = kind is None and None not in units and len(units) <= 4 and len(pc.unique(sample)) > MANY
        if (all_have_units or (kind == "number" and any(units))) and (column := self._with_units()):
            return column
        is_number = numbers.Spellings(sample).is_number
        numeric = is_number.mean() >= 0.4 or len(pc.unique(sample.filter(is_number))) > MANY
        if kind == "number" or (kind is None and numeric):
            return self._numbers(insist=kind == "number")
        if kind == "date" or self._are_dates(_strings(sample).drop_duplicates()):
            return self._dates()
        return Column("category", _strings(self.cells))

    def _already_typed(self, kind: Kind | None) -> Column | None:
        stored, types = self.cells.type, pa.types
        if (types.is_timestamp(stored) or types.is_date(stored)) and kind in (None, "date"):
            return Column("date", self.cells.cast(pa.timestamp("us"), safe=False).to_pandas())
        numeric = types.is_integer(stored) or types.is_floating(stored) or types.is_decimal(stored)
        if numeric and kind in (None, "number"):
            return self._finite(self.cells if types.is_integer(stored) else self.cells.cast(pa.float64()), kind)
        return None

    def _as_text(self) -> Any:
        try:
            cells = self.cells
            if pa.types.is_floating(cells.type):
                cells = pc.if_else(pc.is_nan(cells), None, cells)
            return (
                pc.utf8_capitalize(cells.cast(pa.string()))
                if pa.types.is_boolean(cells.type)
                else cells.cast(pa.string())
            )
        except pa.ArrowException:
            raise InputError(
                f"The column {self.name!r} holds {self.cells.type}. List it under drop in [data]."
            ) from None

    def _plain_numbers(self, cells: Any, kind: Kind | None) -> Column | None:
        if (values := numbers.plainly(cells)) is None:
            return None
        whole = pa.types.is_integer(values.type)
        if kind is None and numbers.has_leading_zeros(cells if whole else _sample(cells)):
            return Column("category", _strings(cells), f"{self.name} has leading zeros, so it is read as codes.")
        if not (whole or self._point_is_decimal(cells)):
            return None
        if kind is None and values.null_count == len(values) > self.cells.null_count:
            return Column("category", _strings(self.cells))  # nothing but words such as "NA" and "None"
        ends = pc.min_max(values).as_py() if kind is None else {}
        if LONGEST_EXACT_INTEGER < (ends.get("max") or 0) < np.inf and pc.all(pc.ascii_is_decimal(cells)).as_py():
            return Column("category", _strings(cells), f"{self.name} is too long for a number, so it is read as codes.")
        return self._finite(values, kind)

    def _point_is_decimal(self, cells: Any) -> bool:
        if self.options.decimal:
            return self.options.decimal == "."
        usual = self.table.separator == "," and self.style.get("decimal") != ","
        return usual or bool(numbers.Spellings(_sample(cells)).proving(".").any())

    def _finite(self, values: Any, kind: Kind | None) -> Column:
        if pa.types.is_floating(values.type) and pc.any(infinite := pc.is_inf(values)).as_py():
            row = pc.index(infinite, True).as_py()
            word = str(self.cells[row])
            if word not in self.options.missing:
                words = toml_list([*self.options.missing, *map(str, pc.unique(self.cells.filter(infinite)))])
                raise InputError(
                    f"{self.table.place(row, self.name)}: {word} is not a finite number. "
                    f"To read it as a gap, set missing = {words} in [data]."
                )
            return self._finite(pc.if_else(pc.equal(values, values[row]), None, values), kind)
        found = pd.Series(values.to_numpy(), copy=False)
        if kind is None and dates.are_compact_dates(found.to_numpy()):
            return Column("date", dates.parse(found.astype("Int64").astype("str"), False, "%Y%m%d"))
        return Column("number", found)

    @cached_property
    def _distinct(self) -> tuple[Any, np.ndarray]:
        """The distinct cells, and for each row its position among them, or -1."""
        texts = pc.unique(self.known).drop_null()
        return texts, pc.index_in(self.known, texts).fill_null(-1).to_numpy()

    def _refuse(self, flags: np.ndarray, problem: str, remedy: str) -> InputError:
        texts, codes = self._distinct
        row = int(np.argmax(np.append(flags, False)[codes]))
        return InputError(f"{self.table.place(row, self.name)}: {texts[codes[row]].as_py()!r} {problem}. {remedy}")

    def _stray(self, words: np.ndarray, what: str) -> InputError:
        found = self._distinct[0].filter(words).to_pylist()
        as_labels = f'types = {{ {toml_list([self.name])[1:-1]} = "category" }} to read the column as labels'
        if words.all():  # reading them as gaps would blank the column
            remedy = (
                f"The column must hold {what}s. Correct the file" if self.given_kind else f"Set in [data] {as_labels}"
            )
            return self._refuse(words, f"is not a {what}, and no other cell of the column is", f"{remedy}.")
        problem = f"is not a {what}, unlike the rest of the column"
        if len(found) > MAX_WORDS_LISTED:
            remedy = "" if self.given_kind else f", or set in [data] {as_labels}"
            return self._refuse(words, problem, f"Correct all {len(found):,} such values{remedy}.")
        return StrayWords(
            str(self._refuse(words, problem, "")).strip(), found, "" if self.given_kind else f", or {as_labels}"
        )

    def _times_of_day(self) -> Column:
        texts, codes = self._distinct
        if np.isnan(hours := numbers.hours(texts)).any():
            raise self._stray(np.isnan(hours), "time")
        note = f"{self.name} holds times of day, which are read as hours since midnight."
        return Column("number", pd.Series(np.append(hours, np.nan)[codes]), note)

    def _with_units(self) -> Column | None:
        """Numbers that all have one unit, or none. Different units cannot be compared."""
        texts, codes = self._distinct
        amounts, units = numbers.split_units(texts)
        has_unit = pc.is_valid(units).to_numpy(zero_copy_only=False)
        if not self.style.get("unit") and has_unit[codes[codes >= 0]].mean() < 0.5:
            return None
        found = _strings(units).take(codes[codes >= 0]).value_counts().index.tolist()
        unit = self.style.get("unit", found[0])
        if any(other := [each for each in found if each.casefold() != unit.casefold()]):
            if not self.given_kind:
                note = f"{self.name} mixes the units {listing(found)}, so it is categorical. Convert it to one unit."
                return Column("category", _strings(self.cells), note)
            flags = pc.equal(units, other[0]).fill_null(False).to_numpy(zero_copy_only=False)
            raise self._refuse(flags, f"has another unit than {unit!r}", "Convert the column to that unit.")
        column = self._numbers(insist=True, texts=pc.coalesce(amounts, texts.cast(pa.string())))
        return Column(
            "number", column.values, f"{self.name} is read as a number of {unit}.", column.style | {"unit": unit}
        )

    def _numbers(self, insist: bool, texts: Any = None) -> Column:
        texts, codes = self._distinct[0] if texts is None else texts, self._distinct[1]
        spellings, counts = numbers.Spellings(texts), np.bincount(codes[codes >= 0], minlength=len(texts))
        if (words := ~spellings.is_number).any():
            share = counts[words].sum() / counts.sum()
            few = share < RARE_WORDS or (counts[words].sum() <= 2 and share < 0.25)
            if insist or few or (words.sum() <= 5 and spellings.is_number.sum() > MANY):
                raise self._stray(words, "number")
            examples = listing(texts.filter(words).to_pylist(), 3)
            note = f"{self.name} mixes numbers with words ({examples}), so it is categorical."
            return Column("category", _strings(self.cells), note)
        mark = self._decimal_mark(spellings)
        if not spellings.fits[mark].all():
            raise self._refuse(
                ~spellings.fits[mark],
                f"is not a number if the decimal mark is {mark!r}",
                "Correct it, or set decimal in [data].",
            )
        return Column("number", pd.Series(np.append(spellings.values(mark), np.nan)[codes]), style={"decimal": mark})

    def _decimal_mark(self, spellings: numbers.Spellings) -> str:
        proofs = {mark: spellings.proving(mark).sum() for mark in ".,"}
        if self.options.decimal or any(proofs.values()) or not (ambiguous := spellings.ambiguous()).any():
            return self.options.decimal or max(proofs, key=proofs.__getitem__)
        has_comma = pc.any(pc.match_substring(spellings.texts, ",")).as_py()
        usual = "." if not has_comma and self.table.separator != ";" else None
        if mark := self.file.decimal or self.style.get("decimal") or usual:
            return mark
        raise self._refuse(
            ambiguous, "could have a decimal mark or a thousands mark", 'Set decimal = "." or "," in [data].'
        )

    def _are_dates(self, sample: pd.Series) -> bool:
        if self.options.date_format and dates.parse(sample, False, self.options.date_format).notna().mean() >= 0.8:
            return True
        shaped = sample[dates.look_like_dates(sample)].head(200)
        mostly = len(shaped) >= 0.8 * min(len(sample), 200) and dates.look_like_dates(sample).mean() >= 0.8
        return bool(mostly and dates.parse(shaped, False).notna().mean() >= 0.8)

    def _dates(self) -> Column:
        distinct, codes = self._distinct
        texts = _strings(distinct)
        day_first = None if self.options.date_format else self._day_first(texts)
        moments = dates.parse(texts, bool(day_first), self.options.date_format)
        if (doubtful := dates.of_doubtful_century(texts, moments)).any():
            raise self._refuse(doubtful, "could be in either of two centuries", "Save the dates with four-digit years.")
        if moments.isna().any():
            raise self._stray(moments.isna().to_numpy(), "date")
        values = np.append(moments.to_numpy(), np.datetime64("NaT", "us"))[codes]
        return Column("date", pd.Series(values), style={} if day_first is None else {"day_first": day_first})

    def _day_first(self, texts: pd.Series) -> bool | None:
        parts = dates.day_and_month(texts).reindex(texts.index)
        first, second = parts[0].to_numpy(float), parts[1].to_numpy(float)
        day_first = self.options.day_first
        if day_first is None and ((first > 12).any() or (second > 12).any()):
            day_first = bool((first > 12).sum() >= (second > 12).sum())
        elif day_first is None:
            day_first = self.style.get("day_first")
        if day_first is None and (np.abs(first - second) > 0).any():
            raise self._refuse(
                np.abs(first - second) > 0,
                "could have the day or the month first",
                "Set day_first = true or false in [data].",
            )
        if (against := (second if day_first else first) > 12).any():
            order = "day" if day_first else "month"
            raise self._refuse(against, f"cannot have the {order} first", "Correct it, or set day_first in [data].")
        return day_first


def _all_among(cells: Any, words: dict[str, float]) -> bool:
    return bool(pc.all(pc.is_in(pc.utf8_lower(cells.drop_null()), pa.array(words))).as_py())


def _strings(cells: Any) -> pd.Series:
    return pd.Series(pd.array(cells, dtype="str"))
