"""CatBoost: fewer rounds are the first trees of a model with more."""

from typing import Any

from cvdist.shortcuts.base import Truncation, is_count

ROUNDS = {"iterations", "n_estimators", "num_trees", "num_boost_round"}
HARMLESS = ROUNDS | {
    "learning_rate", "eta", "depth", "max_depth", "l2_leaf_reg", "reg_lambda", "loss_function", "objective",
    "border_count", "max_bin", "random_seed", "random_state", "random_strength", "bagging_temperature", "subsample",
    "rsm", "colsample_bylevel", "bootstrap_type", "grow_policy", "min_data_in_leaf", "min_child_samples", "max_leaves",
    "cat_features", "one_hot_max_size", "class_weights", "auto_class_weights", "scale_pos_weight", "eval_metric",
    "leaf_estimation_iterations", "nan_mode", "thread_count", "verbose", "silent", "logging_level",
    "allow_writing_files", "train_dir",
}  # fmt: skip
SHORT_RUN = 200  # CatBoost has other defaults for fewer rounds than this


class CatBoostRounds(Truncation):
    label = "boosting rounds"
    serves = {"catboost.CatBoostClassifier", "catboost.CatBoostRegressor"}
    varies = ROUNDS

    @classmethod
    def size_of(cls, model: Any) -> int:
        return next((size for name, size in model.get_params().items() if name in ROUNDS), 1000)

    @classmethod
    def accepts(cls, model: Any) -> bool:
        names = model.get_params().keys()
        has_rate = bool(names & {"learning_rate", "eta"})  # otherwise it is derived from the number of rounds
        can_be_cut = model.get_params().get("grow_policy", "SymmetricTree") == "SymmetricTree"
        return (
            has_rate and can_be_cut and names <= HARMLESS and len(names & ROUNDS) < 2 and is_count(cls.size_of(model))
        )

    @classmethod
    def family(cls, model: Any) -> Any:
        others = sorted(item for item in model.get_params().items() if item[0] not in ROUNDS)
        return type(model), others, cls.size_of(model) < SHORT_RUN

    def fit(self, model: Any) -> Any:
        if self.size_of(model) == self.size_of(self.largest):
            return self.largest
        self.truncate(fitted := self.largest.copy(), self.size_of(model))
        fitted.get_params = model.get_params  # a fitted model refuses set_params
        return fitted

    def truncate(self, fitted: Any, size: int) -> None:
        fitted.shrink(min(size, fitted.tree_count_))
