"""The refit and the one look at the test rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from cvdist.engine.dask_inputs import brought
from cvdist.engine.evaluator import Evaluator
from cvdist.engine.saved_pairs import SavedPairs, size_of
from cvdist.errors import RunError, cause_of
from cvdist.pairs import Fold, Outcome, Pair, SearchData
from cvdist.workflow.running.details import WinnerDetails
from cvdist.workflow.running.experiment import Experiment
from cvdist.workflow.running.selection import Choice
from cvdist.workflow.scoring.cached_predictor import Responses
from cvdist.workflow.scoring.interval import Bootstrap


class EarlierRun:
    """What a run folder already holds that is too large for the journal. This one holds nothing."""

    def model(self, keys: list[str]) -> Any:
        """The saved model, if one of these keys is its own."""

    def cv_predictions(self, key: str) -> Any:
        """The saved table, if this key is its own."""


@dataclass
class HoldoutResult:
    """The refitted winner, and how it did on the test rows."""

    key: str  # what was fitted, on which rows
    model: Any = None
    rows: int = 0  # that it was fitted on
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    responses: Responses | None = None
    resampled: str = ""
    looks: int = 0


def refit_and_test(
    experiment: Experiment, evaluator: Evaluator, choice: Choice, earlier: EarlierRun, details: WinnerDetails
) -> HoldoutResult:
    """The details that are missing are computed beside the refit, which would leave the other workers idle."""
    saved, keys, test_set = evaluator.saved, [""], ""
    if saved:
        threshold = choice.threshold and (choice.threshold.value, choice.threshold.positive)
        keys = [saved.fingerprint(evaluator.data_key, key, threshold) for key in saved.keys_of(choice.to_refit)]
        test_set = "look:" + saved.fingerprint(experiment.test, experiment.rows[experiment.test].y)
        keys.sort(key=lambda key: saved.journal.note(test_set + key) is None)  # the one under which it was tested

    def with_details(pairs: list[Pair]) -> list[Outcome]:
        inspections = details.missing()
        outcomes = evaluator.evaluate(pairs + inspections)
        for pair, outcome in zip(inspections, outcomes[len(pairs) :]):
            details.add(pair.fold, outcome)
        return outcomes[: len(pairs)]

    @cache
    def tested_model() -> Any:
        model = earlier.model(keys)
        return _refit(with_details, choice, experiment.all_training_rows, bool(saved)) if model is None else model

    holdout = HoldoutResult(keys[0])
    if len(experiment.test):
        _test_once(experiment, saved, test_set, holdout, tested_model)
    if experiment.outputs.refit == "all" and len(experiment.train) < experiment.rows.count:
        _refit_on_every_row(experiment, evaluator, choice, earlier, holdout)
    else:
        holdout.model, holdout.rows = tested_model(), len(experiment.train)
    if details.missing():
        with_details([])
    return holdout


def _test_once(
    experiment: Experiment, saved: SavedPairs | None, test_set: str, holdout: HoldoutResult, model: Callable[[], Any]
) -> None:
    if saved is None:
        (holdout.scores, holdout.responses, holdout.resampled), holdout.looks = _test(experiment, model()), 1
        return
    journal, rows = saved.journal, experiment.rows[experiment.test]
    look = "test:" + saved.fingerprint(
        holdout.key, experiment.X_test, vars(rows), experiment.metrics, experiment.split.seed
    )
    if (found := journal.note(look)) is None:
        model()
    if journal.note(test_set + holdout.key) is None:
        journal.add_note(test_set + holdout.key, True)  # counted before it happens, so that a kill cannot hide it
    if found is None:
        found = scores, responses, resampled = _test(experiment, model())
        journal.add_note(look, (scores, responses if size_of(responses) <= saved.allowance else None, resampled))
    holdout.scores, holdout.responses, holdout.resampled = found
    if holdout.responses is None:
        holdout.responses = experiment.metrics.responses_to_keep(
            experiment.metrics.predictor_of(model()), experiment.X_test
        )
    holdout.looks = len(journal.notes(test_set))


def _refit_on_every_row(
    experiment: Experiment, evaluator: Evaluator, choice: Choice, earlier: EarlierRun, holdout: HoldoutResult
) -> None:
    """Only now, after their score, do the test rows reach a worker."""
    rows = experiment.rows
    holdout.key, holdout.rows = evaluator.fingerprint(holdout.key, experiment.X, rows.y, rows.weights), rows.count
    if (model := earlier.model([holdout.key])) is None:
        order = np.arange(rows.count) if rows.times is None else np.argsort(rows.times, kind="stable")
        with evaluator.on_other_data(SearchData(experiment.X, rows.y, weights=rows.weights)) as other:
            model = _refit(other.evaluate, choice, Fold(order, order[:0]), bool(evaluator.saved))
    holdout.model = model


def _refit(evaluate: Callable[[list[Pair]], list[Outcome]], choice: Choice, rows: Fold, is_saved: bool) -> Any:
    [outcome] = evaluate([Pair(choice.to_refit, rows, "model")])
    if outcome.status != "ok":
        safe = "The fold scores are saved, so the same command tries only the refit again." if is_saved else ""
        raise RunError(
            f"The refit of {choice.winner.candidate} on all training rows failed ({outcome.status}): "
            f"{cause_of(outcome.error, most_lines=12)}\n{safe}"
        )
    return choice.threshold.applied_to_model(outcome.value) if choice.threshold else outcome.value


def _test(experiment: Experiment, model: Any) -> tuple[dict[str, dict[str, float]], Responses, str]:
    metrics, rows, X = experiment.metrics, experiment.rows[experiment.test], experiment.X_test
    X = X if metrics.sees_only_responses else brought(X)  # a scorer of the user's own may read the rows
    try:
        answers = metrics.predictor_of(model)
        scores = metrics.score_all(answers, rows.y, rows.weights, model, X)
        responses = metrics.responses_to_keep(answers, X)
    except Exception as error:
        raise RunError(f"The chosen model could not be scored on the test rows: {error}") from error
    bootstrap = Bootstrap(metrics, rows, answers.arrays(), experiment.positive, experiment.split.seed)
    intervals = {name: bootstrap.interval(name, score, model, X) for name, score in scores.items()}
    table = {name: {"score": scores[name], "low": low, "high": high} for name, (low, high) in intervals.items()}
    return table, responses, bootstrap.unit_name
