"""LightGBM: fewer rounds are the first trees of a booster with more."""

from typing import Any

from cvdist.shortcuts.base import Truncation, is_count

# LightGBM has many aliases for the number of rounds and for early stopping, so extra keywords are allow-listed.
HARMLESS_KEYWORDS = {
    "verbose", "verbosity", "max_bin", "deterministic", "force_row_wise", "force_col_wise", "feature_fraction",
    "bagging_fraction", "bagging_freq", "min_data_in_leaf", "lambda_l1", "lambda_l2", "is_unbalance",
    "scale_pos_weight",
}  # fmt: skip


class LightGBMRounds(Truncation):
    label = "boosting rounds"
    serves = {"lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor"}
    size = "n_estimators"
    varies = {size}

    @classmethod
    def accepts(cls, model: Any) -> bool:
        extras = model.get_params().keys() - type(model)().get_params().keys()
        plain = model.boosting_type == "gbdt" and not callable(model.objective)
        return is_count(model.n_estimators) and plain and extras <= HARMLESS_KEYWORDS

    @classmethod
    def family(cls, model: Any) -> Any:
        # Not vars(): set_params keeps a second copy of what it is given.
        return type(model), sorted({**model.get_params(), cls.size: None}.items())

    def truncate(self, fitted: Any, size: int) -> None:
        fitted._other_params = {**fitted._other_params, self.size: size}
        if size < fitted.booster_.current_iteration():
            text = fitted.booster_.model_to_string(num_iteration=size)
            fitted._Booster = type(fitted.booster_)(model_str=text)
