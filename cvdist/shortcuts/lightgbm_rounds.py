"""LightGBM: fewer rounds are the first trees of a booster with more."""

from typing import Any

from cvdist.compat import boosters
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
    kept_after: list[int]

    @classmethod
    def accepts(cls, model: Any) -> bool:
        extras = model.get_params().keys() - type(model)().get_params().keys()
        plain = model.boosting_type == "gbdt" and not callable(model.objective)
        return is_count(model.n_estimators) and plain and extras <= HARMLESS_KEYWORDS

    @classmethod
    def family(cls, model: Any) -> Any:
        # Not vars(): set_params keeps a second copy of what it is given.
        return type(model), sorted({**model.get_params(), cls.size: None}.items())

    def prepare(self, model: Any) -> None:
        # A round that finds no split adds no tree, and training goes on. So the trees are counted after each round.
        self.largest, self.kept_after = None, []
        self.largest = self.fit_plainly(
            model, callbacks=[lambda env: self.kept_after.append(env.model.current_iteration())]
        )

    def truncate(self, fitted: Any, size: int) -> None:
        boosters.set_lightgbm_keywords(fitted, boosters.lightgbm_keywords(fitted) | {self.size: size})
        if (kept := self.kept_after[size - 1]) < fitted.booster_.current_iteration():
            text = fitted.booster_.model_to_string(num_iteration=kept)
            boosters.set_booster(fitted, type(fitted.booster_)(model_str=text))
