"""A stand-in for a model that answers from its stored predictions, so that scorers can be run without it."""

import copy
from typing import Any

import numpy as np
from sklearn.utils import Tags, TargetTags

from cvdist.engine.remote_table import RemoteTable
from cvdist.shortcuts.known import is_known

Responses = dict[str, Any]  # by method, and "classes" for a classifier
METHODS = ("predict", "predict_proba", "decision_function", "predict_log_proba")


class CachedPredictor:
    """Given a model too, it asks that model for each response once, on rows that no earlier call has changed."""

    def __init__(self, responses: Responses, model: Any = None) -> None:
        self.responses, self._model = responses, model
        if "classes" in responses:
            self.classes_ = responses["classes"]

    def arrays(self) -> Responses:
        """The responses that can be stored and pooled. A model with several outputs gives lists for some."""
        return {name: values for name, values in self.responses.items() if isinstance(values, np.ndarray)}

    def __sklearn_tags__(self) -> Tags:
        return Tags("classifier" if "classes" in self.responses else "regressor", TargetTags(required=True))

    def __getattr__(self, name: str) -> Any:
        if name not in METHODS or not (name in self.responses or hasattr(self._model, name)):
            raise AttributeError(f"the model has no {name}")

        def respond(X: Any) -> Any:
            if name not in self.responses:
                if isinstance(X, RemoteTable):
                    answer = X.answer(vars(self._model).get("streamed_model_", self._model), name)
                else:
                    answer = getattr(self._model, name)(X if is_known(self._model) else copy.deepcopy(X))
                self.responses[name] = answer if isinstance(answer, list) else np.asarray(answer)
                if name == "predict" and "classes" in self.responses and getattr(answer, "shape", ())[1:] == (1,):
                    self.responses[name] = np.ravel(answer)  # CatBoost gives a column
            return self.responses[name]

        respond.__name__ = name
        return respond


def select_rows(responses: Responses, rows: np.ndarray) -> Responses:
    return {name: values if name == "classes" else values[rows] for name, values in responses.items()}


def pool(parts: list[Responses]) -> Responses:
    """Join the folds' responses. A fold that never saw a class gives that class no probability."""
    pooled: Responses = {}
    if "classes" in parts[0]:
        pooled["classes"] = classes = np.unique(np.concatenate([part["classes"] for part in parts]))
        parts = [part if len(part["classes"]) == len(classes) else _widened(part, classes) for part in parts]
    for name in METHODS:
        if all(name in part for part in parts):
            pooled[name] = np.concatenate([part[name] for part in parts])
    return pooled


def _widened(part: Responses, classes: np.ndarray) -> Responses:
    widened = {"predict": part["predict"]}
    if "predict_proba" in part:
        widened["predict_proba"] = np.zeros((len(part["predict"]), len(classes)))
        widened["predict_proba"][:, np.searchsorted(classes, part["classes"])] = part["predict_proba"]
    return widened


def positive_scores(responses: Responses, positive: Any) -> tuple[str, np.ndarray] | None:
    """(method, values) that grow with the model's belief in the positive label."""
    column = list(responses["classes"]).index(positive)
    if "predict_proba" in responses:
        return "predict_proba", responses["predict_proba"][:, column]
    if "decision_function" in responses:
        return "decision_function", responses["decision_function"] * (1 if column else -1)
    return None
