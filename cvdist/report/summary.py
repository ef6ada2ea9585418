"""A result as plain text, for a terminal or a log."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from cvdist.report.verdict import Verdict, say, say_interval, spread
from cvdist.workflow.scoring.scorers import spoken_name

if TYPE_CHECKING:
    from cvdist.results.result import Result

LEADERS, FAILURES = 10, 5


def as_text(result: Result) -> str:
    verdict, summary = Verdict(result), result.summary
    direction = "lower" if verdict.lower_is_better else "higher"
    lines = [f"{verdict.metric_name} on the folds ({direction} is better)", *_leaderboard(verdict), ""]
    tests = [
        (
            f"Test {test['name']}",
            f"{test['score']} (95% interval {test['low']} to {test['high']}); baseline {test['baseline']}",
        )
        for test in verdict.tests()
    ]
    facts = [("Chosen", verdict.chosen), *tests, *verdict.facts(), *verdict.work()]
    width = max(len(label) for label, _ in facts) + 1
    lines += [f"{label + ':':<{width}} {text}" for label, text in facts]
    failed = verdict.failed_candidates()
    lines += [
        f"Failed ({each['status']}, {each['folds']:,} pairs of {each['name']}): {' '.join(each['error'].split())[:400]}"
        for each in failed[:FAILURES]
    ]
    if len(failed) > FAILURES:
        lines.append(
            f"{len(failed) - FAILURES:,} more candidates failed. The note column of candidates.csv has each cause."
        )
    lines += [
        f"{each['category']} (in {each['from']}): {' '.join(each['message'].split())[:200]}"
        for each in summary["warnings"][:5]
    ]
    lines += [f"Caution: {caveat}" for caveat in summary["caveats"]]
    lines += summary["advice"]
    return "\n".join(lines)


def _leaderboard(verdict: Verdict) -> list[str]:
    rows = [("rank", "model", "mean ± std", "worst", "best", "", "parameters")]
    for row in verdict.leaders(LEADERS):
        said, rounds = row["said"], row["rounds"] and f" ({row['rounds']} rounds)"
        mean = f"{said['mean']} ± {said['std']}"
        rows.append(
            (str(row["rank"]), row["model"], mean, said["min"], said["max"], row["mark"], row["settings"] + rounds)
        )
    more = len(verdict.ranking) - len(rows) + 1
    return [*_aligned(rows), f"… and {more:,} more"] if more > 0 else _aligned(rows)


def runs_as_text(table: pd.DataFrame) -> str:
    """What `cvdist compare` prints."""
    rows = [("run", "target", "metric", "folds", "test (95% interval)", "model", "p", "")]
    for run in table.to_dict("records"):
        score = say(run["metric"], run["test_score"])
        low, high = say_interval(run["metric"], run["test_low"], run["test_high"])
        folds = f"{say(run['metric'], run['cv_mean'])} ± {spread(run['cv_std'])}"
        names = run["run"], run["target"] if isinstance(run["target"], str) else "", spoken_name(run["metric"])
        model = f"{run['model']} {run['params']}".strip()
        rows.append((*names, folds, f"{score} ({low} to {high})", model, say("", run["p_value"], 2), run["note"]))
    return "\n".join(_aligned(rows))


def _aligned(rows: list[Any]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]
