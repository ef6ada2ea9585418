"""scikit-learn's own slicing, fitting and scoring of one pair."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing  # public and documented, in spite of its name

from cvdist.compat import private
from cvdist.compat.scorers import scorers_in, takes_weights
from cvdist.pairs import Call, Candidate, Fold, Outcome, SearchData

_VALIDATION = "sklearn.model_selection._validation"
_FIT_AND_SCORE = "_fit_and_score"


def count_rows(values: Any) -> int:
    return private("sklearn.utils.validation", "_num_samples")(values)


def take_rows(values: Any, rows: Any) -> Any:
    return None if values is None else _safe_indexing(values, rows)


def split_rows(model: Any, X: Any, rows: Any, training_rows: Any = None) -> Any:
    """Rows of `X`. For a model of pairwise values, only the columns of the training rows."""
    return private("sklearn.utils.metaestimators", "_safe_split")(model, X, None, rows, training_rows)[0]


def params_for_rows(data: SearchData, params: dict[str, Any] | None, rows: Any) -> dict[str, Any]:
    return private("sklearn.utils.validation", "_check_method_params")(data.X, params, rows) if params else {}


def last_step(model: Any) -> tuple[Any, str]:
    """The final estimator, and the prefix of its parameters."""
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return model, prefix


def wrapped_model(model: Any) -> tuple[Any, str]:
    """The model inside a wrapper that only recodes the target, and the prefix of its parameters. Or the model."""
    if type(model).__name__ == "TransformedTargetRegressor" and model.regressor is not None:
        return model.regressor, "regressor__"
    if type(model).__name__ == "VotingClassifier" and len(model.estimators) == 1:
        return model.estimators[0][1], f"{model.estimators[0][0]}__"
    return model, ""


def innermost(model: Any) -> tuple[Any, str]:
    """`last_step`, and within it `wrapped_model`."""
    last, prefix = last_step(model)
    inner, more = wrapped_model(last)
    return inner, prefix + more


def fit_takes_weights(model: Any) -> bool:
    return takes_weights(innermost(model)[0].fit)


def fit_params_for(data: SearchData, candidate: Candidate, rows: Any) -> dict[str, Any]:
    params = data.fit_params or {}
    if own := (candidate.fit_params or {}) | ({} if data.weights is None else {"sample_weight": data.weights}):
        prefix = last_step(candidate.preview())[1]
        params = params | {name if "__" in name else prefix + name: value for name, value in own.items()}
    return params_for_rows(data, params, rows)


def fit(model: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
    if y is None:
        model.fit(X, **params)
    else:
        model.fit(X, y, **params)


def score(scorer: Any, model: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
    """Score a fitted model. Raises on any failure."""
    return private(_VALIDATION, "_score")(model, X, y, scorer, params, "raise")


def data_of_call(function: str, keywords: dict[str, Any]) -> SearchData:
    """What the calls that scikit-learn would have made have in common."""
    rest = dict(keywords)
    X, y = rest.pop("X"), rest.pop("y")
    if function != _FIT_AND_SCORE:
        return SearchData(X, y, call=Call(function, rest))
    scorer, fit_params, score_params = (rest.pop(name) for name in ("scorer", "fit_params", "score_params"))
    train_scores = bool(rest.get("return_train_score"))
    return SearchData(X, y, scorer, fit_params, score_params, train_scores=train_scores, call=Call(function, rest))


def call_of(data: SearchData) -> Call:
    """The whole call. The journal knows a search by it, and so knows `tune` by the call that would do the same."""
    function, keywords = data.call or Call(_FIT_AND_SCORE, {"error_score": np.nan, "return_times": True, "verbose": 0})
    if function != _FIT_AND_SCORE:
        return Call(function, keywords)
    own = {"scorer": data.scorer, "fit_params": data.fit_params, "score_params": data.score_params}
    return Call(function, keywords | own)


def gives_only_scores(data: SearchData) -> bool:
    call = call_of(data)
    return call.function == _FIT_AND_SCORE and not call.keywords.get("return_estimator")


def error_score(data: SearchData) -> Any:
    """The score of a pair that fails, or "raise"."""
    call = call_of(data)
    return call.keywords["error_score"] if call.function == _FIT_AND_SCORE else "raise"


def make_call(data: SearchData, candidate: Candidate, fold: Fold) -> Outcome:
    """The call that scikit-learn would have made. Every shared fit must agree with it."""
    function, keywords = call_of(data)
    keywords = keywords | (candidate.callback_keywords or {})
    if function == _FIT_AND_SCORE:
        keywords["parameters"] = candidate.params
    found = private(_VALIDATION, function)(
        clone(candidate.estimator), data.X, data.y, train=fold.train, test=fold.test, **keywords
    )
    if function != _FIT_AND_SCORE:
        return Outcome("ok", value=found)
    return Outcome(
        "error" if found["fit_error"] else "ok",
        found["test_scores"],
        found.get("train_scores"),
        found.get("fit_time", 0.0),
        found.get("score_time", 0.0),
        found.get("estimator"),
        found["fit_error"] or "",
    )


def results_of_calls(data: SearchData, folds: list[Fold], outcomes: list[Outcome]) -> list[Any]:
    """What scikit-learn expects back from its calls, given each one's fold and outcome."""
    if call_of(data).function != _FIT_AND_SCORE:
        return [outcome.value for outcome in outcomes]
    metrics = scorers_in(data.scorer) or next((each.scores for each in outcomes if each.status == "ok"), None)
    every_row = np.empty(count_rows(data.X), bool)
    sizes = {fold: len(take_rows(every_row, fold.test)) for fold in set(folds)}
    results = []
    for fold, outcome in zip(folds, outcomes):
        test, train, error = outcome.scores, outcome.train_scores, outcome.error
        if test is None:  # crashed, timed out or skipped
            skipped = outcome.status == "skipped"
            score, error = (np.nan, "") if skipped else (error_score(data), f"{outcome.status}: {error}\n")
            test = train = dict.fromkeys(metrics, score) if isinstance(metrics, dict) else score
        result = {"fit_error": error or None, "test_scores": test, "n_test_samples": sizes[fold]}
        result |= {"fit_time": outcome.fit_time, "score_time": outcome.score_time, "estimator": outcome.value}
        results.append(result | {"train_scores": train} if data.train_scores else result)
    return results
