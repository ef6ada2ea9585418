"""The drop-ins' last fit, where scikit-learn's own, on one core of the driver, will not do."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone

from cvdist import settings
from cvdist.cluster.choice import for_python
from cvdist.compat import fitting
from cvdist.engine.evaluator import Evaluator
from cvdist.engine.remote_table import RemoteTable
from cvdist.errors import RunError
from cvdist.pairs import Candidate, Fold, Pair, SearchData
from cvdist.shortcuts import shortcut_for
from cvdist.shortcuts.known import is_known
from cvdist.shortcuts.trees import Trees


def refit_for(estimator: Any, X: Any, n_jobs: int | None) -> Callable[..., None] | None:
    if isinstance(X, RemoteTable):
        return _on_a_worker
    is_forest = shortcut_for(fitting.last_step(estimator)[0]) is Trees and is_known(estimator)
    return partial(_on_threads, n_jobs) if is_forest and n_jobs not in (None, 1) else None


def _on_a_worker(model: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
    options, rows = replace(settings.current.get(), time_budget=None, progress=False), np.arange(len(X))
    with for_python(None, options) as find, Evaluator(SearchData(X, y, fit_params=params), options, find) as evaluator:
        [outcome] = evaluator.evaluate([Pair(Candidate(clone(model)), Fold(rows, rows[:0]), "model")])
    evaluator.warnings.emit()
    if outcome.status != "ok":
        raise RunError(f"The refit failed ({outcome.status}): {outcome.error}")
    vars(model).update(vars(outcome.value))


def _on_threads(n_jobs: int, model: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
    """A forest's trees are the same on any number of threads, and the cores that the search had are free."""
    with joblib.parallel_config("threading", n_jobs=n_jobs if is_known(model) else None):
        fitting.fit(model, X, y, params)
