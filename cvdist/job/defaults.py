"""The metrics and models for a job that names none, as the text that `cvdist init` prints."""

import inspect

import numpy as np
from sklearn.linear_model import LogisticRegression

from cvdist.workflow.config import RowMetadata, SplitRule

DEFAULT_SEARCH = {"fast": True}
RARE = 0.4  # of the share that a class would have if all were equal
LARGE = 10_000  # rows, from which trees may be larger, and the stopping rows are less noisy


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
    """scikit-learn's own, because the other boosters need an OpenMP library that pip does not bring to macOS."""
    if rows.is_classification:
        strength = "alpha" if "alpha" in inspect.signature(LogisticRegression).parameters else "C"  # renamed in 1.10
        linear = f"""[models.logistic]
class = "sklearn.linear_model.LogisticRegression"
params = {{ max_iter = 1000 }}
grid = {{ {strength} = {{ log = [0.01, 100], count = 3 }} }}"""
    else:
        linear = """[models.ridge]
class = "sklearn.linear_model.Ridge"
grid = { alpha = { log = [0.001, 10000], count = 8 } }"""
    leaves = [15, 63] if rows.count > LARGE else [6, 24]
    return f"""{linear}

[models.boosting]
class = "sklearn.ensemble.HistGradientBoosting{"Classifier" if rows.is_classification else "Regressor"}"
preprocess = "native"  # it takes categories and gaps as they are
early_stopping = {15 if rows.count > LARGE else 40}
params = {{ max_iter = 1000, learning_rate = 0.1, max_features = 0.5, min_samples_leaf = 10, l2_regularization = 1.0 }}
grid = {{ max_leaf_nodes = {leaves} }}
"""
