"""A result in words. The terminal, the notebook and the report all say it this way."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from cvdist.errors import listing
from cvdist.pairs import describe
from cvdist.workflow.scoring.scorers import spoken_name, spoken_value

if TYPE_CHECKING:
    from cvdist.results.result import Result


def say(metric: str, score: Any, digits: int = 4) -> str:
    if not isinstance(score, int | float) or math.isnan(score):
        return "–"
    value = spoken_value(metric, score)
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:#.{digits}g}".rstrip(".")


def spread(value: Any) -> str:
    return say("", value, digits=2)


class Verdict:
    def __init__(self, result: "Result") -> None:
        self.result, self.summary = result, result.summary
        self.metric = self.summary["metric"]
        self.metric_name = spoken_name(self.metric)
        self.lower_is_better = self.metric.startswith("neg_")

    @cached_property
    def ranking(self) -> pd.DataFrame:
        return self.result.candidates.sort_values("rank", kind="stable")

    def leaders(self, most: int) -> list[dict[str, Any]]:
        """The first rows of the leaderboard, and the chosen candidate wherever it stands."""
        ranking = self.ranking
        shown = pd.concat([ranking.head(most), ranking.iloc[most:].query("chosen") if len(ranking) > most else None])
        rows = shown.to_dict("records")
        for row in rows:
            row["said"] = {name: say(self.metric, row[name]) for name in ("mean", "min", "max")} | {
                "std": spread(row["std"])
            }
            row["settings"] = describe(row["params"])
            row["mark"] = "chosen" if row["chosen"] else "tied" if row["tied"] else row["status"].replace("ok", "")
        return rows

    @property
    def chosen(self) -> str:
        best = self.summary["best"]
        return f"{best['model']} {describe(best['params'])}".strip()

    def tests(self) -> list[dict[str, str]]:
        found = []
        for metric, test in self.summary["test"].items():
            ends = [say(metric, test[end]) for end in ("low", "high")]
            low, high = reversed(ends) if metric.startswith("neg_") else ends
            baseline = say(metric, self.summary["baseline"]["scores"].get(metric))
            found.append(
                {
                    "name": spoken_name(metric),
                    "score": say(metric, test["score"]),
                    "low": low,
                    "high": high,
                    "baseline": baseline,
                }
            )
        return found

    def facts(self) -> list[tuple[str, str]]:
        summary, best, name = self.summary, self.summary["best"], self.metric_name
        variation = f" ± {spread(best['std'])}" if best["std"] is not None else ""
        found = [
            (
                "Cross-validation",
                f"{name} {say(self.metric, best['mean'])}{variation} on {summary['split']['description']}",
            )
        ]
        if not summary["test"] and summary["baseline"]["scores"]:
            found.append(
                ("Baseline", f"{name} {say(self.metric, summary['baseline']['scores'][self.metric])} on the same folds")
            )
        if summary["search"]["rule"] == "one_se":
            found.append(("Rule", "the simplest candidate within one standard error of the best"))
        if nested := summary["nested"]:
            estimate = f"{say(self.metric, nested['mean'])} ± {spread(nested['std'])}"
            found.append(
                ("Nested CV", f"{name} {estimate} for the whole procedure, on {len(nested['fold_scores'])} outer folds")
            )
        if threshold := summary["threshold"]:
            found.append(
                (
                    "Threshold",
                    f"{threshold['value']:.4g} for {threshold['positive']!r}, tuned for {threshold['metric']} "
                    "on out-of-fold predictions",
                )
            )
        if len(self.ranking) > 1 and best["fold_scores"]:
            found.append(("Tied with the best", self._ties()))
        return found

    def _ties(self) -> str:
        others = self.ranking.iloc[1:]
        tied = others[others["tied"]]
        names = [f"{model} {describe(params)}".strip() for model, params in zip(tied["model"], tied["params"])]
        named = f" ({listing(names, 3, '; ')})" if names else ""
        within = others["within_one_std"].sum()
        return f"{len(tied):,} by the corrected t-test{named}; {within:,} within one standard deviation"

    def work(self) -> list[tuple[str, str]]:
        pairs, shared = self.summary["pairs"], self.summary["shared"]
        counts = ", ".join(
            f"{count:,} {name}" for name, count in pairs.items() if name != "total" and (count or name == "computed")
        )
        kinds = ", ".join(f"{kind} {count:,}" for kind, count in shared["by_kind"].items())
        saved = f"{shared['fits_saved']:,} fits saved ({kinds})" if kinds else "nothing"
        if errors := shared.get("errors"):
            saved += (
                f"; sharing failed for {sum(errors.values()):,} pairs, fitted singly instead ({next(iter(errors))})"
            )
        return [("Pairs", f"{pairs['total']:,} in all: {counts}"), ("Shared", saved)]
