"""scikit-learn's own slicing, fitting and scoring of one pair."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.metrics._scorer import _MultimetricScorer, _PassthroughScorer, _Scorer
from sklearn.model_selection import _validation
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import _check_method_params, _num_samples

from cvdist.bridge.scorers import takes_weights
from cvdist.pairs import Candidate, Fold, Outcome, Study

count_rows = _num_samples
split_rows = _safe_split


def take_rows(values: Any, rows: Any) -> Any:
    return None if values is None else _safe_indexing(values, rows)


def scoring_study(X: Any, y: Any, scorer: Any, weights: Any, volunteer_responses: bool) -> Study:
    """A study in which failed fits are recorded rather than raised."""
    keywords = {
        "scorer": scorer,
        "fit_params": {},
        "score_params": {} if weights is None else {"sample_weight": weights},
        "error_score": np.nan,
        "return_times": True,
        "verbose": 0,
    }
    return Study(X, y, keywords, weights=weights, volunteer_responses=volunteer_responses)


def scorer_of(study: Study) -> Any:
    return study.keywords.get("scorer")


def can_share(study: Study) -> bool:
    return study.function == "_fit_and_score" and not study.keywords.get("return_estimator")


def tolerates_failure(study: Study) -> bool:
    return study.function == "_fit_and_score" and study.keywords["error_score"] != "raise"


def last_step(model: Any) -> tuple[Any, str]:
    """The final estimator, and the prefix of its parameters."""
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return model, prefix


def fit_takes_weights(model: Any) -> bool:
    return takes_weights(last_step(model)[0].fit)


def fit_params_for(study: Study, model: Any, rows: Any = None) -> dict[str, Any]:
    params = dict(study.keywords.get("fit_params") or {})
    if study.weights is not None:
        params[f"{last_step(model)[1]}sample_weight"] = study.weights
    return params if rows is None else _check_method_params(study.X, params, rows)


def run_alone(study: Study, candidate: Candidate, fold: Fold, scorer: Any) -> Outcome:
    """The call that scikit-learn would have made. Every fast path must agree with it."""
    keywords = {**study.keywords, **(candidate.callback_keywords or {})}
    if study.function == "_fit_and_score":
        keywords.update(parameters=candidate.params, scorer=scorer)
    if study.weights is not None:
        keywords["fit_params"] = fit_params_for(study, candidate.preview())
    function = getattr(_validation, study.function)
    value = function(clone(candidate.estimator), study.X, study.y, train=fold.train, test=fold.test, **keywords)
    error = value.get("fit_error") if isinstance(value, dict) else None
    return Outcome("error" if error else "ok", value, error or "")


def fit(model: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
    if y is None:
        model.fit(X, **params)
    else:
        model.fit(X, y, **params)


def score(study: Study, scorer: Any, model: Any, X: Any, rows: Any) -> Any:
    """Score a fitted model on the given rows, whose features are `X`. Raises on any failure."""
    params = _check_method_params(study.X, study.keywords["score_params"] or {}, rows)
    return _validation._score(model, X, take_rows(study.y, rows), scorer, params, "raise")


def sees_only_responses(scorer: Any) -> bool:
    """Whether a scorer does nothing with the model but call its standard methods on the rows."""
    if type(scorer) is _MultimetricScorer:
        return all(map(sees_only_responses, scorer._scorers.values()))
    return type(scorer) in (_Scorer, _PassthroughScorer) or getattr(scorer, "sees_only_responses", False)


def routes_to_transform(study: Study) -> bool:
    """Whether scoring may pass metadata to a pipeline's transformers."""
    return bool(get_config()["enable_metadata_routing"] and study.keywords["score_params"])


def wants_train_score(study: Study) -> bool:
    return bool(study.keywords.get("return_train_score"))


def result(study: Study, fold: Fold, test: Any, train: Any, fit_time: float, score_time: float) -> dict[str, Any]:
    """The dictionary that `_fit_and_score` returns."""
    value = {"fit_error": None, "test_scores": test}
    if wants_train_score(study):
        value["train_scores"] = train
    if study.keywords.get("return_n_test_samples"):
        value["n_test_samples"] = count_rows(take_rows(np.empty(count_rows(study.X), bool), fold.test))
    if study.keywords.get("return_times"):
        value.update(fit_time=fit_time, score_time=score_time)
    return value


def result_without_scores(study: Study, pair_fold: Fold, outcome: Outcome, like: Any) -> dict[str, Any]:
    """What scikit-learn is given for a pair that crashed, timed out or was skipped.

    `like` is the result of a pair that did finish, or None.
    """
    skipped = outcome.status == "skipped"
    scores = np.nan if skipped else study.keywords["error_score"]
    scorer = scorer_of(study)
    names = scorer._scorers if isinstance(scorer, _MultimetricScorer) else like and like["test_scores"]
    if isinstance(names, dict):
        scores = dict.fromkeys(names, scores)
    value = result(study, pair_fold, scores, scores, outcome.seconds, 0.0)
    value["fit_error"] = None if skipped else f"{outcome.status}: {outcome.error}\n"
    if study.keywords.get("return_estimator"):
        value["estimator"] = None
    return value


def say_scores(value: dict[str, Any]) -> str:
    test, train = value["test_scores"], value.get("train_scores")
    if isinstance(test, dict):
        both = {name: f"train={train[name]:.3f}, " if train else "" for name in test}
        return " ".join(f"{name}: ({both[name]}test={test[name]:.3f})" for name in sorted(test))
    return f"score={test:.3f}" if train is None else f"score=(train={train:.3f}, test={test:.3f})"


def charge_fit_time(outcome: Outcome, seconds: float) -> None:
    if isinstance(outcome.value, dict) and "fit_time" in outcome.value:
        outcome.value["fit_time"] += seconds
