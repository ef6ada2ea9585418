"""The whole workflow in one call."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils import indexable

from cvdist import settings
from cvdist.cluster.choice import for_python
from cvdist.compat.fitting import count_rows, last_step
from cvdist.engine.evaluator import Evaluator
from cvdist.errors import InputError, nearest
from cvdist.results.result import Result
from cvdist.search.checkpoint import checkpointed, open_journal
from cvdist.search.space import ModelSpace
from cvdist.workflow.config import Messages, Method, RowMetadata, Rule, SplitRule, Strategy
from cvdist.workflow.running.experiment import Experiment
from cvdist.workflow.running.holdout import EarlierRun
from cvdist.workflow.running.run import run_experiment
from cvdist.workflow.scoring import scorers
from cvdist.workflow.splitting import splits
from cvdist.workflow.splitting.groups import group_codes


def tune(
    estimator: Any,
    grid: Any,
    X: Any,
    y: Any = None,
    test: Any = SplitRule.test,
    cv: Any = SplitRule.folds,
    groups: Any = None,
    scoring: Any = None,
    random_state: int | None = SplitRule.seed,
    *,
    time: Any = None,
    gap: float | str | None = None,
    repeats: int = SplitRule.repeats,
    shuffle: bool = SplitRule.shuffle,
    stratify: bool = SplitRule.stratify,
    nested: int | None = None,
    sample_weight: Any = None,
    positive: Any = None,
    rule: Rule = Strategy.rule,
    simpler: str | list[str] | dict[str, Any] | None = None,
    threshold: Any = None,
    method: Method = Strategy.method,
    candidates: int = Strategy.candidates,
    batch: int = Strategy.batch,
    race: bool | None = None,
    fast: bool | None = None,
    n_jobs: int | None = -1,
) -> Result:
    """Hold out test rows, cross-validate on the others, choose, refit, and score the test rows once.

    Parameters
    ----------
    estimator : estimator, or dict of estimators by name
        Several compete on the same folds.
    grid : dict, list of dicts, or dict of those by the estimators' names
        A parameter's values are a list, a SciPy distribution, or a range such as `{"log": [0.01, 10], "count": 5}`.
    X, y : array-like
        The features and the target of all rows.
    test : float, str, (X_test, y_test), positions or mask
        The test rows: a share of the rows, a duration such as "6mo" (with `time`), or the rows themselves.
        With 0, there is only cross-validation.
    cv : int, "loo" or splitter
        The number of folds, leave-one-out, or a scikit-learn splitter.
    groups : array-like, of one or several columns
        Rows of one group stay on one side of every split.
    scoring : str, callable, or list or dict of them
        The first metric decides. By default it is the estimator's own.
    random_state : int or None
        Seeds the splits, the sampling, and every `random_state` left unset.
    time : array-like of numbers or dates
        Every split then trains on earlier rows and scores later ones.
    gap : float or str
        With `time`, the distance kept between training rows and scored rows, such as "14d".
    repeats : int
        How many times the folds are drawn.
    shuffle, stratify : bool
        Whether rows are shuffled before a split, and whether each side gets the same shares of the classes.
    nested : int
        The number of outer folds, for an estimate of the whole procedure.
    sample_weight : array-like
        Applies to every fit and every score.
    positive : label
        Which of two classes is the positive one. By default it is the rarer.
    rule : "best" or "one_se"
        Choose the best mean, or the simplest candidate within one standard error of it.
    simpler : str, list of str, or dict of those by the estimators' names
        For "one_se", the parameters whose smaller values are simpler. A leading "-" means that larger ones are.
    threshold : str or callable
        For two classes, the metric for which the decision threshold is tuned.
    method : "grid", "random", "halving", "bayes" or "hyperband"
        How candidates are proposed and dropped.
    candidates : int
        How many candidates the sampling methods draw for each estimator.
    batch : int
        How many candidates Bayesian search proposes at a time.
    race : bool
        Stop spending folds on candidates that are clearly behind. By default it follows `options`.
    fast : bool
        Give up exact scores for speed: only the winner runs on every fold. By default it follows `options`.
    n_jobs : int
        The number of local workers; -1 uses every core. An active Dask client is used instead.

    Returns
    -------
    Result
        The winner, its scores and the tables of all candidates.
    """
    options, messages = settings.current.get(), Messages()
    options = options if fast is None else replace(options, fast=fast)
    random_state = _seed(random_state)
    spaces = _spaces(estimator, grid, simpler, random_state)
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
    rows = RowMetadata(
        count_rows(X),
        _targets(y),
        _is_classifier(spaces[0]),
        None if groups is None else group_codes(groups, messages),
        None if time is None else _times(time),
        None if sample_weight is None else np.asarray(sample_weight, dtype=float),
    )
    test = _test_rows(test, rows.count)
    folds = int(cv) if isinstance(cv, np.integer) else SplitRule.folds if cv is None else cv
    split = SplitRule(test, folds, repeats, shuffle, stratify, gap, nested, random_state)
    strategy = Strategy(method, candidates, batch, options.race if race is None else race, rule, threshold)
    metrics = scorers.own_metric(spaces[0].sample(1)[0].preview()) if scoring is None else scoring
    with config_context(enable_metadata_routing=False), checkpointed():  # weights go to every fit and score
        experiment = Experiment(
            X, rows, *splits.hold_out(rows, split), split, spaces, strategy, messages, metrics, positive
        )
        with (
            for_python(n_jobs, options) as find_cluster,
            Evaluator(experiment.data, options, find_cluster, open_journal()) as evaluator,
        ):
            run = run_experiment(experiment, evaluator, EarlierRun())
    evaluator.warnings.emit()
    lines = [f"{space.name}: {space.estimator!r}\ngrid: {space.grids!r:.5000}" for space in spaces]
    return Result.of(run, {"job": "\n\n".join(["cvdist.tune, with:", *lines])})


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is not None:
        return int(random_state)
    with checkpointed():  # a resumed run draws the same again
        return int(np.random.randint(2**31))


def _spaces(estimator: Any, grid: Any, simpler: Any, seed: int | None) -> list[ModelSpace]:
    if not isinstance(estimator, Mapping):
        name = type(last_step(estimator)[0]).__name__
        estimator, grid = {name: estimator}, {name: grid}
    grid = grid or {}
    for name in grid.keys() - estimator.keys():
        raise InputError(f"The grid is for a model named {name!r}, and there is none. {nearest(name, estimator)}")
    spaces = []
    for name, model in estimator.items():
        if isinstance(model, type) or not hasattr(model, "get_params"):
            raise InputError(f"Pass an estimator such as Ridge(); got {model!r}.")
        grids, order = grid.get(name) or {}, simpler.get(name) if isinstance(simpler, dict) else simpler
        order = [order] if isinstance(order, str) else list(order or ())
        spaces.append(
            ModelSpace(name, model, [dict(grids)] if isinstance(grids, Mapping) else list(grids), seed, simpler=order)
        )
    if len({_is_classifier(space) for space in spaces}) != 1:
        raise InputError("Pass at least one model, and either classifiers or regressors, not both.")
    return spaces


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


def _is_classifier(space: ModelSpace) -> bool:
    """Also where the pipeline's last step is a placeholder that the grid fills."""
    step = last_step(space.estimator)[1].removesuffix("__")
    choices = space.grids[0].get(step) if step else None
    return is_classifier(choices[0] if isinstance(choices, list) else space.estimator)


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
