"""Telling records that were entered twice from rows that are equal by chance."""

import numpy as np
import pandas as pd

MAX_COLUMNS = 30  # that are left out in turn
FIRST_COLUMNS = 8
_ODD = np.uint64(0x9E3779B97F4A7C15)  # so that the order of the columns counts


def record_codes(X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """Equal for rows that are equal in every feature and in the target."""
    hashes = _hashes(pd.Series(y))
    for number, (_, column) in enumerate(X.items()):
        if number % FIRST_COLUMNS == 2 and not _repeats(hashes):
            break  # every row is different already
        hashes = hashes * _ODD + _hashes(column)
    return pd.factorize(hashes)[0]


def _hashes(column: pd.Series) -> np.ndarray:
    if column.dtype == np.float64:  # quicker than coding them. Zeros and gaps each have several forms.
        return pd.util.hash_array(np.where(column.isna(), np.nan, column + 0.0))
    return pd.util.hash_array(pd.factorize(column)[0])


def count_repeated(X: pd.DataFrame, y: np.ndarray, codes: np.ndarray, train: np.ndarray) -> int:
    """How many rows are copies, unless chance explains them. Copies among the test rows alone do no harm."""
    rows = np.flatnonzero(np.isin(codes, codes[train]))
    if not (copies := _repeats(codes[rows])):
        return 0
    rng, columns = np.random.default_rng(0), [pd.Series(y), *(X[name] for name in X.columns[:MAX_COLUMNS])]
    parts = [_hashes(column)[rows] * (2 * rng.integers(2**62, dtype=np.uint64) + np.uint64(1)) for column in columns]
    whole = np.sum(parts, axis=0)
    # Chance leaves more rows that differ in one column only, and makes equal rows of shuffled columns too.
    nearly = max(_repeats(whole - part) for part in parts) - _repeats(whole)
    shuffled = _repeats(np.sum([rng.permutation(part) for part in parts], axis=0))
    return copies if copies > nearly + 3 * shuffled else 0


def _repeats(values: np.ndarray) -> int:
    return len(values) - len(pd.unique(values))
