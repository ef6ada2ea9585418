"""A time budget belongs to the job, not to one attempt at it: a resumed run has only what is left."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from cvdist.engine.evaluator import Evaluator
from cvdist.workflow.running.experiment import Experiment

SAVE_SECONDS = 2


@contextmanager
def carrying_over(experiment: Experiment, evaluator: Evaluator) -> Iterator[None]:
    saved, budget = evaluator.saved, evaluator.options.time_budget
    if saved is None or budget is None:
        yield
        return
    spaces = [(space.estimator, space.grids) for space in experiment.spaces]
    journal = saved.journal
    key = "spent:" + saved.fingerprint(saved.search_key, spaces, experiment.strategy, experiment.folds, budget)
    key += ":fast" if evaluator.options.fast else ""
    began = time.monotonic() - (journal.note(key) or 0)
    evaluator.deadline = began + budget

    def save(_: object) -> None:
        if (spent := time.monotonic() - began) > (journal.note(key) or 0) + SAVE_SECONDS:
            journal.add_note(key, spent)

    evaluator.progress.listeners.append(save)
    yield
    evaluator.progress.listeners.remove(save)
    if evaluator.ran_out_of_time:
        journal.add_note(key, budget)  # the search is over, so running it again starts nothing new
