"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $12, 12%, (12)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_WORDS = ("na", "n/a", "nan", "null", "none", "#n/a", "<na>", "\\n", "-", "--", "–", "—", "?", ".")
_MISSING_SPELLINGS = sorted(
    {case(word) for word in MISSING_WORDS for case in (str.lower, str.upper, str.title)} | {"NaN"}
)
_LEADING_ZEROS = {f"0{digit}" for digit in range(10)}
_EXPONENT = r"([eE][+-]?\d+)?$"
_STYLES = {
    ".": r"^[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?|\.\d+)" + _EXPONENT,
    ",": r"^[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)" + _EXPONENT,
}
_CLEANING = (
    ("−", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^([+-]?)\p{Sc}[\s\x{a0}]*|[\s\x{a0}]*[\p{Sc}%]$", r"\1"),
    *[(r"(\d)[ \x{a0}\x{202f}'’](\d{3})\b", r"\1\2")] * 2,  # twice, because matches cannot overlap
    (r"^([\d.,]+)-$", r"-\1"),
)


def without_missing_words(cells: Any) -> Any:
    return pc.if_else(pc.is_in(cells, pa.array(_MISSING_SPELLINGS)), None, cells)


def plainly(cells: Any) -> Any:
    """The cells as numbers if all are written as programs write them, else None."""
    for kind in (pa.int64(), pa.float64()):
        try:
            cells.slice(0, 50).cast(kind)  # fails early, where failing on the whole is slow
            return cells.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def has_leading_zeros(cells: Any) -> bool:
    # No pattern, since Arrow would compile it again for each of thousands of columns.
    starts = pc.unique(pc.utf8_slice_codeunits(cells, 0, 2)).drop_null().to_pylist()
    return not _LEADING_ZEROS.isdisjoint(starts)


def split_units(texts: Any) -> tuple[Any, Any]:
    """The number and the word of cells such as "73.5 kg" or "USD 125". Both are null for other cells."""
    number, word = r"[+-]?\d[\d.,]*", r"[\pL°][\pL°/²³]{0,11}\.?"
    parts = pc.extract_regex(
        texts, rf"^(?:(?P<a>[A-Z]{{3}}) (?P<b>{number})|(?P<c>{number})[ \x{{a0}}]?(?P<d>{word}))$"
    )
    first, after_code, before_unit, last = (pc.struct_field(parts, name).cast(pa.string()) for name in "abcd")
    return pc.binary_join_element_wise(after_code, before_unit, ""), pc.binary_join_element_wise(first, last, "")


def hours(texts: Any) -> np.ndarray:
    """Times of day such as 20:35 or 8:35 pm, in hours since midnight. NaN for other cells."""
    parts = pc.extract_regex(
        texts, r"(?i)^(?P<h>\d\d?):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))? ?(?:(?P<p>[ap])\.?m\.?)?$"
    )
    hour, minute, second = (
        pc.utf8_lpad(pc.struct_field(parts, name), 1, "0").cast(pa.float64()).to_numpy(zero_copy_only=False)
        for name in "hms"
    )
    half = pc.utf8_lower(pc.struct_field(parts, "p")).to_numpy(zero_copy_only=False)
    return np.select([half == "a", half == "p"], [hour % 12, hour % 12 + 12], hour) + minute / 60 + second / 3600


@dataclass
class Spellings:
    """The distinct cells of a column, and which of them are numbers under each decimal mark."""

    texts: Any

    def __post_init__(self) -> None:
        self.cleaned = self.texts
        for pattern, replacement in _CLEANING:
            self.cleaned = pc.replace_substring_regex(self.cleaned, pattern, replacement)
        self.fits = {mark: self._matching(pattern) for mark, pattern in _STYLES.items()}
        self.is_number = self.fits["."] | self.fits[","]

    def _matching(self, pattern: str) -> np.ndarray:
        return pc.match_substring_regex(self.cleaned, pattern).to_numpy(zero_copy_only=False)

    def proving(self, mark: str) -> np.ndarray:
        """Cells that are numbers only if this is the decimal mark."""
        return self.fits[mark] & ~self.fits["," if mark == "." else "."]

    def ambiguous(self) -> np.ndarray:
        """Cells such as 1,234, whose value depends on the decimal mark."""
        return self.fits["."] & self.fits[","] & self._matching("[.,]")

    def values(self, mark: str) -> np.ndarray:
        digits = pc.replace_substring(pc.replace_substring(self.cleaned, "," if mark == "." else ".", ""), mark, ".")
        values = pc.if_else(pa.array(self.fits[mark]), digits, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
        return np.where(pc.ends_with(self.texts, "%").to_numpy(zero_copy_only=False), values / 100, values)
