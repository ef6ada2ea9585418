"""Labels that are the same but for their spelling."""

import re
from collections.abc import Iterable

import pandas as pd

from cvdist.errors import InputError
from cvdist.table.options import ReadOptions
from cvdist.table.raw import RawTable

MAX_LABELS_TO_COMPARE = 1000  # more are codes, in which letter case is likely to matter


def settle_case(table: RawTable, name: str, labels: pd.Series, options: ReadOptions) -> pd.Series:
    """Labels such as "Yes" and "yes" are one label or two, and only the user knows which."""
    if options.label_case == "keep" or labels.head(10 * MAX_LABELS_TO_COMPARE).nunique() > MAX_LABELS_TO_COMPARE:
        return labels
    commonest: dict[str, str] = {}
    merged = {label: commonest.setdefault(label.casefold(), label) for label in labels.value_counts().index}
    if not (odd := [label for label, kept in merged.items() if label != kept]):
        return labels
    if options.label_case == "merge":
        return labels.map(merged).astype("str")
    raise InputError(
        f"{table.place(int((labels == odd[0]).argmax()), name)}: {odd[0]!r} and {merged[odd[0]]!r} differ only in "
        'letter case. Set label_case = "merge" in [data] if they are one label, or "keep" if they are two.'
    )


def in_known_spelling(labels: pd.Series, known: pd.Series, options: ReadOptions) -> pd.Series:
    """Other rows' labels, as the rows that have been learnt from spell them."""
    return labels if options.label_case == "keep" else respelled(labels, known.dropna().unique())


def respelled(values: pd.Series, known: Iterable[str]) -> pd.Series:
    """Labels as the training rows spell them, where only letter case or a spreadsheet's lost zeros differ."""

    def bare(label: str) -> str:
        return re.sub(r"^0+(?=\d+$)|(?<=^\d)\.0$|(?<=\d\d)\.0$", "", " ".join(label.casefold().split()))

    labels = set(known)
    if not (new := [label for label in values.dropna().unique() if label not in labels]):
        return values
    spellings: dict[str, list[str]] = {}
    for label in labels:
        spellings.setdefault(bare(label), []).append(label)
    changes = {label: spellings[bare(label)][0] for label in new if len(spellings.get(bare(label), ())) == 1}
    return values.map(changes).fillna(values).astype("str") if changes else values
