"""A result as HTML. The templates escape everything that they are given."""

import warnings
from collections.abc import Callable, Iterable
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cvdist.report.methods import methods_paragraph
from cvdist.report.verdict import Verdict

if TYPE_CHECKING:
    from cvdist.results.result import Result

LEADERS = 500
NOTEBOOK_LEADERS = 10
MAX_DOTS = 20
IMPORTANCES = 25


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("cvdist.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def as_notebook_cell(result: Result) -> str:
    verdict = Verdict(result)
    return (
        _templates()
        .get_template("cell.html")
        .render(verdict=verdict, s=result.summary, leaders=verdict.leaders(NOTEBOOK_LEADERS))
    )


def as_page(result: Result) -> str:
    from cvdist.report import diagnostic_plots, grids, search_plots

    verdict, broken, tested = Verdict(result), [], result.test_predictions
    pictures = cache(lambda: search_plots.ParameterPictures(verdict))
    has_labels = result.summary["task"] == "classification" and len(tested) and "prediction" in tested

    def attempt(parts: Callable[[], Iterable[Any]]) -> list[Any]:
        drawn: list[Any] = []
        try:
            with warnings.catch_warnings(action="ignore"):
                drawn += filter(None, parts())
        except Exception as error:  # the rest of the page is still worth having
            broken.append(f"A plot could not be drawn: {error!r}")
        return drawn

    parts = {
        "parameter_plots": lambda: pictures().plots(),
        "plots_left_out": lambda: pictures().left_out,
        "heat_maps": lambda: pictures().heat_maps(),
        "confusion": lambda: [grids.confusion_matrix(tested)] if has_labels else [],
        "confusions": lambda: (
            grids.commonest_confusions(tested) if has_labels and tested["actual"].nunique() > 2 else []
        ),
        "diagnostic_plots": lambda: diagnostic_plots.diagnostic_plots(result),
        "timeline": lambda: [search_plots.timeline(result.pairs)],
    }
    return (
        _templates()
        .get_template("report.html")
        .render(
            {name: attempt(make) for name, make in parts.items()},
            verdict=verdict,
            s=result.summary,
            leaders=_with_fold_dots(verdict, verdict.leaders(LEADERS)),
            importance=result.importance.head(IMPORTANCES).to_dict("records"),
            failed=verdict.failed_candidates(),
            methods=methods_paragraph(verdict),
            sketch=[
                [(role, len(list(run))) for role, run in groupby(line)] for line in result.summary["split"]["sketch"]
            ],
            broken=broken,
        )
    )


def _with_fold_dots(verdict: Verdict, leaders: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give each row the places of its fold scores, from 0 to 100, on a scale that all rows share."""
    from cvdist.report.search_plots import useful_range

    pairs = verdict.result.pairs
    shown = pairs[pairs["candidate"].isin([row["candidate"] for row in leaders])].dropna(subset="score")
    top = shown[shown["candidate"].isin([row["candidate"] for row in leaders[: max(10, len(leaders) // 2)]])]["score"]
    low, high = useful_range(top.to_numpy(float))  # hopeless candidates would squeeze the others flat
    by_candidate = {number: np.sort(scores) for number, scores in shown.groupby("candidate")["score"]}
    for row in leaders:
        scores = by_candidate.get(row["candidate"], np.empty(0))
        scores = scores[np.linspace(0, len(scores) - 1, min(len(scores), MAX_DOTS)).astype(int)]
        row["dots"] = np.clip(100 * (scores - low) / (high - low), 0, 100).round(1).tolist()
    return leaders
