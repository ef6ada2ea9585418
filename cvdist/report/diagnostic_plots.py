"""Plots of how the chosen model did on the test rows."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.calibration import calibration_curve

from cvdist.report.canvas import BLUE, GREY, Plot, draw, whole

if TYPE_CHECKING:
    from cvdist.results.result import Result

MAX_POINTS = 1500
MAX_CURVE_ROWS = 200_000
MAX_CURVES = 8


def diagnostic_plots(result: Result) -> Iterator[Plot]:
    rows = result.test_predictions
    if rows.empty or not {"actual", "prediction"} <= set(rows.columns):
        return
    if result.summary["task"] == "regression":
        some = rows.sample(min(len(rows), MAX_POINTS), random_state=0)
        note = f" ({len(some):,} of {len(rows):,} rows)" if len(some) < len(rows) else ""
        yield draw(f"Predicted against actual{note}", partial(_scatter, some, residuals=False))
        yield draw(f"Residuals{note}", partial(_scatter, some, residuals=True))
        return
    rows = rows.sample(MAX_CURVE_ROWS, random_state=0) if len(rows) > MAX_CURVE_ROWS else rows
    if curves := _beliefs(result, rows):
        whose = f"for {next(iter(curves))}" if len(curves) == 1 else "for each class against the rest"
        if len(curves) > 1 and (others := rows["actual"].nunique() - len(curves)) > 0:
            whose += f" (the {others:,} rarest are left out)"
        yield draw(f"ROC, {whose}", partial(_roc, curves, rows.get("weight")))
        yield draw(f"Precision and recall, {whose}", partial(_precision_recall, curves, rows.get("weight")))
        if "decision" not in rows:
            yield draw(f"Calibration, {whose}", partial(_calibration, curves))


def _scatter(rows: pd.DataFrame, axes: Any, residuals: bool) -> None:
    actual, predicted = rows["actual"].to_numpy(float), rows["prediction"].to_numpy(float)
    x, y = (predicted, actual - predicted) if residuals else (actual, predicted)
    axes.plot(x, y, ".", color=BLUE, alpha=0.35, markersize=5, markeredgewidth=0)
    ends = [x.min(), x.max()]
    axes.plot(ends, [0, 0] if residuals else ends, color=GREY, linewidth=1)
    axes.set(xlabel="predicted" if residuals else "actual", ylabel="actual − predicted" if residuals else "predicted")


Curves = dict[Any, tuple[np.ndarray, np.ndarray]]  # label -> (is that label, belief in it)


def _beliefs(result: Result, rows: pd.DataFrame) -> Curves:
    classes, positive = result.summary["classes"] or [], result.summary["positive"]
    curves = {}
    commonest = [label for label in rows["actual"].value_counts().index if label in classes][:MAX_CURVES]
    for label in sorted(commonest) if positive is None else [positive]:
        truth, belief = (rows["actual"] == label).to_numpy(bool), rows.get(f"probability_{label}")
        if belief is None and "decision" in rows:
            belief = rows["decision"] * (1 if label == classes[-1] else -1)
        if belief is not None and 0 < truth.sum() < len(truth):
            curves[label] = truth, belief.to_numpy(float)
    return curves


def _lines(axes: Any, points: dict[Any, tuple[Any, Any]], x_name: str, y_name: str, style: str = "-") -> Any:
    lines = []
    for x, y in points.values():
        kept = np.unique(np.linspace(0, len(x) - 1, 400).astype(int))
        lines += axes.plot(x[kept], y[kept], style, markersize=3, **({"color": BLUE} if len(points) == 1 else {}))
    axes.set(xlabel=x_name, ylabel=y_name, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return [("━", line.get_color(), whole(label)) for label, line in zip(points, lines)] if len(points) > 1 else []


def _roc(curves: Curves, weights: Any, axes: Any) -> Any:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    points = {label: metrics.roc_curve(*pair, sample_weight=weights)[:2] for label, pair in curves.items()}
    return _lines(axes, points, "false positive rate", "true positive rate")


def _precision_recall(curves: Curves, weights: Any, axes: Any) -> Any:
    points = {
        label: metrics.precision_recall_curve(*pair, sample_weight=weights)[1::-1] for label, pair in curves.items()
    }
    return _lines(axes, points, "recall", "precision")


def _calibration(curves: Curves, axes: Any) -> Any:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    points = {}
    for label, (truth, belief) in curves.items():
        bins = min(10, 2 + len(truth) // 20)
        observed, predicted = calibration_curve(truth, belief.clip(0, 1), n_bins=bins, strategy="quantile")
        points[label] = predicted, observed
    key = _lines(axes, points, "predicted probability", "observed share", "o-")
    top = 1.05 * max(np.max(pair) for pair in points.values())  # a rare class keeps to one corner
    axes.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top))
    return key
