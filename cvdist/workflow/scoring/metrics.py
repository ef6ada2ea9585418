"""The workflow's scorer: several metrics from one set of predictions, which it can also hand back."""

import math
import traceback
import warnings
from dataclasses import dataclass
from typing import Any

from cvdist.compat.fitting import last_step
from cvdist.compat.scorers import sees_only_responses
from cvdist.shortcuts.quick_scores import quick_score
from cvdist.workflow.scoring.cached_predictor import CachedPredictor, Responses


@dataclass(frozen=True, eq=False)
class Metrics:
    """The metrics of an experiment, by name."""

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

    def recording(self, keep_responses: bool) -> Recording:
        return Recording(self, keep_responses)

    def predictor_of(self, model: Any) -> CachedPredictor:
        classes = {"classes": model.classes_} if self.is_classification and hasattr(model, "classes_") else {}
        return CachedPredictor(classes, model)

    def responses_to_keep(self, predictor: CachedPredictor, X: Any) -> Responses:
        """The predictions, and the belief that goes into the tables. Pooled scores may need every kind."""
        methods, classes = ["predict"], len(predictor.responses.get("classes", ()))
        if classes:
            methods.append("predict_proba")
        if classes and (self.pooled or (classes == 2 and not hasattr(predictor, "predict_proba"))):
            methods.append("decision_function")
        for method in methods:
            if hasattr(predictor, method):
                getattr(predictor, method)(X)
        unread = () if self.pooled or classes <= 2 else ("decision_function", "predict_log_proba")
        return {name: values for name, values in predictor.arrays().items() if name not in unread}

    def score_one(
        self, name: str, predictor: CachedPredictor, y: Any, weights: Any, model: Any = None, X: Any = None
    ) -> float:
        scorer = self.scorers[name]
        if weights is None and (score := quick_score(scorer, predictor, X, y)) is not None:
            return score
        subject = predictor if model is None or sees_only_responses(scorer) else model
        arguments = (X,) if y is None else (X, y)
        return float(scorer(subject, *arguments, **({} if weights is None else {"sample_weight": weights})))

    def score_all(
        self, predictor: CachedPredictor, y: Any, weights: Any, model: Any = None, X: Any = None
    ) -> dict[str, float]:
        """Only a failure of the deciding metric is an error."""
        scores = {}
        for name in self.scorers:
            try:
                scores[name] = self.score_one(name, predictor, y, weights, model, X)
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
            predictor = metrics.predictor_of(model)
            if not metrics.pooled:
                scores = metrics.score_all(predictor, y, sample_weight, model, X)
                if not math.isfinite(scores[metrics.first]):
                    self.error = f"The metric {metrics.first} is {scores[metrics.first]} on this fold."
            if self.keep_responses:
                self.responses = metrics.responses_to_keep(predictor, X)
        except Exception:
            self.error = traceback.format_exc().replace(
                "CachedPredictor has none", f"{type(last_step(model)[0]).__name__} has none"
            )
        return scores
