"""Running scikit-learn's own search code with our engine in the place of joblib.

`rebind` copies one of its functions and changes what a few names mean inside the copy.
Validation, routing, splitting and result tables stay scikit-learn's, and none of its globals change.
"""

import functools
import inspect
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from types import CellType, FunctionType
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._search_successive_halving import HalvingGridSearchCV as ScikitHalvingGrid
from sklearn.model_selection._search_successive_halving import HalvingRandomSearchCV as ScikitHalvingRandom

from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import Candidate, Fold, Pair, Study

__all__ = [
    "BaseSearchCV",
    "Round",
    "ScikitHalvingGrid",
    "ScikitHalvingRandom",
    "WithoutIdleCallbacks",
    "read_calls",
    "rebind",
]

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

_CALLBACK_KEYWORDS = ("caller", "callback_ctx", "callback_params")
_reading: ContextVar[bool] = ContextVar("cvdist_reading_calls", default=False)


class Round(NamedTuple):
    study: Study
    pairs: list[Pair]
    verbose: int
    search: Any  # None for the functions


def rebind(function: Any, **names: Any) -> Any:
    """A copy of a function, and of its decorators, in which `names` replace module globals."""
    inner = getattr(function, "__wrapped__", None)
    scope, cells = function.__globals__, function.__closure__
    if inner is None:
        scope = {**scope, "clone": _clone_later, "delayed": _delayed, **names}
    else:
        copied = CellType(rebind(inner, **names))
        cells = tuple(copied if cell.cell_contents is inner else cell for cell in cells)
    twin = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(twin, function)


class WithoutIdleCallbacks:
    """scikit-learn makes a callback context for each pair, in quadratic time, even where no callback is set."""

    def _run_search(self, evaluate_candidates: Any, *, callback_ctx: Any = None) -> None:
        def without_context(*arguments: Any, **keywords: Any) -> Any:
            return evaluate_candidates(*arguments, **{**keywords, "callback_ctx": None})

        evaluate = evaluate_candidates if hasattr(self, "_skl_callbacks") else without_context
        super()._run_search(evaluate, callback_ctx=callback_ctx)  # type: ignore[misc]


def _clone_later(estimator: Any, **keywords: Any) -> Any:
    # scikit-learn clones once a pair before it hands the pair over. Our workers do that themselves.
    return estimator if _reading.get() else clone(estimator, **keywords)


def _delayed(function: Callable[..., Any]) -> Callable[..., Call]:
    return lambda *arguments, **keywords: (function, arguments, keywords)


def read_calls(calls: Iterable[Call]) -> Round | None:
    """Turn one round of scikit-learn's calls into pairs and what they have in common."""
    asked = None
    pairs: list[Pair] = []
    candidates: dict[Any, Candidate] = {}
    folds: dict[int, tuple[Any, Any, Fold]] = {}
    fingerprint = Fingerprinter()
    token = _reading.set(True)
    try:
        for function, arguments, keywords in calls:
            call = dict(zip(_parameter_names(function), arguments), **keywords)
            estimator, params = call.pop("estimator"), call.pop("parameters", None)
            train, test = call.pop("train"), call.pop("test")
            number = call.pop("candidate_progress", None) or fingerprint(params)
            callbacks = {name: call.pop(name) for name in _CALLBACK_KEYWORDS if name in call}
            if hasattr(callbacks.get("caller"), "_skl_callbacks"):
                candidates[number] = Candidate(estimator, params, callback_keywords=callbacks)
            elif number not in candidates:
                candidates[number] = Candidate(estimator, params)
            known = folds.get(id(train))
            fold = known[2] if known and known[1] is test else Fold(train, test)
            if params is not None:  # only then do folds recur; holding `train` keeps its id unique
                folds[id(train)] = train, test, fold
            pairs.append(Pair(candidates[number], fold))
            if asked is None:
                call.pop("split_progress", None)
                if verbose := call.get("verbose", 0):
                    call["verbose"] = 0  # the driver prints instead
                study = Study(call.pop("X"), call.pop("y"), call, function.__name__)
                asked = Round(study, pairs, verbose, callbacks.get("caller"))
    finally:
        _reading.reset(token)
    return asked


@functools.cache
def _parameter_names(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)
