"""Carrying an experiment out, from the first fold to the record of it."""

import time
from collections.abc import Callable
from typing import Any

from cvdist.engine.session import Session
from cvdist.search.rounds import carry_out, together
from cvdist.workflow import scorers
from cvdist.workflow.budget import carrying_over
from cvdist.workflow.experiment import Experiment
from cvdist.workflow.final import refit_and_test
from cvdist.workflow.record import Record, make_record
from cvdist.workflow.selection import Selection


def conduct(experiment: Experiment, session: Session, saved_model: Callable[[str], Any] = lambda key: None) -> Record:
    began, metric = time.perf_counter(), experiment.metrics.first
    session.progress.metric = metric
    session.progress.say_score = lambda score: (
        f"{scorers.spoken_name(metric)} {scorers.spoken_value(metric, score):.4g}"
    )
    procedures: list[Any] = [Selection(experiment, session, experiment.folds).choose(needs_predictions=True)]
    for outer, inner in zip(experiment.outer_folds, experiment.inner_folds):
        procedures.append(Selection(experiment, session, inner).estimate(outer))
    with carrying_over(experiment, session):
        choice, *nested = carry_out(together(procedures), session.evaluate)
    searched = time.perf_counter()
    final = refit_and_test(experiment, session, choice, saved_model)
    timings = {"search": searched - began, "refit_and_test": time.perf_counter() - searched}
    return make_record(experiment, session, choice, nested, final, timings)
