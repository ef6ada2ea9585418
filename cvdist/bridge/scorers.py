"""What scikit-learn's scorer objects keep private."""

import inspect
from typing import Any

from sklearn.metrics import make_scorer
from sklearn.metrics._scorer import _Scorer


def with_positive_label(scorer: Any, positive: Any) -> Any:
    """The scorer, told which label is positive if it cares and has not been told."""
    if type(scorer) is not _Scorer or positive is None or scorer._kwargs.get("pos_label") is not None:
        return scorer
    cares = "pos_label" in inspect.signature(scorer._score_func).parameters
    if not cares or scorer._kwargs.get("average", "binary") != "binary":
        return scorer
    keywords = {**scorer._kwargs, "pos_label": positive}
    return make_scorer(
        scorer._score_func, response_method=scorer._response_method, greater_is_better=scorer._sign > 0, **keywords
    )


def takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    return "sample_weight" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def scores_labels(scorer: Any) -> bool:
    return type(scorer) is _Scorer and scorer._response_method == "predict"


def name_of(scorer: Any) -> str:
    name = getattr(getattr(scorer, "_score_func", scorer), "__name__", "score")
    return f"neg_{name}" if getattr(scorer, "_sign", 1) < 0 else name
