"""A pipeline as a flat list of steps, each fitted as Pipeline itself would fit it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn.pipeline import Pipeline, _fit_transform_one


class NotUnderstood(Exception):
    """This estimator must be fitted whole."""


@dataclass
class Step:
    estimator: Any
    path: str = ""
    params: Any = None  # by method, as Pipeline routes them
    owner: Pipeline | None = None
    index: int = 0

    def params_for(self, method: str) -> dict[str, Any]:
        return dict(self.params.get(method, {}))

    def fit_transform(self, X: Any, y: Any) -> Any:
        return _fit_transform_one(self.estimator, X, y, None, params=self.params)[0]

    def replace(self, fitted: Any) -> None:
        self.estimator = fitted
        if self.owner is not None:
            self.owner.steps[self.index] = (self.owner.steps[self.index][0], fitted)


def steps_of(model: Any, fit_params: dict[str, Any]) -> list[Step]:
    return list(_flatten(Step(model, params={"fit": fit_params}), "fit"))


def _flatten(step: Step, method: str) -> Iterator[Step]:
    pipeline = step.estimator
    if hasattr(pipeline, "_skl_callbacks"):
        raise NotUnderstood
    if type(pipeline) is not Pipeline:
        yield step
        return
    params = step.params_for(method)
    transformed = pipeline.transform_input or ()
    if pipeline.verbose or transformed not in ((), ("X_val",)) or any(n.endswith("X_val") for n in params):
        raise NotUnderstood
    pipeline._validate_params()
    pipeline._validate_steps()
    routed = pipeline._check_method_params(method=method, props=params)
    pipeline.steps = list(pipeline.steps)
    for index, (name, estimator) in enumerate(pipeline.steps):
        last = index == len(pipeline.steps) - 1
        if estimator is not None and not isinstance(estimator, str):
            inner = Step(estimator, f"{step.path}{name}__", routed[name], pipeline, index)
            yield from _flatten(inner, method if last else "fit_transform")
        elif last and method == "fit":
            raise NotUnderstood


def leaves_input_alone(value: Any) -> bool:
    """Whether an estimator is made only of library parts that never write into what they are given."""
    if isinstance(value, list | tuple):
        return all(map(leaves_input_alone, value))
    if not callable(value) and not hasattr(value, "get_params"):
        return True
    if not hasattr(value, "get_params") or isinstance(value, type):
        return str(getattr(getattr(value, "func", value), "__module__", "")).startswith("sklearn.") or isinstance(
            value, type
        )
    if type(value).__module__.partition(".")[0] not in ("sklearn", "xgboost", "lightgbm"):
        return False
    params = {name: each for name, each in vars(value).items() if not name.startswith("_") and not name.endswith("_")}
    in_place = any(name.startswith("copy") and not setting for name, setting in params.items())
    return not in_place and all(map(leaves_input_alone, params.values()))
