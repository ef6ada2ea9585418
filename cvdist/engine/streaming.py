"""Cross-validating a table that no worker can hold: each model makes one pass of `partial_fit` over the partitions.

The driver's threads direct the fits, which dask-ml turns into chains of tasks.
"""

import warnings
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score

from cvdist.engine.dask_inputs import steps_in
from cvdist.engine.pool import Event, JoblibPool
from cvdist.engine.remote_table import RemoteTable
from cvdist.pairs import Candidate, RoundInputs, SearchData

_RESPONSES = ("predict", "predict_proba", "predict_log_proba", "decision_function")


class Streamed(BaseEstimator):
    """A candidate's estimator, fitted and asked where the partitions are."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: RemoteTable, y: Any) -> Streamed:
        with warnings.catch_warnings(action="ignore"):
            from dask_ml.wrappers import Incremental
        self.streamed_model_, (pieces, places) = clone(self.model), X.pieces()
        targets = np.asarray(y)[np.concatenate(places)]
        chunks = tuple(map(len, places))
        for step in (steps := steps_in(self.streamed_model_)):
            classes = {"classes": np.unique(targets)} if is_classifier(step) else {}
            learner = Incremental(step, scoring="r2", shuffle_blocks=False)  # it wants a scorer, though it calls none
            with X.client.as_current():
                learner.fit(_as_blocks(pieces, chunks), da.from_array(targets, (chunks, *targets.shape[1:])), **classes)
            vars(step).update(vars(learner.estimator_))
            if step is not steps[-1]:
                pieces = list(map(dask.delayed(step.transform), pieces))
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "streamed_model_" not in vars(self):
            raise AttributeError(name)
        found = getattr(self.streamed_model_, name)
        if name in _RESPONSES:
            found = partial(RemoteTable.answer, model=self.streamed_model_, method=name)
            found.__name__ = name  # type: ignore[attr-defined]
        return found

    def score(self, X: RemoteTable, y: Any) -> float:
        if not (is_classifier(self.model) or is_regressor(self.model)):
            raise ValueError("With partial_fit, a model that is neither a classifier nor a regressor needs scoring.")
        return (accuracy_score if is_classifier(self.model) else r2_score)(y, self.predict(X))

    def __sklearn_tags__(self) -> Any:
        return self.model.__sklearn_tags__()


def _as_blocks(pieces: list[Any], lengths: tuple[int, ...]) -> Any:
    """dask-ml only passes the blocks on, so they may be frames, and their width need not be known."""
    return da.concatenate([da.from_delayed(piece, (length, 1), float) for piece, length in zip(pieces, lengths)])


class StreamingPool(JoblibPool):
    """Runs each pair on a thread of the driver, with a `Streamed` model."""

    def __init__(self, data: SearchData) -> None:
        super().__init__(data, max(1, len(data.X.client.nthreads()) // 2), "threading")

    def add(self, inputs: RoundInputs) -> None:
        streamed = {number: Candidate(Streamed(each.build())) for number, each in inputs.candidates.items()}
        super().add(RoundInputs(streamed, inputs.folds, dict.fromkeys(inputs.step_keys, ())))

    def wait(self) -> list[Event]:
        events = super().wait()
        for outcome in (each for event in events if event.reply for each in event.reply.outcomes):
            outcome.value = outcome.value.streamed_model_ if isinstance(outcome.value, Streamed) else outcome.value
        return events
