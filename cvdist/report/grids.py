"""Tables of shaded cells: two parameters together, and the confusion matrix. They are HTML, so no label is cut."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cvdist.report.canvas import whole

MAX_CLASSES = 40
MAX_CONFUSIONS = 10


class Grid(NamedTuple):
    """Rows of (text, shade from 0 to 1), with what stands around them."""

    title: str
    corner: str
    columns: list[str]
    rows: list[tuple[str, list[tuple[str, float]]]]
    note: str = ""


def confusion_matrix(rows: pd.DataFrame) -> Grid:
    table = rows.groupby(["actual", "prediction"]).size().unstack(fill_value=0)
    every = table.index.union(table.columns)
    table = table.reindex(index=every, columns=every, fill_value=0)
    mistakes = table.sum(axis=0) + table.sum(axis=1) - 2 * np.diag(table)
    labels = sorted(mistakes.nlargest(MAX_CLASSES).index)
    counts, texts = table.loc[labels, labels].to_numpy(), list(map(whole, labels))
    shares = counts / np.maximum(1, table.loc[labels].sum(axis=1).to_numpy()[:, None])
    numbered = sum(map(len, texts)) > 45
    notes = ["Columns are numbered like the rows."] if numbered else []
    if len(labels) < len(every):
        notes.append(f"The {len(every) - len(labels):,} classes with the fewest mistakes are left out.")
    return Grid(
        "Confusion matrix: how many test rows of each class got each prediction",
        "actual ↓ predicted →",
        [str(number) for number in range(1, len(texts) + 1)] if numbered else texts,
        [
            (
                f"{at + 1}. {text}" if numbered else text,
                [(f"{n:,}" if n else "·", share) for n, share in zip(counts[at], shares[at])],
            )
            for at, text in enumerate(texts)
        ],
        " ".join(notes),
    )


def commonest_confusions(rows: pd.DataFrame) -> list[tuple[str, str, int]]:
    wrong = rows[rows["actual"] != rows["prediction"]].groupby(["actual", "prediction"]).size()
    return [(whole(actual), whole(called), count) for (actual, called), count in wrong.nlargest(MAX_CONFUSIONS).items()]
