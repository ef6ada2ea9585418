"""Plots of the search: score against each parameter, two parameters together, and the workers over time."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, NullLocator

from cvdist.report.canvas import BLUE, GREY, ORANGE, RED, Plot, draw, label_cells, short, whole
from cvdist.report.grids import Grid
from cvdist.report.verdict import Verdict, say

MAX_PLOTS = 12
MAX_POINTS = 300
MAX_LEVELS = 12
MAX_WORKERS, TIME_CELLS = 40, 400


class ParameterPictures:
    """Owns the plots and heat maps of a search's parameters, the most telling first, and those left out."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict, self._sign = verdict, -1 if verdict.lower_is_better else 1
        partial_means = verdict.result.pairs.groupby("candidate")["score"].mean()
        ranking = verdict.ranking.assign(partial=verdict.ranking["candidate"].map(partial_means))
        self._families = []
        for model, rows in ranking.groupby("model", sort=False):
            names = dict.fromkeys(name for params in rows["params"] for name in params)
            axes = {name: _Axis([params.get(name, "–") for params in rows["params"]]) for name in names}
            effects = {name: _effect(axis, rows) for name, axis in axes.items() if len(axis.levels) > 1}
            self._families.append(
                (model, rows, {name: axes[name] for name in sorted(effects, key=lambda n: -effects[n])})
            )
        # The winning family's most telling parameter, then the next family's, and so on in turn.
        turns = sorted(
            (place, at, name) for at, family in enumerate(self._families) for place, name in enumerate(family[2])
        )
        self._shown = sorted((at, place, name) for place, at, name in turns[:MAX_PLOTS])
        self.left_out = [f"{self._families[at][0]}: {name}" for _, at, name in turns[MAX_PLOTS:]]

    def plots(self) -> Iterator[Plot]:
        for at, _, name in self._shown:
            model, rows, axes = self._families[at]
            yield draw(
                f"{model}: {name}", partial(_curve, name, axes[name], rows, self._sign, self.verdict.metric_name)
            )

    def heat_maps(self) -> Iterator[Grid]:
        for model, rows, axes in self._families:
            if len(axes) > 1 and rows["mean"].count() > 1:
                yield _heat_map(model, dict(islice(axes.items(), 2)), rows, self.verdict)


def _effect(axis: _Axis, rows: pd.DataFrame) -> float:
    """How far apart the values' best candidates rank. Ranks count the dropped ones, and no outlier sways them."""
    order = np.lexsort((-rows["partial"].fillna(-np.inf), -rows["mean"].fillna(-np.inf)))
    return float(np.ptp(pd.Series(np.argsort(order)).groupby(axis.cells).min().to_numpy()))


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
        firsts = [-(-cell * len(self.levels) // self.cell_count) for cell in range(self.cell_count + 1)]
        ends = [(whole(self.levels[first]), whole(self.levels[after - 1])) for first, after in pairwise(firsts)]
        self.cell_labels = [low if low == high else f"{low}–{high}" for low, high in ends]


def useful_range(scores: np.ndarray) -> tuple[float, float]:
    """From the best score down to where the hopeless ones begin. Greater is better."""
    scores = np.sort(scores[np.isfinite(scores)])[::-1]
    if not len(scores):
        return 0.0, 1.0
    behind = scores[0] - scores
    reach = max(0.5 * abs(scores[0]), 1e-300)  # no score this near the best is an outlier
    for gap in behind:
        if gap > 5 * reach:
            break
        reach = max(reach, min(gap, 3 * np.median(behind)))
    low = scores[behind <= 5 * reach][-1]
    return (low, scores[0]) if low < scores[0] else (low - 0.01 * abs(low) - 1e-9, scores[0])


def _curve(name: str, axis: _Axis, rows: pd.DataFrame, sign: int, metric: str, axes: Any) -> Any:
    x = np.array(axis.levels, dtype=float)[axis.codes] if axis.numeric else axis.codes
    finished, score = rows["mean"].notna().to_numpy(), rows["mean"].fillna(rows["partial"]).to_numpy(float)
    low, high = useful_range(score)
    edge = low - 0.25 * (high - low)  # where outliers, and candidates with no score, are put
    shown = np.where(score >= low, score, edge)
    std = np.where(score >= low, np.nan_to_num(rows["std"].to_numpy(float)), 0).clip(
        max=max(high - low, abs(high) / 20)
    )
    y, bins = sign * shown, axis.codes if len(axis.levels) <= 60 else axis.codes * 30 // len(axis.levels)
    best = np.flatnonzero(finished)[np.unique(bins[finished], return_index=True)[1]]  # the rows come best first

    def mark(flags: np.ndarray, shape: str, colour: str, size: float, **style: Any) -> None:
        some = np.flatnonzero(flags)[:: max(1, flags.sum() // MAX_POINTS)]
        axes.plot(x[some], y[some], shape, color=colour, markersize=size, **style)

    mark(finished, ".", GREY, 4, alpha=0.5)
    mark(~finished, "x", RED, 4.5, alpha=0.7)
    if axis.numeric:
        axes.fill_between(x[best], (y - std)[best], (y + std)[best], color=BLUE, alpha=0.15, linewidth=0)
    else:
        axes.vlines(x[best], (y - std)[best], (y + std)[best], color=BLUE, alpha=0.3, linewidth=6)
        axes.margins(x=0.5 / len(axis.levels))
    axes.plot(x[best], y[best], "o-" if axis.numeric else "o", color=BLUE, markersize=3.5)
    mark(finished & (score < low), "v" if sign > 0 else "^", BLUE, 8)
    mark(rows["chosen"].to_numpy(bool), "o", ORANGE, 8)
    if axis.logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(numticks=6), minor_locator=NullLocator(), major_formatter="{x:g}")
    axes.set(xlabel=short(name, 50), ylabel=short(metric, 35))
    key = [] if axis.numeric else label_cells(axes.xaxis, axis.levels)
    if not (score >= low).all():
        axes.axhline(sign * edge, color=GREY, linewidth=0.8, linestyle=":")
        key.append(("┈", GREY, "on this line: off the scale, or with no score"))
    return key if finished.all() else [*key, ("×", RED, "dropped or failed, at the mean of the folds that it had")]


def _heat_map(model: str, pair: dict[str, _Axis], rows: pd.DataFrame, verdict: Verdict) -> Grid:
    (y_name, y), (x_name, x) = pair.items()
    best, tried = np.full((y.cell_count, x.cell_count), np.nan), np.zeros((y.cell_count, x.cell_count), bool)
    np.fmax.at(best, (y.cells, x.cells), rows["mean"].to_numpy(float))
    tried[y.cells, x.cells] = True
    low, high = useful_range(best.ravel())
    shades = np.nan_to_num((best - low) / (high - low)).clip(0, 1)
    texts = [
        [say(verdict.metric, score) if score == score else "×" if seen else "" for score, seen in zip(*row)]
        for row in zip(best, tried)
    ]
    return Grid(
        f"{model}: the best {verdict.metric_name} by {y_name} and {x_name}",
        f"{y_name} ↓ {x_name} →",
        x.cell_labels,
        [(label, list(zip(texts[at], shades[at]))) for at, label in enumerate(y.cell_labels)],
        "× marks where every candidate was dropped or failed." if (tried & np.isnan(best)).any() else "",
    )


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
                begun = np.searchsorted(np.sort(start[mine]), edges[1:], "right")
                busy = begun > np.searchsorted(np.sort(end[mine]), edges[:-1])
                turns = np.flatnonzero(np.diff(np.r_[False, busy, False]))
                bars += [[(edges[a], number + 1), (edges[b], number + 1)] for a, b in zip(turns[::2], turns[1::2])]
            axes.add_collection(LineCollection(bars, colors=colour, linewidths=min(12, 120 / lanes)))
        axes.set(xlim=(0, edges[-1]), ylim=(lanes + 0.7, 0.3), xlabel="seconds", ylabel="worker")
        axes.set_yticks(range(1, lanes + 1, -(-lanes // 8)))

    shown = f" (the first {lanes} of {lane.max() + 1})" if lane.max() >= lanes else ""
    return draw(
        f"When each worker was fitting{shown}; failures are red", paint, (6.5, min(3.2, 1.2 + 0.2 * lanes)), left=0.1
    )
