"""The whole workflow in one call."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils import indexable

from cvdist import settings
from cvdist.bridge.fitting import count_rows, last_step
from cvdist.cluster.choice import for_python
from cvdist.engine.session import Session
from cvdist.errors import InputError, nearest
from cvdist.result import Result
from cvdist.search.checkpoint import checkpointed, open_journal
from cvdist.search.space import Family
from cvdist.workflow import scorers, splits
from cvdist.workflow.conduct import conduct
from cvdist.workflow.experiment import Experiment
from cvdist.workflow.groups import group_codes
from cvdist.workflow.problem import Remarks, Rows, SplitRule, Strategy


def tune(
    estimator: Any,
    grid: Any,
    X: Any,
    y: Any = None,
    test: Any = 0.2,
    cv: Any = 5,
    groups: Any = None,
    scoring: Any = None,
    random_state: int | None = 0,
    *,
    time: Any = None,
    gap: float | str | None = None,
    repeats: int = 1,
    shuffle: bool = True,
    stratify: bool = True,
    nested: int | None = None,
    sample_weight: Any = None,
    positive: Any = None,
    rule: str = "best",
    simpler: str | list[str] | dict[str, Any] | None = None,
    threshold: str | None = None,
    method: str = "grid",
    candidates: int = 60,
    batch: int = 5,
    race: bool | None = None,
    n_jobs: int | None = -1,
) -> Result:
    """Hold out test rows, cross-validate on the others, choose, refit, and score the test rows once.

    estimator, grid: an estimator and its grid, or two dictionaries of them by name, to compare families.
    test: a share of the rows; a duration, with `time`; a pair (X_test, y_test); or 0 for cross-validation alone.
    cv: a number of folds, "loo", or a scikit-learn splitter.
    groups, time, sample_weight: one value for each row. `groups` may have several columns.
    scoring: a scorer or its name, or a list or dictionary of them. The first decides.
    random_state: seeds the splits, the sampling, and every random_state left unset.

    The other arguments mean what the job file's keys of the same name do.
    """
    options, remarks = settings.current.get(), Remarks()
    random_state = _seed(random_state)
    families = _families(estimator, grid, simpler, random_state)
    if isinstance(test, tuple):
        if any(each is not None for each in (groups, time, sample_weight)):
            raise InputError("With groups, time or weights, put all rows in X and give their positions as test.")
        start = count_rows(X)
        X, y = _stack(X, test[0]), _stack(y, test[1])
        test = np.arange(start, count_rows(X))
    try:
        X, y, groups, time, sample_weight = indexable(X, y, groups, time, sample_weight)
    except ValueError as error:
        raise InputError(f"X, y, groups, time and sample_weight must have one entry for each row. {error}") from error
    rows = Rows(
        count_rows(X),
        _targets(y),
        _is_classifier(families[0]),
        None if groups is None else group_codes(groups, remarks),
        None if time is None else _times(time),
        None if sample_weight is None else np.asarray(sample_weight, dtype=float),
    )
    test = _test_rows(test, rows.count)
    folds = int(cv) if isinstance(cv, np.integer) else 5 if cv is None else cv
    split = SplitRule(test, folds, repeats, shuffle, stratify, gap, nested, random_state)
    strategy = Strategy(method, candidates, batch, options.race if race is None else race, rule, threshold)
    metrics = scorers.own_metric(families[0].sample(1)[0].preview()) if scoring is None else scoring
    with config_context(enable_metadata_routing=False), checkpointed():  # weights go to every fit and score
        experiment = Experiment(
            X, rows, *splits.hold_out(rows, split), split, families, strategy, remarks, metrics, positive
        )
        with (
            for_python(n_jobs, options, needs_dask=method == "hyperband") as find_cluster,
            Session(experiment.study, options, find_cluster, open_journal()) as session,
        ):
            record = conduct(experiment, session)
    session.warnings.emit()
    lines = [f"{family.name}: {family.estimator!r}\ngrid: {family.grids!r:.5000}" for family in families]
    record.summary["job"] = "\n\n".join(["cvdist.tune, with:", *lines])
    return Result(**vars(record))


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is not None:
        return int(random_state)
    with checkpointed():  # a resumed run draws the same again
        return int(np.random.randint(2**31))


def _families(estimator: Any, grid: Any, simpler: Any, seed: int | None) -> list[Family]:
    if not isinstance(estimator, Mapping):
        name = type(last_step(estimator)[0]).__name__
        estimator, grid = {name: estimator}, {name: grid}
    grid = grid or {}
    for name in grid.keys() - estimator.keys():
        raise InputError(f"The grid is for a model named {name!r}, and there is none. {nearest(name, estimator)}")
    families = []
    for name, model in estimator.items():
        if isinstance(model, type) or not hasattr(model, "get_params"):
            raise InputError(f"Pass an estimator such as Ridge(); got {model!r}.")
        grids, order = grid.get(name) or {}, simpler.get(name) if isinstance(simpler, dict) else simpler
        order = [order] if isinstance(order, str) else list(order or ())
        families.append(
            Family(name, model, [dict(grids)] if isinstance(grids, Mapping) else list(grids), seed, simpler=order)
        )
    if len({_is_classifier(family) for family in families}) != 1:
        raise InputError("Pass at least one model, and either classifiers or regressors, not both.")
    return families


def _stack(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return None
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


def _test_rows(test: Any, count: int) -> Any:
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


def _is_classifier(family: Family) -> bool:
    """Also where the pipeline's last step is a placeholder that the grid fills."""
    step = last_step(family.estimator)[1].removesuffix("__")
    choices = family.grids[0].get(step) if step else None
    return is_classifier(choices[0] if isinstance(choices, list) else family.estimator)


def _targets(y: Any) -> np.ndarray | None:
    if y is None:
        return None
    values = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if pd.isna(values).any():
        raise InputError(f"y is missing at row {np.argwhere(pd.isna(values))[0][0]}. Remove the rows without a target.")
    return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values


def _times(time: Any) -> np.ndarray:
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
