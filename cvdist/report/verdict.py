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


def say_interval(metric: str, low: Any, high: Any) -> tuple[str, str]:
    """The ends swap where the metric is said as an error."""
    ends = say(metric, low), say(metric, high)
    return ends[::-1] if metric.startswith("neg_") else ends


def _state(row: dict[str, Any]) -> str:
    states = {"race": "raced out", "halving": "halved out", "fast": "stopped early", "budget": "out of time"}
    note = str(row.get("note")) if row["status"] == "skipped" else ""
    return next((state for word, state in states.items() if word in note), row["status"].replace("ok", ""))


class Verdict:
    """Owns a result's ranking, and its facts in words."""

    def __init__(self, result: Result) -> None:
        self.result, self.summary = result, result.summary
        self.metric = self.summary["metric"]
        self.metric_name = spoken_name(self.metric)
        self.lower_is_better = self.metric.startswith("neg_")

    @cached_property
    def ranking(self) -> pd.DataFrame:
        return self.result.candidates.sort_values("rank", kind="stable")

    @cached_property
    def _causes(self) -> dict[int, str]:
        """For a folder whose candidates have no notes."""
        pairs = self.result.pairs
        return pairs[pairs["status"] != "ok"].groupby("candidate")["error"].first().to_dict()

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
            row["note"] = row.get("note") or self._causes.get(row["candidate"], "")
            row["mark"] = "chosen" if row["chosen"] else "tied" if row["tied"] else _state(row)
            row["rounds"] = "" if pd.isna(row.get("rounds")) else f"{row['rounds']:,}"
        return rows

    def failed_candidates(self) -> list[dict[str, Any]]:
        """Each with its own first cause."""
        pairs, params = self.result.pairs, self.result.candidates.set_index("candidate")["params"]
        failed = pairs[~pairs["status"].isin(["ok", "skipped"])]
        firsts = failed.assign(folds=failed.groupby("candidate")["fold"].transform("size")).drop_duplicates("candidate")
        return [
            row | {"name": f"{row['model']} {describe(params[row['candidate']])}"} for row in firsts.to_dict("records")
        ]

    @property
    def chosen(self) -> str:
        best = self.summary["best"]
        return f"{best['model']} {describe(best['params'])}".strip()

    def tests(self) -> list[dict[str, str]]:
        found = []
        for metric, test in self.summary["test"].items():
            low, high = say_interval(metric, test["low"], test["high"])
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
        if best.get("train_mean") is not None:
            found.append(
                ("Training score", f"{name} {say(self.metric, best['train_mean'])} on the folds' own training rows")
            )
        if (last := summary["baseline"].get("last_value", {}).get(self.metric)) is not None:
            found.append(
                ("Last value", f"{name} {say(self.metric, last)} for a baseline that repeats the last known value")
            )
        if best.get("rounds"):
            found.append(("Rounds", f"{best['rounds']:,}, the median that early stopping found on the folds"))
        if summary.get("fast"):
            stopped = (self.ranking["status"] == "skipped").sum()
            found.append(
                (
                    "Fast",
                    f"{stopped:,} candidates were stopped early, on partial or rough scores. The winner's are exact.",
                )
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
        if self.ranking["mean"].count() > 1 and best["fold_scores"]:
            found.append(("Tied with the best", self._ties()))
        return found + self._positives() + self._importance() + self._saved_model()

    def _positives(self) -> list[tuple[str, str]]:
        found, threshold = self.summary.get("positives_found") or {}, self.summary["threshold"]
        if not (shares := found.get("test") or found.get("folds")):
            return []
        where = "on the test rows" if "test" in found else "on the folds"
        at = f"the threshold of {threshold['value']:.4g}" if threshold else "the model's default threshold"
        said = ", ".join(f"{name} {say('', share, 3)}" for name, share in shares.items())
        return [(f"Finding {self.summary['positive']!r}", f"{said}, {where}, at {at}")]

    def _importance(self) -> list[tuple[str, str]]:
        top = self.result.importance.head(5).query("mean > 0")
        said = ", ".join(f"{name} {spread(mean)}" for name, mean in zip(top["column"], top["mean"]))
        return [("Most important", f"{said} (the loss of score when a column is shuffled)")] if said else []

    def _saved_model(self) -> list[tuple[str, str]]:
        rows, training = self.summary.get("refit_rows"), self.summary["split"]["training_rows"]
        if not self.summary["test"] or rows is None:
            return [("Saved model", f"trained on all {training:,} training rows")]
        if rows > training:
            how = 'For the model that was tested, set refit = "train" in [select].'
            return [("Saved model", f"trained on all {rows:,} rows, after the test score was taken. {how}")]
        how = 'To train it on the test rows too, set refit = "all" in [select].'
        return [("Saved model", f"trained on the {rows:,} training rows. {how}")]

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
        saved = f"{shared['fits_saved']:,} fits saved by reusing work ({kinds})" if kinds else "nothing"
        if errors := shared.get("errors"):
            saved += (
                f"; sharing failed for {sum(errors.values()):,} pairs, fitted singly instead ({next(iter(errors))})"
            )
        return [("Pairs", f"{pairs['total']:,} (each is one candidate on one fold): {counts}"), ("Shared", saved)]
