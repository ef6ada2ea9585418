"""The metrics and models for a job that names none, as the text that `cvdist init` prints."""

import inspect

import numpy as np
from sklearn.linear_model import LogisticRegression

from cvdist.workflow.config import RowMetadata, SplitRule

DEFAULT_SEARCH: dict[str, bool] = {}
RARE = 0.4  # of the share that a class would have if all were equal
LARGE = 30_000  # rows, from which the forest's grid is cut down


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


def default_models(rows: RowMetadata) -> str:
    role = "Classifier" if rows.is_classification else "Regressor"
    if rows.is_classification:
        strength = "alpha" if "alpha" in inspect.signature(LogisticRegression).parameters else "C"  # renamed in 1.10
        linear = f"""[models.logistic]
class = "sklearn.linear_model.LogisticRegression"
params = {{ max_iter = 1000 }}
grid = {{ {strength} = {{ log = [0.001, 1000], count = 7 }} }}"""
    else:
        linear = """[models.ridge]
class = "sklearn.linear_model.Ridge"
grid = { alpha = { log = [0.001, 10000], count = 8 } }"""
    forest = 'grid = { min_samples_leaf = [1, 5, 20], max_features = ["sqrt", 0.5] }'
    if rows.count > LARGE:
        per_tree = min(LARGE, rows.count // 4)
        forest = (
            f'params = {{ max_samples = {per_tree}, max_features = "sqrt" }}\ngrid = {{ min_samples_leaf = [2, 20] }}'
        )
    return f"""{linear}

[models.forest]
class = "sklearn.ensemble.RandomForest{role}"
{forest}

[models.boosting]
class = "sklearn.ensemble.HistGradientBoosting{role}"
grid = {{ learning_rate = [0.03, 0.1], max_leaf_nodes = [7, 31], max_iter = [30, 100, 300] }}
"""
