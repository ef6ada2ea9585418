"""The surroundings of a fit on a worker: the driver's settings, and one core."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import lru_cache
from typing import Any

import joblib
from sklearn import config_context
from threadpoolctl import ThreadpoolController

from cvdist import settings
from cvdist.compat import boosters
from cvdist.pairs import Candidate
from cvdist.worker import captured_warnings


class _WhileAnyThreadNeedsIt:
    """Holds process-wide changes from the first thread's entry until the last thread's exit."""

    def __init__(self) -> None:
        self._lock, self._users, self._changes = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self, change: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._changes.enter_context(change())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._changes.close()


_warnings, _blas, _lightgbm = (_WhileAnyThreadNeedsIt() for _ in range(3))
_c_random_numbers = threading.RLock()


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    return ThreadpoolController()  # slow to make, and out of date only after an import


@contextmanager
def in_driver(filters: list[Any]) -> Iterator[None]:
    """A search inside a fit must not take the outer search's checkpoint or time limit for its own."""
    token = settings.current.set(settings.Options(share=settings.current.get().share, progress=False))
    try:
        with _warnings(lambda: captured_warnings.diverted(filters)):
            yield
    finally:
        settings.current.reset(token)


@contextmanager
def on_worker(config: dict[str, Any], filters: list[Any]) -> Iterator[None]:
    pools = _thread_pools(len(sys.modules))
    token = settings.on_worker.set(True)
    try:
        with (
            in_driver(filters),
            config_context(**config),
            joblib.parallel_config(backend="sequential"),
            _blas(lambda: pools.select(user_api="blas").limit(limits=1)),
            pools.select(user_api="openmp").limit(limits=1),  # this limit belongs to the thread
            _lightgbm(boosters.one_lightgbm_thread) if "lightgbm" in sys.modules else nullcontext(),
        ):
            yield
    finally:
        settings.on_worker.reset(token)


def _estimators_in(model: Any) -> list[Any]:
    nested = model.get_params(deep=True).values() if hasattr(model, "get_params") else ()
    return [model, *(value for value in nested if hasattr(value, "get_params") and not isinstance(value, type))]


def keep_to_one_thread(candidates: Iterable[Candidate]) -> None:
    """CatBoost heeds no limit but its own parameter, so that is set on the worker's copy of the estimator."""
    if "catboost" not in sys.modules:
        return
    for estimator in {id(each.estimator): each.estimator for each in candidates}.values():
        for part in _estimators_in(estimator):
            if boosters.library_of(part) == "catboost" and not part.is_fitted():
                part.set_params(**{"thread_count": 1} | part.get_params())


def turn_for(candidate: Candidate) -> AbstractContextManager[Any]:
    """liblinear and libsvm keep one random generator for the process, so their fits take turns.

    Every libsvm fit reseeds its generator, but only `probability=True` draws from it.
    """
    try:
        parts = _estimators_in(candidate.preview())
    except Exception:
        return nullcontext()  # the fit will report it
    for part in parts:
        params = vars(part)
        linear_svm = any(kind.__name__ in ("LinearSVC", "LinearSVR") for kind in type(part).__mro__)
        if linear_svm or params.get("probability") is True or str(params.get("solver")) == "liblinear":
            return _c_random_numbers
    return nullcontext()
