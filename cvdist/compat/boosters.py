"""What XGBoost's and LightGBM's estimators keep private."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from cvdist.compat import calling, private, set_private


def library_of(model: Any) -> str:
    """ "xgboost", "lightgbm", "catboost", "sklearn" for its histogram boosting, or nothing."""
    for kind in type(model).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("xgboost", "lightgbm", "catboost") or kind.__name__.startswith("HistGradientBoosting"):
            return package
    return ""


@contextmanager
def one_lightgbm_thread() -> Iterator[None]:
    """LightGBM asks OpenMP for every core, whatever limit is set there."""
    library, before = private("lightgbm.basic", "_LIB"), ctypes.c_int()
    private(library, "LGBM_GetMaxThreads")(ctypes.byref(before))
    private(library, "LGBM_SetMaxThreads")(1)
    try:
        yield
    finally:
        library.LGBM_SetMaxThreads(before.value)


def set_booster(model: Any, booster: Any) -> None:
    set_private(model, _Booster=booster)


def lightgbm_keywords(model: Any) -> dict[str, Any]:
    """The extra keywords, and a second copy of whatever `set_params` was given."""
    return private(model, "_other_params")


def set_lightgbm_keywords(model: Any, keywords: dict[str, Any]) -> None:
    set_private(model, _other_params=keywords)


def fit_on_kept_matrix(model: Any, fit: Callable[[], Any], kept: Callable[[Callable[[], Any]], Any]) -> None:
    """Call an XGBoost or LightGBM model's `fit`. `kept` gets the function that bins the rows, and may skip it."""
    kind = type(model)
    if kind.__module__.startswith("xgboost"):
        make = private(model, "_create_dmatrix")
        set_private(model, _create_dmatrix=lambda **keywords: kept(partial(make, **keywords)))
        fit()
        del model._create_dmatrix
        return
    from lightgbm import Dataset, LGBMModel

    # Its estimators reach the fit that bins the rows through super(), so a class is put between the two.
    binning = calling(LGBMModel.fit, Dataset=lambda **keywords: kept(partial(Dataset, **keywords)))
    model.__class__ = type(kind.__name__, (kind, type("Between", (LGBMModel,), {"fit": binning})), {})
    fit()
    model.__class__ = kind
