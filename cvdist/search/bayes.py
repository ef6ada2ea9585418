"""Bayesian search through Optuna's ask and tell.

The batch size is fixed rather than taken from the cluster, so that the seed alone decides the candidates.
A resumed run asks the same questions again, and the journal answers them.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

from cvdist.errors import InputError, import_extra
from cvdist.pairs import Candidate, Outcome
from cvdist.search.rounds import ScoreTable, SearchMethod
from cvdist.search.space import ModelSpace, Range

RANDOM_START = 10


def check(space: ModelSpace) -> None:
    import_extra("optuna", "bayes")
    if len(space.grids) != 1:
        raise InputError('method="bayes" takes one grid for each model, not a list of grids.')


def optimise(
    space: ModelSpace,
    count: int,
    batch: int,
    evaluate: Callable[[list[Candidate]], SearchMethod[ScoreTable]],
    merit: Callable[[list[Outcome]], float],
) -> SearchMethod[dict[Candidate, list[Outcome]]]:
    optuna = import_extra("optuna", "bayes")
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        sampler = optuna.samplers.TPESampler(
            seed=space.seed, n_startup_trials=RANDOM_START, multivariate=True, constant_liar=True
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    seen: dict[Candidate, list[Outcome]] = {}
    asked = 0
    while asked < count:
        trials = [study.ask() for _ in range(min(count - asked, batch if asked else max(batch, RANDOM_START)))]
        asked += len(trials)
        proposals = [space.candidate({n: _suggest(trial, n, v) for n, v in space.grids[0].items()}) for trial in trials]
        if new := [each for each in dict.fromkeys(proposals) if each not in seen]:
            seen.update(zip(new, (yield from evaluate(new))))
            if all(outcome.status == "skipped" for each in new for outcome in seen[each]):
                break  # out of time
        for trial, candidate in zip(trials, proposals):
            value = merit(seen[candidate])
            study.tell(trial, value if math.isfinite(value) else -math.inf)  # steers away from failures
    return seen


def _suggest(trial: Any, name: str, values: Any) -> Any:
    if isinstance(values, Range) or hasattr(values, "ppf"):
        value = values.ppf(trial.suggest_float(name, 1e-9, 1 - 1e-9))
        return int(value) if hasattr(values, "pmf") else value
    if all(isinstance(value, int | float) for value in values):  # numbers have neighbours
        return sorted(values)[trial.suggest_int(name, 0, len(values) - 1)]
    return values[trial.suggest_categorical(name, range(len(values)))]
