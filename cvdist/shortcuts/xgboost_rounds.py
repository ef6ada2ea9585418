"""XGBoost: the rows are binned once, and fewer rounds are a slice of a booster with more."""

import copy
from functools import partial
from typing import Any

from cvdist.compat import boosters
from cvdist.shortcuts.base import Truncation, is_count

# Other keywords could do anything, such as turn on dropout, which reweighs earlier trees.
HARMLESS_KEYWORDS = {
    "alpha", "eta", "lambda", "min_split_loss", "nthread", "num_class", "seed", "silent", "use_label_encoder",
    "verbose", "tweedie_variance_power", "huber_slope", "quantile_alpha",
}  # fmt: skip
MATRIX_SETTINGS = ("max_bin", "missing", "tree_method", "device", "enable_categorical", "feature_types", "n_jobs")


class XGBoostRounds(Truncation):
    label = "boosting rounds"
    serves = {"xgboost.XGBClassifier", "xgboost.XGBRegressor"}
    size = "n_estimators"
    varies = {size}

    @classmethod
    def size_of(cls, model: Any) -> int:
        return model.get_num_boosting_rounds()

    @classmethod
    def accepts(cls, model: Any) -> bool:
        extras = (
            model.callbacks or model.early_stopping_rounds or vars(model).get("kwargs", {}).keys() - HARMLESS_KEYWORDS
        )
        plain = model.booster in (None, "gbtree") and not callable(model.objective) and model.feature_weights is None
        return is_count(cls.size_of(model)) and plain and not extras

    @classmethod
    def pays_alone(cls, model: Any) -> bool:
        return True

    def grow(self, model: Any) -> Any:
        if model.tree_method not in (None, "auto", "hist"):  # "approx" leaves one fit's bins in the matrix for the next
            return self.fit_plainly(model)
        model, settings = copy.deepcopy(model), repr([getattr(model, name) for name in MATRIX_SETTINGS])
        kept = partial(self.rows.kept, "XGBoost matrix", settings)
        boosters.fit_on_kept_matrix(model, partial(self.fit_in_place, model), kept)
        return model

    def truncate(self, fitted: Any, size: int) -> None:
        boosters.set_booster(fitted, fitted.get_booster()[:size])
