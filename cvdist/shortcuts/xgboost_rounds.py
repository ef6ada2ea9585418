"""XGBoost: fewer rounds are a slice of a booster with more."""

from typing import Any

from cvdist.compat import boosters
from cvdist.shortcuts.base import Truncation, is_count


class XGBoostRounds(Truncation):
    label = "boosting rounds"
    serves = {"xgboost.XGBClassifier", "xgboost.XGBRegressor"}
    size = "n_estimators"
    varies = {size}

    @classmethod
    def accepts(cls, model: Any) -> bool:
        # Dropout reweighs earlier trees, and callbacks or extra keywords could do anything.
        extras = model.callbacks or model.early_stopping_rounds or getattr(model, "kwargs", None)
        plain = model.booster in (None, "gbtree") and not callable(model.objective)
        return is_count(model.n_estimators) and plain and not extras

    def truncate(self, fitted: Any, size: int) -> None:
        boosters.set_booster(fitted, fitted.get_booster()[:size])
