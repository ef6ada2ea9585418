"""A result as HTML. The templates escape everything that they are given."""

import warnings
from collections.abc import Callable, Iterable
from functools import cache
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cvdist.report.verdict import Verdict

if TYPE_CHECKING:
    from cvdist.results.result import Result

LEADERS = 500
NOTEBOOK_LEADERS = 10
MAX_DOTS = 20


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("cvdist.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def as_notebook_cell(result: "Result") -> str:
    verdict = Verdict(result)
    return (
        _templates()
        .get_template("cell.html")
        .render(verdict=verdict, s=result.summary, leaders=verdict.leaders(NOTEBOOK_LEADERS))
    )


def as_page(result: "Result") -> str:
    from cvdist.report import diagnostic_plots, search_plots

    verdict, broken = Verdict(result), []

    def attempt(plots: Callable[[], Iterable[Any]]) -> list[Any]:
        drawn: list[Any] = []
        try:
            with warnings.catch_warnings(action="ignore"):
                drawn += filter(None, islice(plots(), search_plots.MAX_PLOTS))
        except Exception as error:  # the rest of the page is still worth having
            broken.append(f"A plot could not be drawn: {error!r}")
        return drawn

    return (
        _templates()
        .get_template("report.html")
        .render(
            verdict=verdict,
            s=result.summary,
            leaders=_with_fold_dots(verdict, verdict.leaders(LEADERS)),
            parameter_plots=attempt(lambda: search_plots.parameter_plots(verdict)),
            diagnostic_plots=attempt(lambda: diagnostic_plots.diagnostic_plots(result)),
            timeline=attempt(lambda: [search_plots.timeline(result.pairs)]),
            sketch=[
                [(role, len(list(run))) for role, run in groupby(line)] for line in result.summary["split"]["sketch"]
            ],
            broken=broken,
        )
    )


def _with_fold_dots(verdict: Verdict, leaders: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give each row the places of its fold scores, from 0 to 100, on a scale that all rows share."""
    pairs = verdict.result.pairs
    shown = pairs[pairs["candidate"].isin([row["candidate"] for row in leaders])].dropna(subset="score")
    top = shown[shown["candidate"].isin([row["candidate"] for row in leaders[: max(10, len(leaders) // 2)]])]["score"]
    low, width = top.min(), (top.max() - top.min()) or 1.0  # hopeless candidates would squeeze the others flat
    by_candidate = {number: np.sort(scores) for number, scores in shown.groupby("candidate")["score"]}
    for row in leaders:
        scores = by_candidate.get(row["candidate"], np.empty(0))
        scores = scores[np.linspace(0, len(scores) - 1, min(len(scores), MAX_DOTS)).astype(int)]
        row["dots"] = np.clip(100 * (scores - low) / width, 0, 100).round(1).tolist()
    return leaders
