"""Plots of the search: score against each parameter, two parameters together, and the workers over time."""

from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, NullLocator

from cvdist.report.canvas import BLUE, GREY, ORANGE, RED, Plot, draw, label_cells, short
from cvdist.report.verdict import Verdict, say

MAX_PLOTS = 12
MAX_POINTS = 300
MAX_LEVELS = 12
MAX_WORKERS, TIME_CELLS = 40, 400


def parameter_plots(verdict: Verdict) -> Iterator[Plot]:
    sign = -1 if verdict.lower_is_better else 1
    for model, rows in verdict.ranking.dropna(subset="mean").groupby("model", sort=False):
        names = dict.fromkeys(name for params in rows["params"] for name in params)
        axes = {name: _Axis([params.get(name, "–") for params in rows["params"]]) for name in names}
        varied = {name: axis for name, axis in axes.items() if len(axis.levels) > 1}
        for name, axis in varied.items():
            yield draw(f"{model}: {name}", partial(_curve, name, axis, rows, sign, verdict.metric_name))
        if len(varied) > 1:
            # The two parameters that matter most.
            pair = sorted(varied, key=lambda name: -np.ptp(rows["mean"].groupby(varied[name].cells).max().to_numpy()))[
                :2
            ]
            paint = partial(_heat_map, {name: varied[name] for name in pair}, rows, verdict.metric)
            yield draw(f"{model}: best {verdict.metric_name} by {pair[0]} and {pair[1]}", paint, left=0.25)


class _Axis:
    def __init__(self, values: list[Any]) -> None:
        def is_number(value: Any) -> bool:
            return isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))

        keys = [(0, float(value), "") if is_number(value) else (1, 0.0, str(value)) for value in values]
        originals = dict(zip(keys, values))
        place = {key: number for number, key in enumerate(sorted(originals))}
        self.levels = [originals[key] for key in place]
        self.codes = np.array([place[key] for key in keys])
        self.numeric = all(map(is_number, self.levels))
        self.logarithmic = self.numeric and self.levels[0] > 0 and self.levels[-1] / self.levels[0] >= 30
        # Sampled values all differ, so neighbours are put together.
        self.cell_count = len(self.levels) if len(self.levels) <= MAX_LEVELS else MAX_LEVELS // 2
        self.cells = self.codes * self.cell_count // len(self.levels)
        self.cell_labels = [
            self.levels[-(-cell * len(self.levels) // self.cell_count)] for cell in range(self.cell_count)
        ]


def _curve(name: str, axis: _Axis, rows: pd.DataFrame, sign: int, metric: str, axes: Any) -> None:
    x = np.array(axis.levels, dtype=float)[axis.codes] if axis.numeric else axis.codes
    mean, std = sign * rows["mean"].to_numpy(), np.nan_to_num(rows["std"].to_numpy())
    bins = axis.codes if len(axis.levels) <= 60 else axis.codes * 30 // len(axis.levels)
    best = np.unique(bins, return_index=True)[1]  # the rows come best first
    others = np.setdiff1d(np.arange(len(x)), best)
    others = others[:: max(1, len(others) // MAX_POINTS)]
    axes.plot(x[others], mean[others], ".", color=GREY, alpha=0.5, markersize=4)
    if axis.numeric:
        axes.fill_between(x[best], (mean - std)[best], (mean + std)[best], color=BLUE, alpha=0.15, linewidth=0)
    else:
        axes.vlines(x[best], (mean - std)[best], (mean + std)[best], color=BLUE, alpha=0.3, linewidth=6)
        label_cells(axes.xaxis, axis.levels, most=6)
        axes.margins(x=0.2)
    axes.plot(x[best], mean[best], "o-" if axis.numeric else "o", color=BLUE, markersize=3.5)
    chosen = rows["chosen"].to_numpy(bool)
    axes.plot(x[chosen], mean[chosen], "o", color=ORANGE, markersize=8)
    if axis.logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(numticks=6), minor_locator=NullLocator(), major_formatter="{x:g}")
    axes.set(xlabel=short(name, 50), ylabel=short(metric, 35))


def _heat_map(pair: dict[str, _Axis], rows: pd.DataFrame, metric: str, axes: Any) -> None:
    (x_name, x), (y_name, y) = pair.items()
    best = np.full((y.cell_count, x.cell_count), np.nan)
    np.fmax.at(best, (y.cells, x.cells), rows["mean"].to_numpy())
    mesh = axes.pcolormesh(np.arange(x.cell_count), np.arange(y.cell_count), best, cmap="Blues", shading="nearest")
    for (row, column), score in np.ndenumerate(best):
        if not np.isnan(score) and (x.cell_count <= 6 or score in (np.nanmax(best), np.nanmin(best))):
            colour = "white" if mesh.norm(score) > 0.6 else "black"
            axes.text(column, row, say(metric, score), ha="center", va="center", fontsize=7.5, color=colour)
    label_cells(axes.xaxis, x.cell_labels, most=6, width=8)
    label_cells(axes.yaxis, y.cell_labels, most=MAX_LEVELS, width=8)
    axes.set(xlabel=short(x_name, 50), ylabel=short(y_name, 35))


def timeline(pairs: pd.DataFrame) -> Plot | None:
    """The latest attempt that fitted anything."""
    ran = pairs.dropna(subset="started")
    ran = ran if ran["resumed"].all() else ran[~ran["resumed"]]
    if ran.empty:
        return None
    start, lane = ran["started"].to_numpy() - ran["started"].min(), pd.factorize(ran["worker"])[0]
    end, lanes = start + ran["seconds"].to_numpy(), min(lane.max() + 1, MAX_WORKERS)
    edges = np.linspace(0, max(end.max(), 1e-3), TIME_CELLS + 1)

    def paint(axes: Any) -> None:
        for colour, selected in ((BLUE, np.ones(len(ran), bool)), (RED, (ran["status"] != "ok").to_numpy())):
            bars = []
            for number in range(lanes):
                mine = selected & (lane == number)
                busy = np.searchsorted(np.sort(start[mine]), edges[1:], "right") > np.searchsorted(
                    np.sort(end[mine]), edges[:-1]
                )
                turns = np.flatnonzero(np.diff(np.r_[False, busy, False]))
                bars += [[(edges[a], number + 1), (edges[b], number + 1)] for a, b in zip(turns[::2], turns[1::2])]
            axes.add_collection(LineCollection(bars, colors=colour, linewidths=min(12, 120 / lanes)))
        axes.set(xlim=(0, edges[-1]), ylim=(lanes + 0.7, 0.3), xlabel="seconds", ylabel="worker")
        axes.set_yticks(range(1, lanes + 1, -(-lanes // 8)))

    shown = f" (the first {lanes} of {lane.max() + 1})" * int(lane.max() >= lanes)
    return draw(
        f"When each worker was fitting{shown}; failures are red", paint, (6.5, min(3.2, 1.2 + 0.2 * lanes)), left=0.1
    )
