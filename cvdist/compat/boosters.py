"""What XGBoost's and LightGBM's estimators keep private."""

from typing import Any

from cvdist.compat import private, set_private


def set_booster(model: Any, booster: Any) -> None:
    set_private(model, _Booster=booster)


def lightgbm_keywords(model: Any) -> dict[str, Any]:
    """The extra keywords, and a second copy of whatever `set_params` was given."""
    return private(model, "_other_params")


def set_lightgbm_keywords(model: Any, keywords: dict[str, Any]) -> None:
    set_private(model, _other_params=keywords)
