"""From a job's [models] tables to families of pipelines."""

import inspect
import re
from functools import cache
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import all_estimators

from cvdist.compat.boosters import library_of
from cvdist.errors import InputError, nearest
from cvdist.job.spec import Job, JobSpec, ModelSpec, StepSpec
from cvdist.job.table import JobTable
from cvdist.job.toml_text import validate
from cvdist.search.space import ModelSpace, check_names
from cvdist.workflow.choosing.one_se import LARGER_IS_SIMPLER, SMALLER_IS_SIMPLER
from cvdist.workflow.models.building import MODEL, PREPROCESS, ModelRecipe, SpaceBuilder
from cvdist.workflow.scoring.scorers import import_object

_NUMBER_OR_TRUTH = r"-?\d+(\.\d+)?([eE]-?\d+)?|[Tt]rue|[Ff]alse"


def build(path: str, params: dict[str, Any], what: str) -> Any:
    if "." not in path.replace(":", "."):
        raise InputError(f'class = "{path}" ({what}) lacks its module. Write it as "{_full_name(path)}".')
    factory = import_object(path)
    if not callable(factory):
        raise InputError(f"{path} ({what}) is neither a class nor a function.")
    try:
        accepted = inspect.signature(factory).parameters
    except ValueError as error:
        raise InputError(f"{path} ({what}) is not a scikit-learn estimator.") from error
    if not any(each.kind is each.VAR_KEYWORD for each in accepted.values()):
        for name in (name for name in params if name not in accepted and "__" not in name):
            raise InputError(f"{path} ({what}) has no parameter {name!r}. {nearest(name, accepted)}")
    values = {
        name: _setting(name, value, getattr(accepted.get(name), "default", None), what)
        for name, value in params.items()
    }
    try:
        estimator = factory(**{name: value for name, value in values.items() if "__" not in name})
        if not hasattr(estimator, "get_params") or not hasattr(estimator, "fit"):
            raise TypeError("it is not a scikit-learn estimator, with fit and get_params")
        nested = {name: value for name, value in values.items() if "__" in name}
        return estimator.set_params(**nested) if nested else estimator
    except Exception as error:
        raise InputError(f"Cannot make {path} ({what}): {error}") from error


def _full_name(name: str) -> str:
    libraries = {"XGB": "xgboost", "LGBM": "lightgbm", "CatBoost": "catboost"}
    modules = [library for start, library in libraries.items() if name.startswith(start)]
    modules += [kind.__module__.split("._")[0] for known, kind in all_estimators() if known == name]
    return f"{modules[0] if modules else 'module'}.{name}"


def _setting(name: str, value: Any, default: Any, what: str) -> Any:
    is_numeric = isinstance(default, int | float) or name.split("__")[-1] in SMALLER_IS_SIMPLER | LARGER_IS_SIMPLER
    if is_numeric and isinstance(value, str) and re.fullmatch(_NUMBER_OR_TRUTH, value):
        raise InputError(f'{name} = "{value}" ({what}) is text. Write {value.lower()} without quotes.')
    return _value(value, default, what)


def _value(value: Any, default: Any, what: str) -> Any:
    """TOML has no None, tuples, objects, or keys that are numbers."""
    if isinstance(value, dict) and "class" in value:
        inner = validate({"name": "", **value}, f"An estimator in {what}", StepSpec)
        return build(inner.class_, inner.params, what)
    if isinstance(value, dict):
        return {int(key) if key.lstrip("-").isdigit() else key: _value(each, None, what) for key, each in value.items()}
    if isinstance(value, list):
        items = [_value(each, None, what) for each in value]
        return tuple(items) if isinstance(default, tuple) else items
    if isinstance(value, str) and callable(default) and "." in value:
        return import_object(value)
    return None if value == "None" else value


def final_estimators(models: dict[str, ModelSpec]) -> dict[str, Any]:
    estimators = {name: build(model.class_, model.params, f"models.{name}") for name, model in models.items()}
    for name in (name for name, estimator in estimators.items() if not hasattr(type(estimator), "predict")):
        raise InputError(
            f"{models[name].class_} (models.{name}) cannot predict. If it is a transformer, list it under steps."
        )
    return estimators


def checked_estimators(job: Job) -> dict[str, Any]:
    """The last steps, after all that can be checked of the models without the data. An error shows its line."""
    try:
        estimators = final_estimators(job.spec.models)
        for name, model in job.spec.models.items():
            recipe = _recipe(name, model, estimators[name], set())
            for grid in recipe.grids:
                names = [each for each in grid if each.split("__")[0] != PREPROCESS]  # that step depends on the data
                check_names(name, recipe.estimator, names, recipe.paths)
    except InputError as error:
        quoted = re.search(r'"[^"]+"', str(error))
        lines = [(at, line) for at, line in enumerate(job.text.split("\n"), start=1) if quoted and quoted[0] in line]
        if not lines:
            raise
        raise InputError(f"{error}\n    line {lines[0][0]}: {lines[0][1].strip()[:200]}") from error
    return estimators


def task_of(estimators: dict[str, Any], declared: str | None) -> str | None:
    tasks = {"[data] task": declared} if declared else {}
    for name, estimator in estimators.items():
        if hasattr(estimator, "__sklearn_tags__") and (is_classifier(estimator) or is_regressor(estimator)):
            tasks[f"models.{name}"] = "classification" if is_classifier(estimator) else "regression"
    if len(set(tasks.values())) > 1:
        raise InputError(
            f"The job mixes two tasks: {', '.join(f'{who} is for {task}' for who, task in tasks.items())}."
        )
    return next(iter(tasks.values()), None)


def spaces(models: dict[str, ModelSpec], table: JobTable, spec: JobSpec, in_blocks: bool) -> list[ModelSpace]:
    kinds, training = {column.kind for column in table.columns.values()}, table.dataset.rows[table.train]
    builder = SpaceBuilder(training, table.rule, cache(table.features), spec.data.target_transform, in_blocks)
    estimators = final_estimators(models)
    return [builder.space(_recipe(name, each, estimators[name], kinds)) for name, each in models.items()]


def _recipe(name: str, model: ModelSpec, estimator: Any, kinds: set[Any]) -> ModelRecipe:
    what = f"models.{name}"
    steps = [(step.name, build(step.class_, step.params, f"{what}, step {step.name}")) for step in model.steps]
    names = [step.name for step in model.steps]
    if len({*names, PREPROCESS, MODEL}) < len(names) + 2 or any("__" in each for each in names):
        raise InputError(
            f"The steps of {what} need different names, without __, and other than {PREPROCESS} and {MODEL}."
        )
    if library_of(estimator) == "catboost":  # it would print each round, and leave a folder behind
        quiet = {} if model.params.keys() & {"verbose", "silent", "logging_level"} else {"verbose": 0}
        estimator.set_params(**({"allow_writing_files": False} | quiet | estimator.get_params()))
    pipeline = Pipeline([*steps, (MODEL, estimator)])
    defaults, outer = pipeline.get_params(), {*names, PREPROCESS}
    grids, paths = [], {}
    for table in model.grid if isinstance(model.grid, list) else [model.grid]:
        grid = {}
        for key, values in table.items():
            spelled_in_full = key.split("__")[0] in outer or (key.startswith(f"{MODEL}__") and key in defaults)
            paths[key] = key if spelled_in_full else f"{MODEL}__{key}"
            is_range = isinstance(values, dict) and "class" not in values
            listed = values if isinstance(values, list) else [values]
            grid[key] = values if is_range else [_setting(key, each, defaults.get(paths[key]), what) for each in listed]
        grids.append(grid)
    # Boosters take no strings, so with no step before them, their categories can only be meant natively.
    is_bare = model.preprocess == "none" and not steps and library_of(estimator) and "category" in kinds
    preprocess = "native" if is_bare and not model.params.get("text_features") else model.preprocess
    return ModelRecipe(
        name, pipeline, grids or [{}], paths, model.simpler, preprocess, model.early_stopping, model.fit_params
    )
