"""The whole workflow in one call."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils import indexable

from cvdist import settings
from cvdist.cluster.choice import for_python
from cvdist.compat.boosters import library_of
from cvdist.compat.fitting import count_rows, innermost, last_step, params_for_rows
from cvdist.engine.dask_inputs import ONE_PASS, brought, is_collection, left_on_cluster, released_after
from cvdist.engine.evaluator import Evaluator
from cvdist.errors import InputError, nearest
from cvdist.pairs import SearchData
from cvdist.results import folder
from cvdist.results.result import Result
from cvdist.search.checkpoint import checkpointed, open_journal
from cvdist.workflow import arguments
from cvdist.workflow.config import Messages, Method, Outputs, Refit, RowMetadata, Rule, SplitRule, Strategy
from cvdist.workflow.models.building import ModelRecipe, SpaceBuilder
from cvdist.workflow.models.preprocess import Features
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
    preprocess: str | Mapping[str, str] = "none",
    early_stopping: int | Mapping[str, int] | None = None,
    target_transform: str | None = None,
    fit_params: Mapping[str, Any] | None = None,
    refit: Refit = Outputs.refit,
    importance: bool = Outputs.importance,
    keep: str | list[str] | None = None,
    out: str | os.PathLike[str] | None = None,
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
        The features and the target of all rows. With an active client, a Dask `X` stays on the cluster.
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
        Give up exact scores for speed: candidates that fall behind are stopped. By default it follows `options`.
    preprocess : "none", "auto" or "native", or dict of those by the estimators' names
        "auto" fills gaps, encodes and scales inside each fold. "native" leaves categories and gaps to a booster.
    early_stopping : int, or dict of those by the estimators' names
        For boosters, the rounds of patience, judged on rows from inside each training fold.
    target_transform : "log" or "log1p"
        Fit on the logarithm of the target. Scores and predictions stay in its own units.
    fit_params : dict, or dict of those by the estimators' names
        Passed to the last step's `fit`, or to the step that a name starts with. Values for each row are split.
    refit : "train" or "all"
        With "all", the winner is trained on every row once the test score has been taken.
    importance : bool
        Whether to compute the permutation importance of each column.
    keep : str or list of str
        Columns of `X` that are copied into the prediction tables, and are not features.
    out : path
        A run folder to write, which `load`, `cvdist show` and `cvdist compare` read. The same call again resumes.
    n_jobs : int
        The number of local workers; -1 uses every core. An active Dask client is used instead.

    Returns
    -------
    Result
        The winner, its scores and the tables of all candidates.
    """
    changes = {name: value for name, value in (("fast", fast), ("checkpoint", out)) if value is not None}
    recipes = _recipes(estimator, grid, simpler, preprocess, early_stopping, brought(fit_params))
    if out is not None:
        folder.claim(Path(out))
    if isinstance(test, tuple):
        if any(each is not None for each in (groups, time, sample_weight)):
            raise InputError("With groups, time or weights, put all rows in X and give their positions as test.")
        start = len(X) if is_collection(X) else count_rows(X)
        count = len(test[0]) if is_collection(test[0]) else count_rows(test[0])
        X, y = arguments.stack(X, test[0]), arguments.stack(brought(y), brought(test[1]))
        test = np.arange(start, start + count)
    (X, kept), messages = arguments.without_kept(X, keep), Messages()
    extras = {"sample_weight": sample_weight, "fit_params": fit_params or None, "early_stopping": early_stopping}
    extras |= {"preprocess": None if preprocess == "none" else preprocess, "target_transform": target_transform}
    X = left_on_cluster(X, y, [recipe.estimator for recipe in recipes], extras)
    y, groups, time, sample_weight = map(brought, (y, groups, time, sample_weight))
    X, rows = _rows(X, y, groups, time, sample_weight, _is_classifier(recipes[0]), messages)
    if is_streamed := getattr(X, "is_streamed", False):
        messages.caveats.append(ONE_PASS)
    folds = int(cv) if isinstance(cv, np.integer) else SplitRule.folds if cv is None else cv
    # Weights go to every fit and score, so there is nothing to route.
    with (
        settings.options(**changes) as options,
        config_context(enable_metadata_routing=False),
        checkpointed(),
        released_after(X),
    ):
        split = SplitRule(
            arguments.test_rows(test, rows.count), folds, repeats, shuffle, stratify, gap, nested, _seed(random_state)
        )
        strategy = Strategy(method, candidates, batch, options.race if race is None else race, rule, threshold)
        train, held_out = splits.hold_out(rows, split)
        features = cache(partial(Features.of, X, train, rows.is_classification, split.seed))
        builder = SpaceBuilder(rows[train], split, features, target_transform)
        outputs = Outputs(refit, importance, kept)
        spaces = [builder.space(_for_rows(recipe, X, train, outputs)) for recipe in recipes]
        metrics = scorers.own_metric(spaces[0].sample(1)[0].preview()) if scoring is None else scoring
        experiment = Experiment(
            X, rows, train, held_out, split, spaces, strategy, messages, metrics, positive, None, outputs
        )
        with (
            for_python(n_jobs, options) as find_cluster,
            Evaluator(experiment.data, options, find_cluster, open_journal()) as evaluator,
        ):
            run = run_experiment(experiment, evaluator, EarlierRun() if out is None else folder.SavedRun(Path(out)))
        lines = [f"{space.name}: {space.estimator!r}\ngrid: {space.grids!r:.5000}" for space in spaces]
        result = Result.of(run, {"job": "\n\n".join(["cvdist.tune, with:", *lines]), "reading": {}})
        if out is not None:
            has_names = all(isinstance(name, str) for name in getattr(X, "columns", [0]))
            kinds = features().kinds if has_names and not is_streamed else {}
            folder.save(Path(out), result, folder.facts_of(experiment.X_train, {n: (kinds[n], {}) for n in kinds}), {})
    evaluator.warnings.emit()
    return result


def _rows(
    X: Any, y: Any, groups: Any, time: Any, weights: Any, classifies: bool, messages: Messages
) -> tuple[Any, RowMetadata]:
    try:
        X, y, groups, time, weights = indexable(X, y, groups, time, weights)
    except ValueError as error:
        raise InputError(f"X, y, groups, time and sample_weight must have one entry for each row. {error}") from error
    return X, RowMetadata(
        count_rows(X),
        arguments.targets(y),
        classifies,
        None if groups is None else group_codes(groups, messages),
        None if time is None else arguments.times_of(time),
        None if weights is None else np.asarray(weights, dtype=float),
    )


def _seed(random_state: Any) -> int:
    """Under a checkpoint, a resumed run draws the same again."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.randint(2**31) if random_state is None else random_state)


def _recipes(
    estimator: Any, grid: Any, simpler: Any, preprocess: Any, patience: Any, fit_params: Any
) -> list[ModelRecipe]:
    if not isinstance(estimator, Mapping):
        name = type(last_step(estimator)[0]).__name__
        estimator, grid, fit_params = {name: estimator}, {name: grid}, {name: fit_params or {}}
    if fit_params and not fit_params.keys() <= estimator.keys():
        fit_params = dict.fromkeys(estimator, fit_params)
    for given in (each for each in (grid, preprocess, patience) if isinstance(each, Mapping)):
        for name in given.keys() - estimator.keys():
            raise InputError(
                f"There is no model named {name!r}, for which a grid or a setting is given. {nearest(name, estimator)}"
            )
    boosters = [name for name, model in estimator.items() if library_of(innermost(model)[0])] or list(estimator)
    if not isinstance(patience, Mapping):
        patience = dict.fromkeys(boosters, patience)
    if not isinstance(preprocess, Mapping):  # beside a booster, other models need their gaps and categories dealt with
        preprocess = {
            name: "auto" if preprocess == "native" and name not in boosters else preprocess for name in estimator
        }
    recipes = []
    for name, model in estimator.items():
        if isinstance(model, type) or not hasattr(model, "get_params"):
            raise InputError(f"Pass an estimator such as Ridge(); got {model!r}.")
        grids, order = (grid or {}).get(name) or {}, simpler.get(name) if isinstance(simpler, dict) else simpler
        recipe = ModelRecipe(name, model, [dict(grids)] if isinstance(grids, Mapping) else list(grids))
        recipe.simpler = [order] if isinstance(order, str) else list(order or ())
        recipe.preprocess, recipe.early_stopping = preprocess.get(name) or "none", patience.get(name)
        recipes.append(replace(recipe, fit_params=dict((fit_params or {}).get(name, {}))))
    if len(set(map(_is_classifier, recipes))) != 1:
        raise InputError("Pass at least one model, and either classifiers or regressors, not both.")
    return recipes


def _for_rows(recipe: ModelRecipe, X: Any, train: np.ndarray, outputs: Outputs) -> ModelRecipe:
    """The search sees the training rows only, so fit parameters with a value for each row are cut down to those."""
    params = params_for_rows(SearchData(X, None), recipe.fit_params, train)
    by_row = any(hasattr(each, "__len__") and len(each) == count_rows(X) for each in recipe.fit_params.values())
    if by_row and outputs.refit == "all":
        raise InputError('refit="all" takes no fit parameter with a value for each row. Give weights as sample_weight.')
    return replace(recipe, fit_params=params)


def _is_classifier(recipe: ModelRecipe) -> bool:
    """Also where the pipeline's last step is a placeholder that the grid fills."""
    step = last_step(recipe.estimator)[1].removesuffix("__")
    choices = recipe.grids[0].get(step) if step else None
    return is_classifier(choices[0] if isinstance(choices, list) else recipe.estimator)
