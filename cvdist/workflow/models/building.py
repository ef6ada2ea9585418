"""From the user's estimator and grid to the family of candidates that is searched."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import Pipeline

from cvdist.compat.boosters import library_of
from cvdist.compat.fitting import innermost, last_step, wrapped_model
from cvdist.errors import InputError, nearest
from cvdist.search.space import ModelSpace
from cvdist.workflow.config import RowMetadata, SplitRule
from cvdist.workflow.models import preprocess
from cvdist.workflow.models.early_stopping import EarlyStopping

PREPROCESS, MODEL = "preprocess", "model"
TARGET_TRANSFORMS: dict[str, Any] = {"log": (np.log, np.exp, 0), "log1p": (np.log1p, np.expm1, -1)}
CATBOOST_RATE = 0.06


@dataclass
class ModelRecipe:
    """One model as the user gave it."""

    name: str
    estimator: Any
    grids: list[dict[str, Any]]
    paths: dict[str, str] = field(default_factory=dict)  # of the grid's names in `estimator`, where they differ
    simpler: list[str] = field(default_factory=list)
    preprocess: str = "none"
    early_stopping: int | None = None
    fit_params: dict[str, Any] = field(default_factory=dict)


@dataclass
class SpaceBuilder:
    """Owns what all the models of a run are built for."""

    training: RowMetadata
    rule: SplitRule
    features: Callable[[], preprocess.Features]  # looked at only if a model asks for preprocessing
    target_transform: str | None = None
    in_blocks: bool = True  # whether a large table's numbers may be preprocessed a few columns at a time

    def space(self, recipe: ModelRecipe) -> ModelSpace:
        names = dict.fromkeys(name for grid in recipe.grids for name in grid)
        estimator, paths = _clonable(recipe.estimator), {name: recipe.paths.get(name, name) for name in names}
        if recipe.preprocess != "none":
            if not isinstance(estimator, Pipeline):
                estimator, paths = Pipeline([(MODEL, estimator)]), {name: f"{MODEL}__{paths[name]}" for name in paths}
            estimator = self._with_preprocessing(recipe, estimator)
        stopping = self._stopping(recipe, estimator, paths)
        last, prefix = last_step(estimator)
        if wrapper := self._wrapper(last):
            inner = prefix + wrapped_model(wrapper)[1]
            paths = {name: _moved(path, prefix, inner) for name, path in paths.items()}
            estimator = estimator.set_params(**{prefix[:-2]: wrapper}) if prefix else wrapper
        return ModelSpace(
            recipe.name,
            estimator,
            recipe.grids,
            self.rule.seed,
            paths,
            recipe.simpler,
            stopping,
            recipe.fit_params,
            recipe.preprocess,
        )

    def _with_preprocessing(self, recipe: ModelRecipe, pipeline: Pipeline) -> Pipeline:
        model, has_steps = innermost(pipeline)[0], len(pipeline.steps) > 1
        if recipe.preprocess == "auto":
            names = (recipe.paths.get(name, name) for grid in recipe.grids for name in grid)
            is_searched = any(name.startswith(f"{PREPROCESS}__") for name in names)  # so its branches keep their names
            step = preprocess.automatic(self.features(), model, has_steps, self.in_blocks and not is_searched)
        elif recipe.preprocess != "native":
            raise InputError(f"preprocess must be 'auto', 'native' or 'none'; got {recipe.preprocess!r}.")
        elif has_steps and library_of(model):
            raise InputError(f'preprocess = "native" allows no steps before {recipe.name}. Remove them, or use "auto".')
        else:
            step, params = preprocess.native(self.features(), model)
            if params:
                model.set_params(**params)
        if PREPROCESS in pipeline.named_steps:
            raise InputError(
                f"{recipe.name} has a step named {PREPROCESS} already. Rename it, or leave preprocess out."
            )
        return pipeline.set_params(steps=[(PREPROCESS, step), *pipeline.steps])

    def _stopping(self, recipe: ModelRecipe, estimator: Any, paths: dict[str, str]) -> EarlyStopping | None:
        model, patience = innermost(estimator)[0], recipe.early_stopping
        if patience is None:
            return None
        if isinstance(patience, bool) or not isinstance(patience, int | np.integer) or patience < 1:
            raise InputError(f"early_stopping is a number of rounds of patience, such as 50; got {patience!r}.")
        if not library_of(model) or self.training.y is None:
            raise InputError(
                f"early_stopping is for XGBoost, LightGBM, CatBoost and scikit-learn's histogram boosting, and "
                f"{recipe.name} is a {type(model).__name__}. Remove it there."
            )
        named = {path.split("__")[-1] for path in paths.values()} | model.get_params().keys()
        if library_of(model) == "catboost" and not named & {"learning_rate", "eta"}:
            model.set_params(learning_rate=CATBOOST_RATE)  # its own depends on the rounds, so the refit's would differ
        return EarlyStopping(int(patience), self.training, self.rule)

    def _wrapper(self, last: Any) -> Any:
        if self.target_transform is not None:
            forward, back = self._target_functions()
            return TransformedTargetRegressor(last, func=forward, inverse_func=back, check_inverse=False)
        if library_of(last) == "xgboost" and self.training.labels is not None:
            classes, counts = np.unique(self.training.labels, return_counts=True)
            may_miss_one = len(classes) > 2 and (counts.min() < 3 or self.training.times is not None)
            if may_miss_one or classes.tolist() != list(range(len(classes))):
                return VotingClassifier([("xgboost", last)], voting="soft")  # it codes the labels, and needs no cvdist
        return None

    def _target_functions(self) -> tuple[Any, Any]:
        name, y = str(self.target_transform), self.training.y
        if name not in TARGET_TRANSFORMS:
            raise InputError(f"There is no target_transform {name!r}. {nearest(name, TARGET_TRANSFORMS)}")
        if self.training.is_classification or y is None:
            raise InputError("target_transform is for regression. Remove it.")
        forward, back, floor = TARGET_TRANSFORMS[name]
        if (least := y.min()) <= floor:
            remedy = 'Use target_transform = "log1p"' if least > -1 else "Remove target_transform"
            raise InputError(
                f'target_transform = "{name}" needs targets above {floor}, and one is {least:g}. {remedy}.'
            )
        return forward, back


def _moved(path: str, old: str, new: str) -> str:
    """Where a parameter is once the last step has been wrapped. The grid may also name that step itself."""
    return (new + f"{path}__".removeprefix(old)).removesuffix("__") if f"{path}__".startswith(old) else path


def _clonable(estimator: Any) -> Any:
    """A copy. CatBoost copies the lists among its parameters, which scikit-learn's clone refuses."""
    model = innermost(estimator)[0]
    if library_of(model) == "catboost" and not model.is_fitted():
        estimator = copy.deepcopy(estimator)
        lists = {name: tuple(value) for name, value in model.get_params().items() if isinstance(value, list)}
        innermost(estimator)[0].set_params(**lists)
    return clone(estimator)
