"""Running an experiment, from the first fold to the test score."""

import time
from dataclasses import dataclass
from typing import Any

from cvdist.engine.evaluator import Evaluator
from cvdist.search.rounds import RESERVE, run_method, together
from cvdist.workflow.choosing.ranking import CandidateResult
from cvdist.workflow.running.budget import carrying_over
from cvdist.workflow.running.details import WinnerDetails
from cvdist.workflow.running.experiment import Experiment
from cvdist.workflow.running.holdout import EarlierRun, HoldoutResult, refit_and_test
from cvdist.workflow.running.selection import Choice, Selection
from cvdist.workflow.scoring import scorers


@dataclass
class FinishedRun:
    """All that an experiment found, before it is put into tables."""

    experiment: Experiment
    evaluator: Evaluator
    choice: Choice
    nested: list[tuple[CandidateResult, float]]
    holdout: HoldoutResult
    details: WinnerDetails
    predictions_key: str
    earlier_predictions: Any  # the folder's own table, where that is still right
    timings: dict[str, float]


def run_experiment(experiment: Experiment, evaluator: Evaluator, earlier: EarlierRun) -> FinishedRun:
    began, metric, strategy = time.perf_counter(), experiment.metrics.first, experiment.strategy
    evaluator.progress.metric, evaluator.progress.folds = metric, len(experiment.folds)
    evaluator.progress.say_score = lambda score: (
        f"{scorers.spoken_name(metric)} {scorers.spoken_value(metric, score):.4g}"
    )
    has_rounds = strategy.race or evaluator.options.fast or strategy.method in ("halving", "hyperband")
    evaluator.reserve = RESERVE if has_rounds else 0.0
    selection = Selection(experiment, evaluator, experiment.folds)
    methods: list[Any] = [selection.choose()]
    for outer, inner in zip(experiment.outer_folds, experiment.inner_folds):
        methods.append(Selection(experiment, evaluator, inner).estimate(outer))
    with carrying_over(experiment, evaluator):
        choice, *nested = run_method(together(methods), evaluator.evaluate)
    key, table = "", None
    if saved := evaluator.saved:
        winner = saved.keys_of(choice.winner.candidate)[0]
        key = saved.fingerprint(saved.search_key, winner, experiment.folds, experiment.positions[experiment.train])
        key += "" if experiment.outputs.kept is None else saved.fingerprint(experiment.outputs.kept)
    if choice.responses is None and (table := earlier.cv_predictions(key)) is None:
        choice.responses = run_method(selection.predictions_of(choice.winner), evaluator.evaluate)
    searched = time.perf_counter()
    details = WinnerDetails(experiment, evaluator, choice.winner)
    holdout = refit_and_test(experiment, evaluator, choice, earlier, details)
    timings = {"search": searched - began, "refit_and_test": time.perf_counter() - searched}
    return FinishedRun(
        experiment, evaluator, choice, nested, holdout, details, "" if choice.threshold else key, table, timings
    )
