"""A time budget belongs to the job, not to one attempt at it: a resumed run has only what is left."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from cvdist.engine.session import Session
from cvdist.workflow.experiment import Experiment

SAVE_SECONDS = 2


@contextmanager
def carrying_over(experiment: Experiment, session: Session) -> Iterator[None]:
    journal, budget = session.journal, session.options.time_budget
    if journal is None or budget is None:
        yield
        return
    spaces = [(family.estimator, family.grids) for family in experiment.families]
    key = "spent:" + session.fingerprint(
        session.key_of(session.study), spaces, experiment.strategy, experiment.folds, budget
    )
    began = time.monotonic() - (journal.note(key) or 0)
    session.deadline = began + budget

    def save(_: object) -> None:
        if (spent := time.monotonic() - began) > (journal.note(key) or 0) + SAVE_SECONDS:
            journal.add_note(key, spent)

    session.progress.listeners.append(save)
    yield
    session.progress.listeners.remove(save)
    if session.ran_out_of_time:
        journal.add_note(key, budget)  # the search is over, so running it again starts nothing new
