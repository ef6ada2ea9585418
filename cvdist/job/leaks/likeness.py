"""How alike the target is in rows that belong together."""

import numpy as np
import pandas as pd
from scipy import stats

from cvdist.workflow.config import RowMetadata

COMMONEST_CLASSES = 5


def target_matrix(rows: RowMetadata) -> np.ndarray:
    """Ranks, or a column for each common class. Both are centred."""
    y = pd.Series(rows.y)
    if rows.is_classification:
        codes = pd.factorize(y)[0]
        values = 1.0 * (codes[:, None] == np.argsort(-np.bincount(codes), kind="stable")[:COMMONEST_CLASSES])
    else:
        values = y.rank(pct=True).to_numpy()[:, None]
    return values - values.mean(axis=0)


def group_means(codes: np.ndarray, target: np.ndarray) -> np.ndarray:
    sizes = np.maximum(1, np.bincount(codes))
    return np.column_stack([np.bincount(codes, column) / sizes for column in target.T])


def within_groups(codes: np.ndarray, target: np.ndarray) -> tuple[float, float]:
    """The intraclass correlation, and its p-value, from a one-way analysis of variance."""
    sizes, rows = np.bincount(codes), len(codes)
    within = ((target - group_means(codes, target)[codes]) ** 2).sum()
    between = (((target - target.mean(axis=0)) ** 2).sum() - within) / (len(sizes) - 1)
    within /= rows - len(sizes)
    if between <= 1e-12:
        return 0.0, 1.0
    typical = (rows - (sizes**2).sum() / rows) / (len(sizes) - 1)
    chance = stats.f.sf(between / max(within, 1e-12), len(sizes) - 1, rows - len(sizes))
    return float((between - within) / (between + (typical - 1) * within)), float(chance)


def repeats(first: np.ndarray, second: np.ndarray) -> int:
    """How many rows repeat another row's combination of two codes."""
    return len(first) - len(pd.unique(first.astype(np.int64) * (int(second.max()) + 2) + second))
