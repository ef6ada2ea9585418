"""Running scikit-learn's own search code with our engine in the place of joblib.

`rebind` copies one of its functions and changes what a few names mean inside the copy.
Validation, routing, splitting and result tables stay scikit-learn's, and none of its globals change.
"""

import functools
import inspect
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple

from sklearn.base import clone

from cvdist.compat import estimators, fitting, name_used_by, private, with_globals
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import Candidate, Fold, Pair, SearchData

BaseSearchCV: Any = private("sklearn.model_selection._search", "BaseSearchCV")
# Not through sklearn.experimental, whose import would change what the user's own imports find.
ScikitHalvingGrid: Any = private("sklearn.model_selection._search_successive_halving", "HalvingGridSearchCV")
ScikitHalvingRandom: Any = private("sklearn.model_selection._search_successive_halving", "HalvingRandomSearchCV")

Delayed = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

_CALLBACK_KEYWORDS = ("caller", "callback_ctx", "callback_params")
_reading: ContextVar[bool] = ContextVar("cvdist_reading_calls", default=False)
refitting: ContextVar[Callable[..., Any] | None] = ContextVar("cvdist_refit", default=None)


class Request(NamedTuple):
    """One round of scikit-learn's calls, as pairs."""

    data: SearchData
    pairs: list[Pair]
    counters: list[Any]  # for each pair, the (number, total) of its fold and of its candidate, where given
    verbose: int
    search: Any  # None for the functions


def rebind(function: Any, **names: Any) -> Any:
    """A copy of one of scikit-learn's search functions, in which `names` replace module globals."""
    for name in names.keys() - {"Parallel"} or names:  # else the copy would run without the engine
        name_used_by(inspect.unwrap(function), name)
    return with_globals(function, clone=_clone_later, delayed=_delayed, **names)


class WithoutIdleCallbacks:
    """scikit-learn makes a callback context for each pair, in quadratic time, even where no callback is set."""

    def _run_search(self, evaluate_candidates: Any, *, callback_ctx: Any = None) -> None:
        def without_context(*arguments: Any, **keywords: Any) -> Any:
            return evaluate_candidates(*arguments, **{**keywords, "callback_ctx": None})

        evaluate = evaluate_candidates if estimators.has_callbacks(self) else without_context
        super()._run_search(evaluate, callback_ctx=callback_ctx)  # type: ignore[misc]


def _clone_later(estimator: Any, **keywords: Any) -> Any:
    # scikit-learn clones once a pair before it hands the pair over. Our workers do that themselves.
    if _reading.get():
        return estimator
    twin = clone(estimator, **keywords)
    if (refit := refitting.get()) and not keywords and hasattr(twin, "__dict__"):
        twin.fit = functools.partial(_refit, refit, twin)  # of the copies that a search makes, it fits only the winner
    return twin


def _refit(refit: Callable[..., Any], model: Any, X: Any, y: Any = None, **params: Any) -> None:
    del model.fit
    refit(model, X, y, params)


def _delayed(function: Callable[..., Any]) -> Callable[..., Delayed]:
    return lambda *arguments, **keywords: (function, arguments, keywords)


def read_calls(calls: Iterable[Delayed]) -> Request | None:
    """Turn one round of scikit-learn's calls into pairs and what they have in common."""
    request = base = None
    candidates: dict[Any, Candidate] = {}
    folds: dict[int, tuple[Any, Any, Fold]] = {}
    fingerprint = Fingerprinter()
    token = _reading.set(True)
    try:
        for function, arguments, keywords in calls:
            call = dict(zip(_parameter_names(function), arguments), **keywords)
            estimator, params = call.pop("estimator"), call.pop("parameters", None)
            train, test = call.pop("train"), call.pop("test")
            counters = call.pop("split_progress", None), call.pop("candidate_progress", None)
            callbacks = {name: call.pop(name) for name in _CALLBACK_KEYWORDS if name in call}
            if request is None:
                if verbose := call.get("verbose", 0):
                    call["verbose"] = 0  # the driver prints instead
                base = clone(estimator)  # the caller's own may be fitted
                request = Request(
                    fitting.data_of_call(function.__name__, call), [], [], verbose, callbacks.get("caller")
                )
                has_callbacks = estimators.has_callbacks(request.search)
            number = counters[1] or fingerprint(params)
            if has_callbacks or number not in candidates:
                candidates[number] = Candidate(base, params, callback_keywords=callbacks if has_callbacks else None)
            known = folds.get(id(train))
            fold = known[2] if known and known[1] is test else Fold(train, test)
            if params is not None:  # only then do folds recur; holding `train` keeps its id unique
                folds[id(train)] = train, test, fold
            request.pairs.append(Pair(candidates[number], fold))
            if request.verbose > 1:
                request.counters.append(counters)
    finally:
        _reading.reset(token)
    return request


@functools.cache
def _parameter_names(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)
