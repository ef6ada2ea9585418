"""The refit and the one look at the test rows."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvdist.engine.evaluator import Evaluator
from cvdist.engine.saved_pairs import size_of
from cvdist.errors import RunError
from cvdist.pairs import Pair
from cvdist.workflow.running.experiment import Experiment
from cvdist.workflow.running.selection import Choice, cause_of
from cvdist.workflow.scoring.cached_predictor import CachedPredictor, Responses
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
    model: Any
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    responses: Responses | None = None
    resampled: str = ""
    looks: int = 0


def refit_and_test(experiment: Experiment, evaluator: Evaluator, choice: Choice, earlier: EarlierRun) -> HoldoutResult:
    saved, keys = evaluator.saved, [""]
    rows = experiment.rows[experiment.test]
    if saved:
        threshold = choice.threshold and (choice.threshold.value, choice.threshold.positive)
        keys = [saved.fingerprint(evaluator.data_key, key, threshold) for key in saved.keys_of(choice.winner.candidate)]
        test_set = "look:" + saved.fingerprint(experiment.test, rows.y)
        keys.sort(key=lambda key: saved.journal.note(test_set + key) is None)  # the one under which it was tested
    model = earlier.model(keys)
    holdout = HoldoutResult(keys[0], _refit(experiment, evaluator, choice) if model is None else model)
    if not rows.count:
        return holdout
    if saved is None:
        holdout.scores, holdout.responses, holdout.resampled = _test(experiment, holdout.model)
        holdout.looks = 1
        return holdout
    journal, seed = saved.journal, experiment.split.seed
    if journal.note(test_set + holdout.key) is None:
        journal.add_note(test_set + holdout.key, True)  # counted before it happens, so that a kill cannot hide it
    look = "test:" + saved.fingerprint(holdout.key, experiment.X_test, vars(rows), experiment.metrics, seed)
    if (found := journal.note(look)) is None:
        found = scores, responses, resampled = _test(experiment, holdout.model)
        journal.add_note(look, (scores, responses if size_of(responses) <= saved.allowance else None, resampled))
    holdout.scores, holdout.responses, holdout.resampled = found
    if holdout.responses is None:
        predictor = experiment.metrics.predictor_of(holdout.model)
        holdout.responses = experiment.metrics.responses_to_keep(predictor, experiment.X_test)
    holdout.looks = len(journal.notes(test_set))
    return holdout


def _refit(experiment: Experiment, evaluator: Evaluator, choice: Choice) -> Any:
    [outcome] = evaluator.evaluate([Pair(choice.winner.candidate, experiment.all_training_rows, "model")])
    if outcome.status != "ok":
        safe = "The fold scores are saved, so the same command tries only the refit again." if evaluator.saved else ""
        raise RunError(
            f"The refit of {choice.winner.candidate} on all training rows failed ({outcome.status}): "
            f"{cause_of(outcome.error, most_lines=12)}\n{safe}"
        )
    return choice.threshold.applied_to_model(outcome.value) if choice.threshold else outcome.value


def _test(experiment: Experiment, model: Any) -> tuple[dict[str, dict[str, float]], Responses, str]:
    metrics, rows, X = experiment.metrics, experiment.rows[experiment.test], experiment.X_test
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


def baseline_scores(experiment: Experiment) -> dict[str, float]:
    """On the test rows or, where there are none, on the folds."""
    metrics, training = experiment.metrics, experiment.training
    if training.y is None:
        return {}
    if len(experiment.test):
        parts = [(experiment.baseline(training, len(experiment.test)), experiment.rows[experiment.test])]
    elif metrics.pooled:  # one constant: left-out rows would each pull it away from their own value
        parts = [(experiment.baseline(training, training.count), training)]
    else:
        parts = [(experiment.baseline(training[f.train], len(f.test)), training[f.test]) for f in experiment.folds]
    scores = {}
    for name in metrics.scorers:
        try:
            with warnings.catch_warnings(action="ignore"):
                scores[name] = float(
                    np.mean([metrics.score_one(name, CachedPredictor(r), on.y, on.weights) for r, on in parts])
                )
        except Exception:  # a scorer that looks inside the model
            scores[name] = math.nan
    return scores
