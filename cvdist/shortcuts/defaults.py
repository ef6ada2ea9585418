"""One spelling for an estimator's default values, so that naming one in a grid does not make a new candidate."""

import copy
import inspect
from functools import cache
from numbers import Integral, Real
from typing import Any

from cvdist.compat import boosters, estimators

# XGBoost's estimators hold None for these, and leave the value to the library.
_XGBOOST_DEFAULTS = {
    "n_estimators": 100, "max_depth": 6, "learning_rate": 0.3, "gamma": 0, "min_child_weight": 1, "subsample": 1,
    "colsample_bytree": 1, "colsample_bylevel": 1, "colsample_bynode": 1, "reg_alpha": 0, "reg_lambda": 1,
    "max_delta_step": 0, "max_bin": 256, "scale_pos_weight": 1, "booster": "gbtree",
}  # fmt: skip


def with_plain_defaults(value: Any) -> Any:
    """The estimator, or a copy in which it and its parts hold defaults as their constructors do."""
    if type(value) in (list, tuple):
        items = list(map(with_plain_defaults, value))
        return value if all(new is old for new, old in zip(items, value)) else type(value)(items)
    library = type(value).__module__.partition(".")[0]
    if library not in ("sklearn", "xgboost", "lightgbm") or not hasattr(value, "get_params"):
        return value
    kind: Any = type(value)
    held, defaults = vars(value), _defaults(kind)
    plain = {name: _plain(value, library, name, held[name], defaults[name]) for name in defaults.keys() & held.keys()}
    repeated = library == "lightgbm" and boosters.lightgbm_keywords(value).keys() & defaults.keys()
    if not repeated and all(plain[name] is held[name] for name in plain):
        return value
    twin = copy.copy(value)
    vars(twin).update(plain)
    if repeated:
        extras = boosters.lightgbm_keywords(value)
        boosters.set_lightgbm_keywords(twin, {name: extras[name] for name in extras if name not in repeated})
    return twin


def _plain(model: Any, library: str, name: str, value: Any, default: Any) -> Any:
    if value is default or isinstance(value, bool):
        return value
    if not isinstance(value, Real | str):
        return with_plain_defaults(value)
    if library == "xgboost" and default is None and model.booster in (None, "gbtree"):
        return None if name in _XGBOOST_DEFAULTS and value == _XGBOOST_DEFAULTS[name] else value
    if type(value) is type(default) or not isinstance(default, Real) or isinstance(default, bool) or value != default:
        return value
    if isinstance(default, Integral):
        return default if isinstance(value, Integral) else value
    # A whole number can be a count where the same float is a share, as with max_features.
    constraints = estimators.constraints_of(model).get(name, ()) if library == "sklearn" else ()
    counts = any(getattr(each, "type", each) is Integral for each in constraints)
    return value if counts and isinstance(value, Integral) else default


@cache
def _defaults(kind: type) -> dict[str, Any]:
    signatures = (
        inspect.signature(vars(each)["__init__"]) for each in kind.__mro__[-2::-1] if "__init__" in vars(each)
    )
    return {name: parameter.default for each in signatures for name, parameter in each.parameters.items()}
