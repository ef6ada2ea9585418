"""Reasons to doubt a result, and advice for the next run."""

import math
from typing import Any

from cvdist.compat.fitting import innermost
from cvdist.errors import listing
from cvdist.pairs import OUT_OF_TIME
from cvdist.results.edges import edge_caveats
from cvdist.workflow.models.early_stopping import most_rounds
from cvdist.workflow.running.experiment import Experiment
from cvdist.workflow.running.selection import Choice
from cvdist.workflow.scoring.scorers import spoken_name, spoken_value

LONG_RUN_SECONDS = 120
FEW_POSITIVES = 0.5


def caveats_for(experiment: Experiment, choice: Choice, summary: dict[str, Any]) -> list[str]:
    found = [*edge_caveats(choice), *_round_limit(choice), *_against_baseline(summary), *_against_last_value(summary)]
    if summary["test_looks"] > 1:
        found.append(
            f"This folder's test set has been scored for {summary['test_looks']} different choices. If earlier scores "
            "guided your changes, this one is optimistic."
        )
    if late := sum(result.outcomes[0].error == OUT_OF_TIME for result in choice.results):
        found.append(f"The time budget ran out before {late:,} of {len(choice.results):,} candidates were started.")
    if unseen := experiment.labels_only_in_test():
        found.append(f"The test rows have labels that no training row has: {listing(list(map(str, unseen)))}.")
    return found


def advice_for(experiment: Experiment, choice: Choice, summary: dict[str, Any]) -> list[str]:
    recall = (summary["positives_found"] or {}).get("folds", {}).get("recall")
    if recall is None or recall >= FEW_POSITIVES or choice.threshold:
        return _racing_advice(experiment, choice)
    pointer = (
        f"On the folds, the model finds only {recall:.0%} of the {experiment.positive!r} rows. To find more, tune its "
        'threshold, for example with threshold = "f1" in [select].'
    )
    return [pointer, *_racing_advice(experiment, choice)]


def _racing_advice(experiment: Experiment, choice: Choice) -> list[str]:
    seconds = sum(outcome.seconds for result in choice.results for outcome in result.outcomes)
    could_race = experiment.strategy.method in ("grid", "random") and not (
        experiment.strategy.race or experiment.metrics.pooled
    )
    all_ran = not any(outcome.status == "skipped" for result in choice.results for outcome in result.outcomes)
    if (
        could_race
        and all_ran
        and seconds > LONG_RUN_SECONDS
        and len(choice.results) >= 10
        and len(experiment.folds) >= 4
    ):
        return ["Racing (race = true) or fast = true would skip the later folds of candidates that are behind."]
    return []


def _round_limit(choice: Choice) -> list[str]:
    if (rounds := choice.winner.rounds) is None:
        return []
    name, limit = most_rounds(innermost(choice.winner.candidate.preview())[0])
    return (
        [f"Early stopping was still improving at {name} = {limit}. Raise that limit."] if rounds >= 0.95 * limit else []
    )


def _against_last_value(summary: dict[str, Any]) -> list[str]:
    metric = summary["metric"]
    baseline, test = summary["baseline"]["last_value"].get(metric, math.nan), summary["test"].get(metric)
    if (test["score"] if test else summary["best"]["mean"]) <= baseline:
        return [
            "The chosen model does not beat repeating the last known value, which has "
            f"{spoken_name(metric)} {spoken_value(metric, baseline):.4g}."
        ]
    return []


def _against_baseline(summary: dict[str, Any]) -> list[str]:
    metric = summary["metric"]
    baseline, test = summary["baseline"]["scores"].get(metric, math.nan), summary["test"].get(metric)
    said = f"the baseline's {spoken_name(metric)} of {spoken_value(metric, baseline):.4g}"
    if (test["score"] if test else summary["best"]["mean"]) <= baseline:
        return [f"The chosen model does not beat {said}, which ignores the features."]
    if test and test["low"] <= baseline:
        return [f"The chosen model does not clearly beat {said}: that lies within its interval."]
    return []
