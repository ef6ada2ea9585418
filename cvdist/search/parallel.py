"""What scikit-learn's code gets when it asks for joblib's `Parallel`."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from cvdist import settings
from cvdist.bridge import fitting
from cvdist.bridge.seam import Round, read_calls
from cvdist.cluster.choice import for_python
from cvdist.engine.session import Session
from cvdist.pairs import Outcome, Pair, describe
from cvdist.search.checkpoint import open_journal
from cvdist.search.racing import race
from cvdist.search.rounds import carry_out


class EngineParallel:
    def __init__(self, n_jobs: int | None = None, **_: Any) -> None:
        self._n_jobs, self._options = n_jobs, settings.current.get()
        self._session: Session | None = None
        self._stack: ExitStack | None = None

    def __enter__(self) -> "EngineParallel":
        self._stack = ExitStack()
        return self

    def __exit__(self, *_: object) -> None:
        assert self._stack
        self._stack.close()
        self._stack = self._session = None

    def __call__(self, calls: Iterable[Any]) -> list[Any]:
        if self._stack is None:
            with self:
                return self(calls)
        if (asked := read_calls(calls)) is None:
            return []
        if self._session is None:
            find_cluster = self._stack.enter_context(for_python(self._n_jobs, self._options))
            self._session = self._stack.enter_context(Session(asked.study, self._options, find_cluster, open_journal()))
            self._stack.callback(self._session.warnings.emit)
        outcomes = self._evaluate(self._session, asked)
        like = next((each.value for each in outcomes if each.status == "ok"), None)
        return [
            fitting.result_without_scores(asked.study, pair.fold, each, like) if each.value is None else each.value
            for pair, each in zip(asked.pairs, outcomes)
        ]

    def _evaluate(self, session: Session, asked: Round) -> list[Outcome]:
        folds = list(dict.fromkeys(pair.fold for pair in asked.pairs))
        refit = getattr(asked.search, "refit", None)
        session.progress.metric = metric = refit if isinstance(refit, str) else None
        if asked.verbose > 1:
            session.on_finish = partial(_print_pair, asked.verbose, folds)
        if asked.search is not None:
            asked.search._test_to_train_ratio = float(np.mean([fold.test_to_train_ratio for fold in folds]))
        prunable = getattr(asked.search, "_may_skip_candidates", False)
        random_state = np.random.get_state() if session.journal else None
        if self._options.race and prunable and not asked.pairs[0].candidate.callback_keywords:
            candidates = [pair.candidate for pair in asked.pairs[:: len(folds)]]
            table = carry_out(
                race(candidates, [pair.fold for pair in asked.pairs[: len(folds)]], metric), session.evaluate
            )
            outcomes = [outcome for row in table for outcome in row]
        else:
            outcomes = session.evaluate(asked.pairs, within_budget=prunable)
        if random_state is not None:  # the next round's draws must not depend on how many fits were resumed
            np.random.set_state(random_state)
        return outcomes


def _print_pair(verbose: int, folds: list[Any], pair: Pair, outcome: Outcome) -> None:
    """scikit-learn's line for a finished fit, printed here because a worker's output may be far away."""
    words, position = describe(pair.candidate.params or {}), ""
    if verbose > 2:
        position = f" {folds.index(pair.fold) + 1}/{len(folds)}"
        words += "; " + (fitting.say_scores(outcome.value) if outcome.status == "ok" else outcome.status)
    print(f"[CV{position}] END {words} total time={outcome.seconds:6.1f}s", flush=True)
