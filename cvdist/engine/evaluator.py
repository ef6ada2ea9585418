"""One search's use of the engine: any number of rounds of pairs over the same data."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cvdist.cluster.base import Finder
from cvdist.compat import fitting
from cvdist.engine.costs import Costs
from cvdist.engine.dispatch import Dispatcher, Finished
from cvdist.engine.pending import PendingPairs
from cvdist.engine.plan import Plan
from cvdist.engine.pool import Pool, open_pool
from cvdist.engine.progress import Progress
from cvdist.engine.warning_digest import WarningDigest
from cvdist.errors import RunError
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import OUT_OF_TIME, Candidate, Fold, Outcome, Pair, PairRef, RoundInputs, SearchData
from cvdist.settings import Options
from cvdist.usercode import Sources

if TYPE_CHECKING:
    from cvdist.engine.journal import Journal
    from cvdist.engine.saved_pairs import SavedPairs

logger = logging.getLogger(__name__)


class Evaluator:
    """Owns what lasts from round to round: the pool of workers, the journal's keys, the progress and the deadline."""

    def __init__(
        self,
        data: SearchData,
        options: Options,
        find_cluster: Finder,  # called once there is something to compute
        journal: Journal | None = None,
        sources: Sources | None = None,
    ) -> None:
        self.data, self.options, self._find_cluster, self._sources = data, options, find_cluster, sources or {}
        self.progress = Progress(options.progress)
        self.warnings = WarningDigest()
        self.fingerprint = Fingerprinter()
        self.deadline = time.monotonic() + options.time_budget if options.time_budget else None
        self.reserve = 0.0  # the share of the time left that new candidates must leave for later rounds
        self.ran_out_of_time = False
        self.sharing_errors: Counter[str] = Counter()
        self.on_start: Callable[[Pair], None] | None = None
        self.on_finish: Callable[[Pair, Outcome], None] | None = None
        self.saved: SavedPairs | None = None
        if journal:
            from cvdist.engine import saved_pairs

            self.saved = saved_pairs.SavedPairs(journal, data, self.data_key, options)
        self._pool: Pool | None = None
        self._costs = Costs()
        self._numbers: dict[Candidate | Fold, int] = {}
        self._sent: set[int] = set()
        self._begun: set[int] = set()
        self._refusals: set[str] = set()

    @cached_property
    def data_key(self) -> str:
        return key_of_data(self.data)

    def evaluate(self, pairs: list[Pair]) -> list[Outcome]:
        """One outcome for each pair, from the journal or from a fit."""
        outcomes: list[Any] = [None] * len(pairs)
        items = [PairRef(at, self._number(p.candidate), self._number(p.fold), p.want) for at, p in enumerate(pairs)]
        self.progress.expect(pairs)

        def accept(finished: Finished, workers: int = 0) -> None:
            if self.saved:
                self.saved.save([(pairs[item.position], each) for item, each in finished if not each.resumed])
            for item, outcome in finished:
                outcomes[item.position] = outcome
                if outcome.status != "skipped":
                    self._begun.add(item.candidate)
                self._announce(pairs[item.position], outcome)
            self.progress.workers = workers
            self.progress.tick()

        if self.saved:
            accept([(item, outcome) for item in items if (outcome := self.saved.find(pairs[item.position]))])
        missing = [item for item in items if outcomes[item.position] is None]
        deadline = self.deadline
        if deadline is not None:
            deadline -= self.reserve * max(0.0, deadline - time.monotonic())
            # A failure that is tried again is no new candidate.
            self._begun |= {
                item.candidate
                for item in missing
                if not pairs[item.position].optional or (self.saved and pairs[item.position] in self.saved)
            }
        # The first pass is cautious, since most folds are unmeasured. Later ones use the time that it leaves.
        while missing and self._has_time_for(missing, deadline):
            missing = self._compute(pairs, missing, deadline, accept, outcomes)
        self.ran_out_of_time |= bool(missing)
        accept([(item, Outcome("skipped", error=OUT_OF_TIME)) for item in missing], self.progress.workers)
        return outcomes

    def on_other_data(self, data: SearchData) -> Evaluator:
        """An evaluator with the same workers, which saves nothing and has no time budget."""
        self._leave_workers()  # so that they do not hold both tables
        return Evaluator(
            data, replace(self.options, time_budget=None, progress=False), self._find_cluster, None, self._sources
        )

    def slot_seconds_left(self) -> float:
        """The work that the time budget still has room for."""
        if self.deadline is None:
            return float("inf")
        return (self.deadline - time.monotonic()) * max(1, len(self._pool.slots()) if self._pool else 1)

    def _has_time_for(self, items: list[PairRef], deadline: float | None) -> bool:
        if deadline is None or not self._begun or any(item.candidate in self._begun for item in items):
            return True
        costs = [self._costs.of(item) for item in items if item.candidate == items[0].candidate]
        slots = max(1, len(self._pool.slots()) if self._pool else 1)
        return time.monotonic() + max(*costs, sum(costs) / slots) < deadline

    def _compute(
        self,
        pairs: list[Pair],
        items: list[PairRef],
        deadline: float | None,
        accept: Callable[[Finished, int], None],
        outcomes: list[Any],
    ) -> list[PairRef]:
        """Returns the pairs that there was no time for."""
        candidates = {item.candidate: pairs[item.position].candidate for item in items}
        folds = {item.fold: pairs[item.position].fold for item in items}
        if self._pool is None:
            self._pool = open_pool(self._find_cluster(), self.data, self._sources, self.options.worker_timeout)
        share = self.options.share and fitting.gives_only_scores(self.data)
        # A pair that passes the time limit in a shared fit is tried again alone, which a small saving is not worth.
        eager = self.options.fit_timeout is None or self.data.is_large
        plan = Plan(candidates if share else {}, self.fingerprint, self.data.scorer, eager)
        step_keys = dict.fromkeys(candidates, ()) | plan.step_keys
        self._costs.holders.step_keys |= step_keys
        self._pool.add(RoundInputs(self._unsent(candidates), self._unsent(folds), step_keys))
        groups, loose = plan.arrange(items, folds)
        pending = PendingPairs(groups, loose, self._costs, batching=self.options.share)
        pending.begun |= self._begun & candidates.keys()
        notes_files = bool(self.saved and self.saved.has_user_code)
        dispatcher = Dispatcher(
            self._pool, pending, self._costs.holders, self.options.fit_timeout, deadline, notes_files
        )
        if on_start := self.on_start:
            dispatcher.on_start = lambda started: list(map(on_start, (pairs[item.position] for item in started)))
        late = dispatcher.run(accept)
        for group in groups:
            _apportion_shared_time([outcomes[item.position] for item in group])
        return sorted(late)

    def _announce(self, pair: Pair, outcome: Outcome) -> None:
        self.progress.count(pair, outcome)
        self.warnings.add(pair.candidate, outcome)
        if outcome.declined and outcome.declined not in self._refusals:
            self._refusals.add(outcome.declined)
            logger.info("Not shared, first for %s: %s.", pair.candidate, outcome.declined)
        if outcome.sharing_error:
            cause = outcome.sharing_error.strip().splitlines()[-1]
            if cause not in self.sharing_errors:
                logger.warning("Shared work failed for %s, which was fitted by itself: %s", pair.candidate, cause)
                logger.info("%s", outcome.sharing_error)
            self.sharing_errors[cause] += 1
        if outcome.status in ("crashed", "timeout") and fitting.error_score(self.data) == "raise":
            raise RunError(f"A fit of {pair.candidate} did not finish ({outcome.status}): {outcome.error}")
        if self.on_finish:
            self.on_finish(pair, outcome)

    def _number(self, thing: Candidate | Fold) -> int:
        return self._numbers.setdefault(thing, len(self._numbers))

    def _unsent[T](self, things: dict[int, T]) -> dict[int, T]:
        new = {number: thing for number, thing in things.items() if number not in self._sent}
        self._sent |= new.keys()
        return new

    def __enter__(self) -> Evaluator:
        return self

    def __exit__(self, *_: object) -> None:
        self.progress.close()
        self._leave_workers()

    def _leave_workers(self) -> None:
        if self._pool is not None:
            self._pool.close()
            self._pool, self._sent = None, set()


def key_of_data(data: SearchData) -> str:
    return Fingerprinter()(data.X, data.y, data.weights)


def _apportion_shared_time(outcomes: list[Outcome | None]) -> None:
    """Spread a group's shared work evenly over its pairs' fit times, so that they add up to the time spent."""
    finished = [outcome for outcome in outcomes if outcome and outcome.status == "ok"]
    shared = sum(outcome.shared_seconds for outcome in finished)
    for outcome in finished:
        outcome.fit_time += shared / len(finished)
