"""What scikit-learn's scorer objects keep private."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from sklearn.metrics import make_scorer

from cvdist.compat import private

_SCORERS = "sklearn.metrics._scorer"


class ScorerParts(NamedTuple):
    """What `make_scorer` was given."""

    function: Callable[..., Any]
    response_method: Any
    sign: int
    keywords: dict[str, Any]


def parts_of(scorer: Any) -> ScorerParts | None:
    """None unless `make_scorer` made it."""
    if type(scorer) is not private(_SCORERS, "_Scorer"):
        return None
    return ScorerParts(*(private(scorer, name) for name in ("_score_func", "_response_method", "_sign", "_kwargs")))


def scorers_in(scorer: Any) -> dict[str, Any] | None:
    """The scorers by name, where one stands for several."""
    return private(scorer, "_scorers") if type(scorer) is private(_SCORERS, "_MultimetricScorer") else None


def calls_score_method(scorer: Any) -> bool:
    return type(scorer) is private(_SCORERS, "_PassthroughScorer")


def sees_only_responses(scorer: Any) -> bool:
    """Whether a scorer does nothing with the model but call its standard methods on the rows."""
    if several := scorers_in(scorer):
        return all(map(sees_only_responses, several.values()))
    return bool(parts_of(scorer) or calls_score_method(scorer) or getattr(scorer, "sees_only_responses", False))


def may_read_probabilities(scorer: Any) -> bool:
    """Whether a scorer may call `predict_proba` on a model that has a `decision_function` too."""
    if several := scorers_in(scorer):
        return any(map(may_read_probabilities, several.values()))
    if parts := parts_of(scorer):
        return "proba" in (
            parts.response_method if isinstance(parts.response_method, str) else parts.response_method[0]
        )
    return not calls_score_method(scorer)


def with_positive_label(scorer: Any, positive: Any) -> Any:
    """The scorer, told which label is positive if it cares and has not been told."""
    parts = parts_of(scorer)
    if parts is None or positive is None or parts.keywords.get("pos_label") is not None:
        return scorer
    cares = "pos_label" in inspect.signature(parts.function).parameters
    if not cares or parts.keywords.get("average", "binary") != "binary":
        return scorer
    keywords = {**parts.keywords, "pos_label": positive}
    return make_scorer(
        parts.function, response_method=parts.response_method, greater_is_better=parts.sign > 0, **keywords
    )


def takes_weights(scorer: Any) -> bool:
    parts = parts_of(scorer)
    parameters = inspect.signature(parts.function if parts else scorer).parameters
    return "sample_weight" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def may_score_labels(scorer: Any) -> bool:
    parts = parts_of(scorer)
    return parts is None or parts.response_method == "predict"


def name_of(scorer: Any) -> str:
    parts = parts_of(scorer)
    name = getattr(parts.function if parts else scorer, "__name__", "score")
    return f"neg_{name}" if parts and parts.sign < 0 else name
