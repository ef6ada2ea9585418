"""LightGBM: the rows are binned once, and fewer rounds are the first trees of a booster with more."""

import copy
from functools import partial
from typing import Any

from cvdist.compat import boosters
from cvdist.shortcuts.base import Truncation, is_count

# LightGBM has many aliases, for the number of rounds and for early stopping too, so only listed names are trusted.
NO_SAY_IN_BINNING = {
    "n_estimators", "learning_rate", "num_leaves", "max_depth", "min_split_gain", "min_gain_to_split", "reg_alpha",
    "reg_lambda", "lambda_l1", "lambda_l2", "subsample", "subsample_freq", "bagging_fraction", "bagging_freq",
    "colsample_bytree", "feature_fraction", "feature_fraction_bynode", "colsample_bynode", "min_child_weight",
    "min_sum_hessian_in_leaf", "is_unbalance", "scale_pos_weight", "extra_trees", "path_smooth", "max_delta_step",
    "cat_smooth", "cat_l2", "min_data_per_group", "max_cat_threshold", "max_cat_to_onehot", "metric",
}  # fmt: skip
HARMLESS = NO_SAY_IN_BINNING | {
    "boosting_type", "objective", "class_weight", "random_state", "n_jobs", "importance_type", "subsample_for_bin",
    "min_child_samples", "min_data_in_leaf", "verbose", "verbosity", "max_bin", "min_data_in_bin", "deterministic",
    "force_row_wise", "force_col_wise", "seed", "bagging_seed", "feature_fraction_seed", "num_threads", "num_class",
    "categorical_column", "monotone_constraints", "boost_from_average", "alpha", "tweedie_variance_power",
}  # fmt: skip


class LightGBMRounds(Truncation):
    label = "boosting rounds"
    serves = {"lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor"}
    size = "n_estimators"
    varies = {size}
    kept_after: list[int]

    @classmethod
    def accepts(cls, model: Any) -> bool:
        plain = model.boosting_type == "gbdt" and not callable(model.objective)
        return is_count(model.n_estimators) and plain and model.get_params().keys() <= HARMLESS

    @classmethod
    def pays_alone(cls, model: Any) -> bool:
        return True

    @classmethod
    def family(cls, model: Any) -> Any:
        # Not vars(): set_params keeps a second copy of what it is given.
        return type(model), sorted({**model.get_params(), cls.size: None}.items())

    def grow(self, model: Any) -> Any:
        # A round that finds no split adds no tree, and training goes on. So the trees are counted after each round.
        model, self.kept_after = copy.deepcopy(model), []
        count = [lambda env: self.kept_after.append(env.model.current_iteration())]
        settings = sorted((name, value) for name, value in model.get_params().items() if name not in NO_SAY_IN_BINNING)
        kept = partial(self.rows.kept, "LightGBM matrix", repr([type(model), settings]))
        boosters.fit_on_kept_matrix(model, partial(self.fit_in_place, model, callbacks=count), kept)
        return model

    def truncate(self, fitted: Any, size: int) -> None:
        boosters.set_lightgbm_keywords(fitted, boosters.lightgbm_keywords(fitted) | {self.size: size})
        if (kept := self.kept_after[size - 1]) < fitted.booster_.current_iteration():
            text = fitted.booster_.model_to_string(num_iteration=kept)
            boosters.set_booster(fitted, type(fitted.booster_)(model_str=text))
