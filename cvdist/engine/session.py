"""One search's use of the engine: any number of rounds over one study."""

import time
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from sklearn import get_config

from cvdist.bridge import fitting
from cvdist.cluster.base import Cluster
from cvdist.engine.backlog import Backlog
from cvdist.engine.costs import Costs
from cvdist.engine.dispatch import Dispatcher, Finished
from cvdist.engine.plan import Plan
from cvdist.engine.pool import InProcess, Pool
from cvdist.engine.progress import Progress
from cvdist.engine.warning_digest import WarningDigest
from cvdist.errors import RunError
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import OUT_OF_TIME, Candidate, Fold, Item, Outcome, Pair, Study
from cvdist.settings import Options
from cvdist.usercode import Sources
from cvdist.worker.desk import Supplies

if TYPE_CHECKING:
    from cvdist.engine.journal import Journal

T = TypeVar("T")
SMALL_RESPONSES_BYTES, BYTES_WORTH_A_SECOND = 4000, 1_000_000
LARGE_CELLS = 1_000_000

_CONFIG_THAT_CHANGES_SCORES = ("transform_output", "enable_metadata_routing", "assume_finite", "array_api_dispatch")


class Session:
    def __init__(
        self,
        study: Study,
        options: Options,
        find_cluster: Callable[[], Cluster | None],  # called once there is something to compute
        journal: "Journal | None" = None,
        sources: Sources | None = None,
    ) -> None:
        self.study, self.options, self.journal, self.find_cluster = study, options, journal, find_cluster
        self.progress = Progress(options.progress)
        self.warnings = WarningDigest()
        self.fingerprint = Fingerprinter()
        self.deadline = time.monotonic() + options.time_budget if options.time_budget else None
        self.ran_out_of_time = False
        self.on_finish: Callable[[Pair, Outcome], None] | None = None
        self.sources = sources or {}
        self._pool: Pool | None = None
        self._costs = Costs()
        self._numbers: dict[Candidate | Fold, int] = {}
        self._sent: set[int] = set()
        self._begun: set[int] = set()
        self._keys: dict[Any, str] = {}
        errors = [entry[1:3] for entry in warnings.filters if entry[0] == "error" and entry[3] is None]
        self._conditions = repr((options.fit_timeout, options.memory_limit, errors))

    def evaluate(self, pairs: list[Pair], within_budget: bool = True) -> list[Outcome]:
        """One outcome for each pair, from the journal or from a fit."""
        outcomes: list[Any] = [None] * len(pairs)
        items = [Item(at, self._number(each), self._number(fold), want) for at, (each, fold, want) in enumerate(pairs)]
        self.progress.expect(pairs)

        def accept(finished: Finished, workers: int = 0) -> None:
            self.save([(pairs[item.position], outcome) for item, outcome in finished if not outcome.resumed])
            for item, outcome in finished:
                pair, outcomes[item.position] = pairs[item.position], outcome
                if outcome.status == "skipped":
                    self.ran_out_of_time = True
                else:
                    self._begun.add(item.candidate)
                self._announce(pair, outcome)
            self.progress.workers = workers
            self.progress.tick()

        if self.journal:
            saved = ((item, self._saved(pairs[item.position])) for item in items)
            accept([(item, outcome) for item, outcome in saved if outcome])
        missing = [item for item in items if outcomes[item.position] is None]
        deadline = self.deadline if within_budget else None
        if deadline is not None and self.journal:  # a failure that is tried again is no new candidate
            self._begun |= {item.candidate for item in missing if self._pair_key(pairs[item.position]) in self.journal}
        if deadline is not None and self._begun and time.monotonic() > deadline:
            late = [item for item in missing if item.candidate not in self._begun]
            accept([(item, Outcome("skipped", error=OUT_OF_TIME)) for item in late])
            missing = [item for item in missing if item.candidate in self._begun]
        if missing:
            lanes, loose = self._send_supplies(pairs, missing)
            backlog = Backlog(lanes, loose, self._costs, batching=self.options.share)
            backlog.begun |= self._begun
            Dispatcher(self._open_pool(), backlog, self.options.fit_timeout, deadline).run(accept)
            for lane in lanes:
                _apportion_shared_time([outcomes[item.position] for item in lane])
        return outcomes

    def _announce(self, pair: Pair, outcome: Outcome) -> None:
        self.progress.count(pair, outcome)
        self.warnings.add(pair.candidate, outcome)
        if outcome.status in ("crashed", "timeout") and not fitting.tolerates_failure(self.study):
            raise RunError(f"A fit of {pair.candidate} did not finish ({outcome.status}): {outcome.error}")
        if self.on_finish:
            self.on_finish(pair, outcome)

    def _number(self, thing: Candidate | Fold) -> int:
        return self._numbers.setdefault(thing, len(self._numbers))

    def _send_supplies(self, pairs: list[Pair], items: list[Item]) -> tuple[list[list[Item]], list[Item]]:
        candidates = {item.candidate: pairs[item.position].candidate for item in items}
        folds = {item.fold: pairs[item.position].fold for item in items}
        pool = self._open_pool()
        share = self.options.share and fitting.can_share(self.study)
        plan = Plan(candidates, self.fingerprint, share, large=getattr(self.study.X, "size", 0) > LARGE_CELLS)
        pool.stock(Supplies(self._unsent(candidates), self._unsent(folds), plan.routes))
        return plan.arrange(items)

    def _unsent(self, things: dict[int, T]) -> dict[int, T]:
        new = {number: thing for number, thing in things.items() if number not in self._sent}
        self._sent |= new.keys()
        return new

    def _open_pool(self) -> Pool:
        if self._pool is None:
            if (cluster := self.find_cluster()) is None:
                self._pool = InProcess(self.study)
            else:
                from cvdist.engine.dask_pool import DaskPool  # a search in this process never imports Dask

                self._pool = DaskPool(cluster, self.study, self.sources, self.options.worker_timeout)
        return self._pool

    @cached_property
    def data_key(self) -> str:
        return self.fingerprint(self.study.X, self.study.y, self.study.weights)

    def key_of(self, thing: Study | Candidate | Fold) -> str:
        """What a thing is, wherever it stands in a grid and whichever process asks."""
        if thing not in self._keys:
            parts: Any = thing
            if isinstance(thing, Study):
                config = [get_config()[name] for name in _CONFIG_THAT_CHANGES_SCORES]
                parts = self.data_key, thing.function, sorted(thing.keywords.items()), config
            elif isinstance(thing, Candidate):
                try:
                    parts = thing.preview()
                except Exception:
                    parts = thing.estimator, thing.params
            self._keys[thing] = self.fingerprint(parts)[:20]
        return self._keys[thing]

    def _pair_key(self, pair: Pair) -> str:
        return self.key_of(self.study) + self.key_of(pair.candidate) + self.key_of(pair.fold)

    def _saved(self, pair: Pair) -> Outcome | None:
        if self.journal is None or pair.want == "model" or pair.candidate.callback_keywords:
            return None
        outcome = self.journal.outcome(self._pair_key(pair), None if self.options.retry_failed else self._conditions)
        if outcome and outcome.status == "ok" and pair.want == "responses" and outcome.responses is None:
            return None
        return outcome

    def save(self, finished: list[tuple[Pair, Outcome]]) -> None:
        if self.journal:
            entries = [
                (self._pair_key(pair), outcome, pair.want == "responses" or _cheaper_to_keep(outcome))
                for pair, outcome in finished
                if pair.want != "model" and outcome.status != "skipped" and not pair.candidate.callback_keywords
            ]
            self.journal.record(entries, self._conditions)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.progress.close()
        if self._pool is not None:
            self._pool.close()
            self._pool = None


def _cheaper_to_keep(outcome: Outcome) -> bool:
    """Whether to save predictions that nobody needs yet, so that a winner need not be fitted again after a resume."""
    size = sum(values.nbytes for values in (outcome.responses or {}).values())
    return 0 < size <= SMALL_RESPONSES_BYTES + BYTES_WORTH_A_SECOND * outcome.seconds


def _apportion_shared_time(outcomes: list[Outcome]) -> None:
    """Spread a lane's shared work evenly over its pairs' fit times, so that they add up to the time spent."""
    finished = [outcome for outcome in outcomes if outcome.status == "ok"]
    shared = sum(outcome.shared_seconds for outcome in finished)
    for outcome in finished:
        fitting.charge_fit_time(outcome, shared / len(finished))
