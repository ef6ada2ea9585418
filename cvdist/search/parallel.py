"""What scikit-learn's code gets when it asks for joblib's `Parallel`."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np

from cvdist import settings
from cvdist.cluster.choice import for_python
from cvdist.compat import fitting
from cvdist.compat.patch_parallel import Request, read_calls
from cvdist.engine.evaluator import Evaluator
from cvdist.pairs import Outcome
from cvdist.search.checkpoint import open_journal
from cvdist.search.fast import fast_search
from cvdist.search.racing import racing_rounds
from cvdist.search.rounds import RESERVE, Judge, in_rounds, note_on, run_method
from cvdist.search.verbose import VerboseLines


class EngineParallel:
    """Owns the `Evaluator` of one drop-in call. It turns scikit-learn's calls into pairs, and outcomes into answers."""

    def __init__(self, n_jobs: int | None = None, **_: Any) -> None:
        self._n_jobs, self._options = n_jobs, settings.current.get()
        self._evaluator: Evaluator | None = None
        self._stack: ExitStack | None = None

    def __enter__(self) -> EngineParallel:
        self._stack = ExitStack()
        return self

    def __exit__(self, *_: object) -> None:
        assert self._stack
        self._stack.close()
        self._stack = self._evaluator = None

    def __call__(self, calls: Iterable[Any]) -> list[Any]:
        if self._stack is None:
            with self:
                return self(calls)
        if (request := read_calls(calls)) is None:
            return []
        if self._evaluator is None:
            find_cluster = self._stack.enter_context(for_python(self._n_jobs, self._options))
            evaluator = Evaluator(request.data, self._options, find_cluster, open_journal())
            self._evaluator = self._stack.enter_context(evaluator)
            self._stack.callback(evaluator.warnings.emit)
        # The next round's draws must not depend on how many fits were resumed.
        random_state = np.random.get_state() if self._evaluator.saved else None
        outcomes = self._evaluate(self._evaluator, request)
        if random_state is not None:
            np.random.set_state(random_state)
        return fitting.results_of_calls(request.data, [pair.fold for pair in request.pairs], outcomes)

    def _evaluate(self, evaluator: Evaluator, request: Request) -> list[Outcome]:
        pairs, search = request.pairs, request.search
        refit = getattr(search, "refit", None)
        evaluator.progress.metric = metric = refit if isinstance(refit, str) else None
        if request.verbose > 1:
            lines = VerboseLines(request)
            evaluator.on_start, evaluator.on_finish = lines.start, lines.end
        if search is None:
            return evaluator.evaluate(pairs)
        folds = [pair.fold for pair in pairs[: search.n_splits_]]
        evaluator.progress.folds = len(folds)
        search._test_to_train_ratio = float(np.mean([fold.test_to_train_ratio for fold in folds]))
        may_skip = getattr(search, "_may_skip_candidates", False)
        if not (may_skip and (self._options.race or self._options.fast)) or pairs[0].candidate.callback_keywords:
            return evaluator.evaluate([pair._replace(optional=may_skip) for pair in pairs])
        evaluator.reserve = RESERVE
        judge = Judge(lambda row, _: np.array([each.score(metric) for each in row]), evaluator.slot_seconds_left)
        candidates = [pair.candidate for pair in pairs[:: len(folds)]]
        if self._options.fast:
            table = run_method(fast_search(candidates, folds, judge, exact_winner=False), evaluator.evaluate)
            search._notes = list(map(note_on, table))
        else:
            table = run_method(in_rounds(candidates, racing_rounds(folds), judge), evaluator.evaluate)
        return [outcome for row in table for outcome in row]
