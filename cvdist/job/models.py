"""From a job's [models] tables to families of pipelines."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import all_estimators

from cvdist.errors import InputError, nearest
from cvdist.job import preprocess
from cvdist.job.spec import JobSpec, ModelSpec, StepSpec
from cvdist.job.table import JobTable
from cvdist.job.toml_text import validate
from cvdist.search.space import ModelSpace
from cvdist.workflow.choosing.one_se import LARGER_IS_SIMPLER, SMALLER_IS_SIMPLER
from cvdist.workflow.scoring.scorers import import_object

PREPROCESS, MODEL = "preprocess", "model"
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


def spaces(models: dict[str, ModelSpec], table: JobTable, spec: JobSpec) -> list[ModelSpace]:
    kinds = {name: column.kind for name, column in table.columns.items()}
    categories = table.X[[name for name in kinds if kinds[name] == "category"]].iloc[table.train]
    target_type = "auto" if table.dataset.rows.is_classification else "continuous"

    def automatic(model: Any, has_steps: bool) -> Any:
        return preprocess.automatic(categories, kinds, model, has_steps, target_type, spec.seed)

    estimators = final_estimators(models)
    return [space(name, each, estimators[name], automatic, spec.seed) for name, each in models.items()]


def space(name: str, model: ModelSpec, estimator: Any, automatic: Callable[[Any, bool], Any], seed: int) -> ModelSpace:
    what = f"models.{name}"
    steps = [(step.name, build(step.class_, step.params, f"{what}, step {step.name}")) for step in model.steps]
    names = [step.name for step in model.steps]
    if len({*names, PREPROCESS, MODEL}) < len(names) + 2 or any("__" in each for each in names):
        raise InputError(
            f"The steps of {what} need different names, without __, and other than {PREPROCESS} and {MODEL}."
        )
    if model.preprocess == "auto":
        steps.insert(0, (PREPROCESS, automatic(estimator, bool(steps))))
    pipeline = Pipeline([*steps, (MODEL, estimator)])
    defaults, outer = pipeline.get_params(), {*names, PREPROCESS}
    grids, prefixes = [], {}
    for table in model.grid if isinstance(model.grid, list) else [model.grid]:
        grid = {}
        for key, values in table.items():
            spelled_in_full = key.split("__")[0] in outer or (key.startswith(f"{MODEL}__") and key in defaults)
            prefixes[key] = "" if spelled_in_full else f"{MODEL}__"
            is_range = isinstance(values, dict) and "class" not in values
            listed = values if isinstance(values, list) else [values]
            grid[key] = (
                values
                if is_range
                else [_setting(key, each, defaults.get(prefixes[key] + key), what) for each in listed]
            )
        grids.append(grid)
    return ModelSpace(name, pipeline, grids or [{}], seed, prefixes, model.simpler)
