"""The rows that `tune` is given, in the forms that the workflow uses."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cvdist.engine.dask_inputs import brought, is_collection
from cvdist.errors import InputError, nearest


def stack(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return None
    if is_collection(first):
        from dask import array, dataframe

        return dataframe.concat([first, second]) if hasattr(first, "iloc") else array.concatenate([first, second])
    if isinstance(first, pd.DataFrame):
        second = (
            second[first.columns] if isinstance(second, pd.DataFrame) else pd.DataFrame(second, columns=first.columns)
        )
        both = pd.concat([first, second], ignore_index=True)
        for name in first.select_dtypes("category"):
            known = first[name].cat.categories
            new = pd.Index(both[name].dropna().unique()).difference(known)
            both[name] = pd.Categorical(both[name], known.append(new), first[name].cat.ordered)
        return both
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    return [*first, *second] if isinstance(first, list) else np.concatenate([first, second])


def test_rows(test: Any, count: int) -> Any:
    """Positions, where `test` is positions or a mask."""
    if test is None or np.isscalar(test):
        return test or 0
    try:
        rows = np.arange(count)[np.asarray(test)]
    except IndexError as error:
        raise InputError(f"test must be a share, a duration, (X_test, y_test), positions or a mask: {error}") from error
    if not 0 < len(set(rows)) == len(rows) < count:
        raise InputError("test must name some of the rows, but not all, and each only once.")
    return rows


def targets(y: Any) -> np.ndarray | None:
    if y is None:
        return None
    values = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if pd.isna(values).any():
        raise InputError(f"y is missing at row {np.argwhere(pd.isna(values))[0][0]}. Remove the rows without a target.")
    return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values


def times_of(time: Any) -> np.ndarray:
    times = pd.Series(time).infer_objects()
    if times.dtype.kind not in "iuf":
        try:
            times = pd.to_datetime(times, utc=True, format="ISO8601").dt.tz_localize(None)
        except (ValueError, TypeError) as error:
            raise InputError(
                "time must hold numbers, datetimes or ISO dates. Convert it with pandas.to_datetime."
            ) from error
    if times.isna().any():
        raise InputError(f"time is missing at row {times.isna().argmax()}. Fill it in or remove the row.")
    return times.to_numpy()


def without_kept(X: Any, keep: Any) -> tuple[Any, pd.DataFrame | None]:
    """The features, and the columns that are only carried along."""
    if not (names := [keep] if isinstance(keep, str) else list(keep or ())):
        return X, None
    for name in (name for name in names if name not in getattr(X, "columns", ())):
        raise InputError(f"keep names {name!r}, which is no column of X. {nearest(name, getattr(X, 'columns', ()))}")
    return X.drop(columns=names), brought(X[names]).reset_index(drop=True)
