"""The refit and the one look at the test rows."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvdist.engine.session import Session
from cvdist.errors import RunError
from cvdist.pairs import Pair
from cvdist.workflow.experiment import Experiment
from cvdist.workflow.interval import Bootstrap
from cvdist.workflow.replay import Replay, Responses
from cvdist.workflow.selection import Choice, cause_of


@dataclass
class Final:
    key: str  # what was fitted, on which rows
    model: Any
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    responses: Responses | None = None
    resampled: str = ""
    looks: int = 0


def refit_and_test(
    experiment: Experiment, session: Session, choice: Choice, saved_model: Callable[[str], Any]
) -> Final:
    fingerprint, journal = session.fingerprint, session.journal
    key = ""
    if journal:
        threshold = choice.threshold and (choice.threshold.value, choice.threshold.positive)
        key = fingerprint(session.data_key, session.key_of(choice.winner.candidate), threshold)
    model = saved_model(key)
    final = Final(key, _refit(experiment, session, choice) if model is None else model)
    if not len(experiment.test):
        return final
    rows = experiment.rows[experiment.test]
    if journal is None:
        final.scores, final.responses, final.resampled = _test(experiment, final.model)
        final.looks = 1
        return final
    test_set = "look:" + fingerprint(experiment.test, rows.y)
    if journal.note(test_set + key) is None:
        journal.add_note(test_set + key, True)  # counted before it happens, so that a kill cannot hide it
    look = "test:" + fingerprint(key, experiment.X_test, vars(rows), experiment.metrics, experiment.split.seed)
    if journal.note(look) is None:
        journal.add_note(look, _test(experiment, final.model))
    final.scores, final.responses, final.resampled = journal.note(look)
    final.looks = len(journal.notes(test_set))
    return final


def _refit(experiment: Experiment, session: Session, choice: Choice) -> Any:
    [outcome] = session.evaluate([Pair(choice.winner.candidate, experiment.all_training_rows, "model")], False)
    if outcome.status != "ok":
        safe = " The fold scores are saved, so the same command tries only the refit again." * bool(session.journal)
        raise RunError(
            f"The refit of {choice.winner.candidate} on all training rows failed ({outcome.status}): "
            f"{cause_of(outcome.error, most_lines=12)}\n{safe.strip()}"
        )
    return choice.threshold.applied_to_model(outcome.value) if choice.threshold else outcome.value


def _test(experiment: Experiment, model: Any) -> tuple[dict[str, dict[str, float]], Responses, str]:
    metrics, rows, X = experiment.metrics, experiment.rows[experiment.test], experiment.X_test
    try:
        answers = metrics.replay_of(model, X, complete=True)
        scores = metrics.score_all(answers, rows.y, rows.weights, model, X)
    except Exception as error:
        raise RunError(f"The chosen model could not be scored on the test rows: {error}") from error
    responses = answers.arrays()
    bootstrap = Bootstrap(metrics, rows, responses, experiment.positive, experiment.split.seed)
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
                scores[name] = float(np.mean([metrics.score_one(name, Replay(r), on.y, on.weights) for r, on in parts]))
        except Exception:  # a scorer that looks inside the model
            scores[name] = math.nan
    return scores
