"""A pipeline as a flat list of steps, each fitted as Pipeline itself would fit it."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from cvdist.compat import estimators, private
from cvdist.errors import Decline
from cvdist.pairs import Candidate, params_by_step


@dataclass
class Step:
    """One step of a candidate. Its estimator is built only if it has to be fitted."""

    candidate: Candidate
    path: str = ""
    params: Any = None  # by method, as Pipeline routes them
    owner: Pipeline | None = None
    index: int = 0

    def params_for(self, method: str) -> dict[str, Any]:
        return dict(self.params.get(method, {}))

    def fit_transform(self, estimator: Any, X: Any, y: Any) -> Any:
        return private("sklearn.pipeline", "_fit_transform_one")(estimator, X, y, None, params=self.params)[0]

    def place(self, estimator: Any) -> None:
        """Put an estimator in this step's place in its pipeline."""
        if self.owner is not None:
            self.owner.steps[self.index] = (self.owner.steps[self.index][0], estimator)


def check_pipelines(pipelines: list[Pipeline]) -> None:
    """What their `fit` would check before any step is fitted."""
    for pipeline in pipelines:
        estimators.check_params(pipeline)
        private(pipeline, "_validate_steps")()


def steps_of(candidate: Candidate, fit_params: dict[str, Any]) -> tuple[list[Step], list[Pipeline]]:
    """The steps, and new copies of the pipelines that hold them, the outermost first."""
    pipelines: list[Pipeline] = []
    return list(_flatten(Step(candidate, params={"fit": fit_params}), "fit", pipelines)), pipelines


def _flatten(step: Step, method: str, pipelines: list[Pipeline]) -> Iterator[Step]:
    if estimators.has_callbacks(step.candidate.estimator):
        raise Decline("a step has callbacks")
    if type(step.candidate.estimator) is not Pipeline:
        yield step
        return
    pipeline, by_step = _with_own_params(step.candidate)
    step.place(pipeline)
    pipelines.append(pipeline)
    params = step.params_for(method)
    transformed = pipeline.transform_input or ()
    if pipeline.verbose or transformed not in ((), ("X_val",)) or any(n.endswith("X_val") for n in params):
        raise Decline("the pipeline has verbose or transform_input set")
    routed = private(pipeline, "_check_method_params")(method=method, props=params)
    for index, (name, estimator) in enumerate(list(pipeline.steps)):
        last = index == len(pipeline.steps) - 1
        if estimator is not None and not isinstance(estimator, str):
            inner = Step(Candidate(estimator, by_step.pop(name, None)), f"{step.path}{name}__", routed[name])
            inner.owner, inner.index = pipeline, index
            yield from _flatten(inner, method if last else "fit_transform", pipelines)
        elif last and method == "fit":
            raise Decline("the pipeline ends in no estimator")
    if by_step:
        raise Decline("the grid names a step that the pipeline lacks")


def _with_own_params(candidate: Candidate) -> tuple[Pipeline, dict[str, dict[str, Any]]]:
    """A copy of a pipeline with its own parameters set, and the parameters that belong to each step."""
    pipeline, (own, by_step) = copy.copy(candidate.estimator), params_by_step(candidate.params or {})
    if own:
        pipeline.set_params(**clone(own, safe=False))
    pipeline.steps = list(pipeline.steps)
    return pipeline, by_step
