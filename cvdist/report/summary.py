"""A result as plain text, for a terminal or a log."""

from typing import TYPE_CHECKING

from cvdist.report.verdict import Verdict

if TYPE_CHECKING:
    from cvdist.results.result import Result

LEADERS = 10


def as_text(result: "Result") -> str:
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
    lines += [
        f"Failed ({each['status']}, {each['pairs']:,} pairs of: {each['candidates']}): {each['cause']}"
        for each in summary["failures"][:5]
    ]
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
        said = row["said"]
        rows.append(
            (
                str(row["rank"]),
                row["model"],
                f"{said['mean']} ± {said['std']}",
                said["min"],
                said["max"],
                row["mark"],
                row["settings"],
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]
    more = len(verdict.ranking) - len(rows) + 1
    return [*lines, f"… and {more:,} more"] if more > 0 else lines
