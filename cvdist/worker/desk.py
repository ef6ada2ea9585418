"""One search as a worker holds it, and running a batch of its pairs."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from cvdist import settings
from cvdist.bridge import fitting
from cvdist.pairs import Batch, Candidate, Fold, Item, Outcome, Route, Study
from cvdist.worker import guard, notices
from cvdist.worker.walk import Trail, Walk

TIME_BOX = 1.0  # seconds after which a batch starts no more pairs, so that finished ones get saved


@dataclass(frozen=True)
class Supplies:
    """What one round adds to the things that workers have, by number."""

    candidates: dict[int, Candidate]
    folds: dict[int, Fold]
    routes: dict[int, Route]


@dataclass
class Desk:
    study: Study
    config: dict[str, Any] = field(default_factory=dict)
    filters: notices.PackedFilters = field(default_factory=list)
    supplies: Supplies = field(default_factory=lambda: Supplies({}, {}, {}))
    trails: dict[int, Trail] = field(default_factory=dict)
    threaded: bool = False

    def stock(self, more: Supplies) -> None:
        self.supplies.candidates.update(more.candidates)
        self.supplies.folds.update(more.folds)
        self.supplies.routes.update(more.routes)

    def work(self, batch: Batch, shared_work_done: Callable[[], None] = lambda: None) -> Iterator[Outcome]:
        trail = self.trails.setdefault(batch.slot, Trail())
        deadline = time.monotonic() + TIME_BOX
        for item in batch.items:
            candidate = self.supplies.candidates[item.candidate]
            route = () if batch.alone or item.want == "model" else self.supplies.routes[item.candidate]
            with guard.turn_for(candidate) if self.threaded else nullcontext():
                started, began = time.time(), time.perf_counter()
                outcome = self._share(item, route, trail, shared_work_done) if route else None
                if outcome is None:
                    if not route:
                        trail.levels.clear()
                    shared_work_done()
                    outcome = self._run_alone(item)
            outcome.started, outcome.seconds = started, time.perf_counter() - began
            yield outcome
            if time.monotonic() > deadline:
                return

    def _share(self, item: Item, route: Route, trail: Trail, done: Callable[[], None]) -> Outcome | None:
        scorer = self._scorer(item)
        with suppress(BaseException if settings.on_worker.get() else Exception), notices.collecting() as caught:
            walk = Walk(self.study, self.supplies.folds[item.fold], trail, scorer, caught)
            outcome = walk.run(self.supplies.candidates[item.candidate], route, done)
            return self._complete(outcome, scorer, caught)
        return None

    def _run_alone(self, item: Item) -> Outcome:
        candidate, fold = self.supplies.candidates[item.candidate], self.supplies.folds[item.fold]
        scorer = self._scorer(item)
        with notices.collecting() as caught:
            try:
                if item.want == "model":
                    outcome = self._fit_model(candidate, fold)
                else:
                    outcome = fitting.run_alone(self.study, candidate, fold, scorer)
            except SystemExit as request:
                if not settings.on_worker.get():
                    raise
                outcome = Outcome("crashed", error=f"the fit called sys.exit({request.code!r})")
        return self._complete(outcome, scorer, caught)

    def _fit_model(self, candidate: Candidate, fold: Fold) -> Outcome:
        model, rows = candidate.build(), fold.train
        try:
            X, y = fitting.split_rows(model, self.study.X, self.study.y, rows)
            fitting.fit(model, X, y, fitting.fit_params_for(self.study, model, rows))
        except Exception:
            return Outcome("error", error=traceback.format_exc())
        return Outcome("ok", model)

    def _scorer(self, item: Item) -> Any:
        """A scorer with a `recording` method gives a copy that keeps the predictions and errors it meets."""
        scorer = fitting.scorer_of(self.study)
        keep = item.want == "responses" or self.study.volunteer_responses
        return scorer.recording(keep) if hasattr(type(scorer), "recording") else scorer

    def _complete(self, outcome: Outcome, scorer: Any, caught: dict[Any, Any]) -> Outcome:
        outcome.notices = tuple(caught.values())
        if outcome.status == "ok" and scorer is not fitting.scorer_of(self.study):
            if scorer.error:
                return Outcome("error", outcome.value, scorer.error)
            outcome.responses = scorer.responses
        return outcome
