"""A saved model's predictions and probabilities for some partitions of rows."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from cvdist.compat.fitting import innermost
from cvdist.errors import RunError
from cvdist.shortcuts.known import type_name

# These predict the most probable class, so one pass over the rows gives both answers.
_PREDICT_THE_LIKELIEST = {
    "sklearn.DecisionTreeClassifier", "sklearn.ExtraTreesClassifier", "sklearn.GradientBoostingClassifier",
    "sklearn.HistGradientBoostingClassifier", "sklearn.LogisticRegression", "sklearn.MLPClassifier",
    "sklearn.RandomForestClassifier", "lightgbm.LGBMClassifier", "xgboost.XGBClassifier",
}  # fmt: skip
NEARLY_TIED = 1e-6


def answers_for(model: Any, partitions: list[pd.DataFrame], on_dask: bool) -> list[dict[str, Any]]:
    """For each partition, the answers by method, and a classifier's classes."""

    def ask(method: str) -> list[np.ndarray]:
        if on_dask:
            return _on_dask(model, method, partitions)
        return [np.asarray(getattr(model, method)(X)) for X in partitions]

    try:
        if not (hasattr(model, "predict_proba") and hasattr(model, "classes_")):
            return [{"predict": each} for each in ask("predict")]
        beliefs = ask("predict_proba")
        if type_name(innermost(model)[0]) in _PREDICT_THE_LIKELIEST:
            labels = [_likeliest(model, X, each) for X, each in zip(partitions, beliefs)]
        else:
            labels = ask("predict")
    except Exception as error:
        raise RunError(f"The model cannot predict these rows: {error}") from error
    return [{"predict": a, "predict_proba": b, "classes": model.classes_} for a, b in zip(labels, beliefs)]


def _likeliest(model: Any, X: pd.DataFrame, probabilities: np.ndarray) -> np.ndarray:
    """Where rounding could decide between two classes, the model is asked."""
    labels = np.asarray(model.classes_)[probabilities.argmax(axis=1)]
    leaders = probabilities >= probabilities.max(axis=1, keepdims=True) - NEARLY_TIED
    if (unsure := leaders.sum(axis=1) != 1).any():
        labels[unsure] = model.predict(X[unsure])
    return labels


def _on_dask(model: Any, method: str, partitions: list[pd.DataFrame]) -> list[np.ndarray]:
    import dask
    import dask.dataframe as dd

    with warnings.catch_warnings(action="ignore"):
        from dask_ml.wrappers import ParallelPostFit

    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(pd.concat(partitions, ignore_index=True), npartitions=len(partitions), sort=False)
        meta = np.asarray(getattr(model, method)(partitions[0].iloc[:1]))
        wrapper, ends = ParallelPostFit(model, **{f"{method}_meta": meta}), np.cumsum(list(map(len, partitions)))[:-1]
        return np.split(getattr(wrapper, method)(frame).compute(scheduler="threads"), ends)
