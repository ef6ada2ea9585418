"""The workflow's scorer: several metrics from one set of predictions, which it can also hand back."""

import math
import traceback
import warnings
from dataclasses import dataclass
from typing import Any

from cvdist.bridge.fitting import last_step, sees_only_responses
from cvdist.workflow.replay import Replay, Responses


@dataclass(frozen=True, eq=False)
class Metrics:
    scorers: dict[str, Any]  # the first decides
    is_classification: bool
    pooled: bool = False  # folds are too small to score one by one, so they only record their predictions

    @property
    def first(self) -> str:
        return next(iter(self.scorers))

    @property
    def sees_only_responses(self) -> bool:
        return all(map(sees_only_responses, self.scorers.values()))

    def fingerprint_parts(self) -> Any:
        return self.scorers, self.pooled

    def recording(self, keep_responses: bool) -> "Recording":
        return Recording(self, keep_responses)

    def replay_of(self, model: Any, X: Any, complete: bool) -> Replay:
        """With `complete`, it already holds the predictions and whatever belief the model can express."""
        classes = {"classes": model.classes_} if self.is_classification and hasattr(model, "classes_") else {}
        replay = Replay(classes, model)
        if complete:
            beliefs = [name for name in ("predict_proba", "decision_function") if classes and hasattr(replay, name)]
            for name in ["predict"] * hasattr(replay, "predict") + beliefs[: 2 if self.pooled else 1]:
                getattr(replay, name)(X)
        return replay

    def score_one(self, name: str, replay: Replay, y: Any, weights: Any, model: Any = None, X: Any = None) -> float:
        scorer = self.scorers[name]
        subject = replay if model is None or sees_only_responses(scorer) else model
        arguments = (X,) if y is None else (X, y)
        return float(scorer(subject, *arguments, **({} if weights is None else {"sample_weight": weights})))

    def score_all(self, replay: Replay, y: Any, weights: Any, model: Any = None, X: Any = None) -> dict[str, float]:
        """Only a failure of the deciding metric is an error."""
        scores = {}
        for name in self.scorers:
            try:
                scores[name] = self.score_one(name, replay, y, weights, model, X)
            except Exception as error:
                if name == self.first:
                    raise
                warnings.warn(f"The metric {name} could not be computed: {error}", stacklevel=1)
                scores[name] = math.nan
        return scores


class Recording:
    """Scores one pair, and keeps what it met on the way."""

    def __init__(self, metrics: Metrics, keep_responses: bool) -> None:
        self.metrics, self.keep_responses = metrics, keep_responses
        self.sees_only_responses = metrics.sees_only_responses
        self.responses: Responses | None = None
        self.error = ""

    def __call__(self, model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> dict[str, float]:
        metrics, scores = self.metrics, dict.fromkeys(self.metrics.scorers, math.nan)
        try:
            replay = metrics.replay_of(model, X, complete=self.keep_responses)
            if not metrics.pooled:
                scores = metrics.score_all(replay, y, sample_weight, model, X)
                if not math.isfinite(scores[metrics.first]):
                    self.error = f"The metric {metrics.first} is {scores[metrics.first]} on this fold."
            if self.keep_responses:
                self.responses = replay.arrays()
        except Exception:
            self.error = traceback.format_exc().replace(
                "Replay has none", f"{type(last_step(model)[0]).__name__} has none"
            )
        return scores
