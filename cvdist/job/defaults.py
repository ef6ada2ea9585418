"""The metrics and models for a job that names none, as the text that `cvdist init` prints."""

import inspect

import numpy as np
from sklearn.linear_model import LogisticRegression

from cvdist.job.table import JobTable
from cvdist.workflow.config import RowMetadata, SplitRule
from cvdist.workflow.models.preprocess import MAX_ONE_HOT

DEFAULT_SEARCH = {"fast": True}
RARE = 0.4  # of the share that a class would have if all were equal
LARGE = 10_000  # rows, from which a forest seldom wins, and trees may be larger

_TREES_FOR_FEW_ROWS = "max_leaf_nodes = 24, max_features = 0.3, min_samples_leaf = 5"
_TREES_FOR_MANY_ROWS = "max_leaf_nodes = 40, max_features = 0.5, min_samples_leaf = 10"
_NATIVE = 'preprocess = "native"  # it takes categories and gaps as they are'
_ENCODED = 'preprocess = "auto"  # on so few rows, it would overfit a column of many categories'
_RIDGE = """[models.ridge]
class = "sklearn.linear_model.Ridge"
grid = { alpha = { log = [0.001, 10000], count = 8 } }
"""


def default_metrics(rows: RowMetadata, rule: SplitRule) -> tuple[list[str], str]:
    """The metrics, and why."""
    if rows.labels is None:
        return ["neg_root_mean_squared_error", "r2"], "it is in the target's own units"
    counts = np.unique(rows.labels, return_counts=True)[1]
    rare = counts.min() < RARE * counts.mean()
    if len(counts) == 2 and isinstance(rule.folds, int) and counts.min() < rule.folds:
        return ["balanced_accuracy", "accuracy"], "one class is too rare to be in every fold"
    if len(counts) == 2 and rare:
        return ["average_precision", "roc_auc"], "one class is rare, which accuracy would hide"
    if len(counts) == 2:
        return ["roc_auc", "accuracy"], "it judges the ranking of two classes, whatever the threshold"
    if rare:
        return ["balanced_accuracy", "f1_macro"], "a class is rare, which plain accuracy would hide"
    return ["accuracy", "f1_macro"], "the classes are about equally common"


def default_models(table: JobTable) -> str:
    """scikit-learn's own, because the other boosters need an OpenMP library that pip does not bring to macOS."""
    role = "Classifier" if table.dataset.rows.is_classification else "Regressor"
    is_small = len(table.train) <= LARGE
    forest = f"""[models.forest]
class = "sklearn.ensemble.RandomForest{role}"
params = {{ min_samples_leaf = 3, max_features = "sqrt" }}
"""
    trees = _TREES_FOR_FEW_ROWS if is_small else _TREES_FOR_MANY_ROWS
    boosting = f"""[models.boosting]
class = "sklearn.ensemble.HistGradientBoosting{role}"
{_ENCODED if is_small and _has_many_categories(table) else _NATIVE}
early_stopping = {20 if is_small else 15}
params = {{ max_iter = 1000, {trees}, l2_regularization = 1.0 }}
# grid = {{ learning_rate = [0.03, 0.1], max_depth = [3, 6, "None"] }}  # this search takes several times as long
"""
    linear = _logistic() if table.dataset.rows.is_classification else _RIDGE
    return "\n".join([linear, forest, boosting] if is_small else [linear, boosting])


def _logistic() -> str:
    strength = "alpha" if "alpha" in inspect.signature(LogisticRegression).parameters else "C"  # renamed in 1.10
    return f"""[models.logistic]
class = "sklearn.linear_model.LogisticRegression"
params = {{ max_iter = 1000 }}
grid = {{ {strength} = {{ log = [0.01, 100], count = 3 }} }}
"""


def _has_many_categories(table: JobTable) -> bool:
    return any(count > MAX_ONE_HOT for count in table.features().levels.values())
