"""Labels that are the same but for their spelling."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from cvdist.errors import InputError, listing
from cvdist.table.options import ReadOptions
from cvdist.table.raw import RawTable

MAX_LABELS_TO_COMPARE = 1000  # more are codes, in which letter case is likely to matter


RARE_SPELLING = 0.1  # of the rows that the usual spelling has
_YES_AND_NO = {"1": "yes", "true": "yes", "y": "yes", "0": "no", "false": "no", "n": "no"}


def composed(labels: pd.Series) -> pd.Series:
    """In one Unicode form, so that "é" is one letter however it was typed."""
    if labels.str.isascii().all():
        return labels
    return _mapped(labels, {each: unicodedata.normalize("NFC", each) for each in labels.dropna().unique()})


def _mapped(labels: pd.Series, changes: dict[str, str]) -> pd.Series:
    changes = {old: new for old, new in changes.items() if old != new}
    return labels.map(changes).fillna(labels).astype("str") if changes else labels


def settle_case(table: RawTable, name: str, labels: pd.Series, options: ReadOptions, notes: list[str]) -> pd.Series:
    """A rare "Yes" among many "yes" is a slip. Where both are common, only the user knows if they are one label."""
    if options.label_case == "keep" or labels.head(10 * MAX_LABELS_TO_COMPARE).nunique() > MAX_LABELS_TO_COMPARE:
        return labels
    counts, commonest = labels.value_counts().to_dict(), dict[str, str]()
    merged = {label: commonest.setdefault(label.casefold(), label) for label in counts}
    odd = [label for label, kept in merged.items() if label != kept]
    common = [label for label in odd if counts[label] > max(1, RARE_SPELLING * counts[merged[label]])]
    if common and options.label_case is None:
        raise InputError(
            f"{table.place(int((labels == common[0]).argmax()), name)}: {common[0]!r} and {merged[common[0]]!r} differ "
            'only in letter case. Set label_case = "merge" in [data] if they are one label, or "keep" if they are two.'
        )
    if odd and options.label_case is None:
        examples = listing([f"{label!r} as {merged[label]!r}" for label in odd], 3)
        notes.append(f'In {name}, cvdist reads {examples}. To keep them apart, set label_case = "keep" in [data].')
    return _mapped(labels, merged)


def in_known_spelling(labels: pd.Series, known: pd.Series, options: ReadOptions) -> pd.Series:
    """Other rows' labels, as the rows that have been learnt from spell them."""
    return labels if options.label_case == "keep" else respelled(labels, known.dropna().unique())


def respelled(values: pd.Series, known: Iterable[str]) -> pd.Series:
    """Labels as the training rows spell them, where only letter case or a spreadsheet's lost zeros differ."""

    def bare(label: str) -> str:
        words = " ".join(unicodedata.normalize("NFC", label).casefold().split())
        plain = re.sub(r"^0+(?=\d+$)|(?<=^\d)\.0$|(?<=\d\d)\.0$", "", words)
        return _YES_AND_NO.get(plain, plain) if len(labels) == 2 else plain

    labels = set(known)
    if not (new := [label for label in values.dropna().unique() if label not in labels]):
        return values
    spellings: dict[str, list[str]] = {}
    for label in labels:
        spellings.setdefault(bare(label), []).append(label)
    changes = {label: spellings[bare(label)][0] for label in new if len(spellings.get(bare(label), ())) == 1}
    return _mapped(values, changes)
