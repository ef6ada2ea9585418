"""Cross-validation and model selection on Dask, with scikit-learn's exact scores."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that `cvdist --help` does not wait for scikit-learn.
_HOMES = {
    "GridSearchCV": "search.classes",
    "RandomizedSearchCV": "search.classes",
    "HalvingGridSearchCV": "search.classes",
    "HalvingRandomSearchCV": "search.classes",
    "cross_validate": "search.functions",
    "cross_val_score": "search.functions",
    "cross_val_predict": "search.functions",
    "learning_curve": "search.functions",
    "validation_curve": "search.functions",
    "options": "settings",
    "tune": "tuning",
    "Result": "results.result",
    "run": "job.run",
    "load": "results.folder",
    "compare": "results.compare",
    "one_standard_error": "workflow.choosing.one_se",
    "InputError": "errors",
    "RunError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cvdist' has no attribute {name!r}")
    return getattr(import_module(f"cvdist.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
