"""Reasons to doubt a result, and advice for the next run."""

import math
from numbers import Real
from typing import Any

from cvdist.errors import listing
from cvdist.pairs import OUT_OF_TIME
from cvdist.workflow.running.experiment import Experiment
from cvdist.workflow.running.selection import Choice
from cvdist.workflow.scoring.scorers import spoken_name, spoken_value

LONG_RUN_SECONDS = 120
_NATURAL_FLOORS = {"min_samples_leaf": 1, "min_samples_split": 2, "n_neighbors": 1, "max_depth": 1, "degree": 1}


def caveats_for(experiment: Experiment, choice: Choice, summary: dict[str, Any]) -> list[str]:
    found = [*_edges(choice), *_against_baseline(summary)]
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


def advice_for(experiment: Experiment, choice: Choice) -> list[str]:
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


def _edges(choice: Choice) -> list[str]:
    winner, found = choice.winner, []
    peers = [result for result in choice.results if result.space is winner.space]
    for name, value in winner.params.items():
        tried = [result.params.get(name) for result in peers]
        numbers = {each for each in tried if isinstance(each, Real) and not isinstance(each, bool)}
        if len(numbers) < 3 or not isinstance(value, Real) or isinstance(value, bool):
            continue
        short_name = name.split("__")[-1]
        can_go_lower = value not in (0, _NATURAL_FLOORS.get(short_name))
        can_go_higher = None not in tried and not (
            value == 1 and short_name in ("l1_ratio", "subsample", "max_features")
        )
        for side, end, open_ended in (("lower", min(numbers), can_go_lower), ("upper", max(numbers), can_go_higher)):
            if value == end and open_ended:
                found.append(f"{name} = {value:g} is on the {side} edge of its grid; a better value may lie beyond.")
    return found


def _against_baseline(summary: dict[str, Any]) -> list[str]:
    metric = summary["metric"]
    baseline, test = summary["baseline"]["scores"].get(metric, math.nan), summary["test"].get(metric)
    said = f"the baseline's {spoken_name(metric)} of {spoken_value(metric, baseline):.4g}"
    if (test["score"] if test else summary["best"]["mean"]) <= baseline:
        return [f"The chosen model does not beat {said}, which ignores the features."]
    if test and test["low"] <= baseline:
        return [f"The chosen model does not clearly beat {said}: that lies within its interval."]
    return []
