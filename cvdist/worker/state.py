"""One search as a worker holds it, and running a batch of its pairs."""

import copy
import math
import os
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import cloudpickle
from tblib import Traceback

from cvdist import settings, usercode
from cvdist.compat import fitting
from cvdist.errors import Decline, InputError
from cvdist.fingerprint import Fingerprinter
from cvdist.launcher import ONE_THREAD
from cvdist.pairs import Batch, Outcome, PairRef, Reply, RoundInputs, Rows, SearchData
from cvdist.signals import raise_if_asked_to_stop
from cvdist.worker import captured_warnings, fit_context, opened_files, payload
from cvdist.worker.held_code import user_code_in
from cvdist.worker.plain_fit import run_alone
from cvdist.worker.prefix_cache import PrefixCache
from cvdist.worker.step_store import StepExchange, StepStore

TIME_BOX = 1.0  # seconds after which a batch starts no more pairs, so that finished ones get saved


@dataclass(frozen=True)
class Context:
    """The driver's settings, which a process needs before it can unpack the user's objects."""

    config: dict[str, Any] = field(default_factory=dict)  # scikit-learn's
    filters: captured_warnings.PackedFilters = field(default_factory=list)
    sources: usercode.Sources = field(default_factory=dict)
    path: list[str] = field(default_factory=list)  # these three only for cvdist's own workers on the driver's machine
    directory: str | None = None
    environment: dict[str, str] = field(default_factory=dict)

    def enter(self) -> usercode.SourceImporter | None:
        """Returns the importer of the user's modules, for the caller to release."""
        if self.directory:
            sys.path[:] = self.path
            for name in os.environ.keys() - self.environment.keys() - ONE_THREAD.keys():
                del os.environ[name]
            os.environ.update(self.environment | ONE_THREAD)
            usercode.forget_edited_modules()
            with suppress(OSError):  # it has been removed
                os.chdir(self.directory)
        return usercode.SourceImporter(self.sources).install(displace=False) if self.sources else None


class WorkerState:
    """Owns all that one search keeps on a worker: its data, candidates and folds, and each slot's `PrefixCache`.

    When Dask drops it, nothing of the search remains. Payloads stay packed until a fit needs them here, so isolated
    fits never run the user's code in the worker.
    """

    data: SearchData

    def __init__(self, context: Context) -> None:
        self.context, self.payloads = context, list[payload.Payload]()
        self.inputs = RoundInputs()
        self.held: list[payload.SharedFrames] = []  # their files last as long as they do
        self.threaded = False  # other fits run in this process at the same time
        self.children: dict[int, Any] = {}
        self.caches: dict[int, PrefixCache] = {}
        self.step_store: StepStore | None = None  # where other workers can be reached
        self._unpacked = 0
        self._user_code: list[Any] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask spills a state when memory is short, and the files of the original go with it.
        frames = [list(map(bytearray, payload.frames_of(each))) for each in self.payloads]
        held = {"data": self.data, "inputs": self.inputs} if hasattr(self, "data") and not frames else {}
        return type(self), (self.context,), held | {"payloads": frames}

    def portable_payloads(self, start: int = 0) -> list[payload.Payload]:
        return [each if isinstance(each, tuple) else list(map(bytearray, each)) for each in self.payloads[start:]]

    def add(self, more: SearchData | RoundInputs | Rows) -> None:
        if isinstance(more, SearchData):
            self.data = more
        elif isinstance(more, Rows):  # a table that never was on the driver
            self.data = replace(self.data, X=more.X)
        else:
            for name, numbered in vars(more).items():
                getattr(self.inputs, name).update(numbered)
            self._user_code = None
            if self.payloads:
                fit_context.keep_to_one_thread(more.candidates.values())

    def unpack(self) -> None:
        with self._lock:
            if not self._unpacked and (importer := self.context.enter()):
                weakref.finalize(self, importer.release)
            try:
                for each in self.payloads[self._unpacked :]:
                    self.add(payload.unpack(each))
                    self._unpacked += 1
                    self._filters = captured_warnings.unpack_filters(self.context.filters)
            except ImportError as error:
                raise InputError(
                    f"A worker cannot load the estimator, scorer or data: {error}. Install that module on the "
                    "workers, or send it with client.upload_file."
                ) from error

    def run_on_worker(
        self, batch: Batch, finished: Callable[[Outcome], None], shared_work_done: Callable[[], None] = lambda: None
    ) -> Reply:
        """Run a batch on one core. The reply holds the exception that ended it, if one did."""
        try:
            self.unpack()
            with fit_context.on_worker(self.context.config, self._filters):
                self.run(batch, finished, shared_work_done)
        except Exception as error:
            return Reply(raised=_portable(error), traceback=Traceback(error.__traceback__).to_dict())
        return Reply()

    def run(
        self, batch: Batch, finished: Callable[[Outcome], None], shared_work_done: Callable[[], None] = lambda: None
    ) -> None:
        """Run the first pairs of a batch, for as long as the time box allows."""
        # A batch that starts on another thread before its slot's last has ended must do without that one's cache.
        cache = self.caches.pop(batch.slot, None) or PrefixCache(self.data)
        deadline = time.monotonic() + TIME_BOX
        for item in batch.items:
            with (
                fit_context.turn_for(self.inputs.candidates[item.candidate]) if self.threaded else nullcontext(),
                opened_files.noting() if batch.notes_files else nullcontext() as opened,
            ):
                started, began = time.time(), time.perf_counter()
                outcome = self._run_pair(item, batch, cache, shared_work_done)
            outcome.started, outcome.seconds, outcome.opened_files = started, time.perf_counter() - began, opened
            raise_if_asked_to_stop()  # some estimators catch Ctrl-C and return a half-trained model
            finished(outcome)
            if time.monotonic() > deadline:
                break
        self.caches[batch.slot] = cache

    def _run_pair(self, item: PairRef, batch: Batch, cache: PrefixCache, done: Callable[[], None]) -> Outcome:
        """Shared work handles only success. On any refusal or error, the pair is fitted the plain way."""
        candidate, fold = self.inputs.candidates[item.candidate], self.inputs.folds[item.fold]
        shares = not batch.alone and item.want in ("scores", "responses")
        step_keys = self.inputs.step_keys[item.candidate] if shares else ()
        declined = failure = ""
        work = (item.fold, item.want, step_keys[-1].key) if step_keys and step_keys[-1].key else None
        if cache.latest and cache.latest[0] == work:
            return _for_an_equivalent(cache.latest[1])
        if step_keys:
            store = self.step_store
            exchange = StepExchange(store, item.fold, step_keys, batch.holders, self._code_now) if store else None
            try:
                outcome = self._scored(
                    item, lambda scorer: cache.fit_and_score(candidate, fold, step_keys, scorer, done, exchange)
                )
                if outcome.status == "ok":
                    cache.latest = work and (work, outcome)
                    return outcome
                failure = outcome.error
            except Decline as refusal:
                declined = str(refusal)
            except Exception, SystemExit:
                raise_if_asked_to_stop()
                failure = traceback.format_exc()
        else:
            cache.clear()
        done()
        try:
            outcome = self._scored(item, lambda scorer: run_alone(self.data, candidate, fold, scorer, item.want))
        except SystemExit as request:
            if not settings.on_worker.get():
                raise
            outcome = Outcome("crashed", error=f"the fit called sys.exit({request.code!r})")
        outcome.declined = declined
        if failure and self._is_sound(outcome):  # otherwise the error was the candidate's own
            outcome.sharing_error = failure
        return outcome

    def _code_now(self) -> str:
        """The fingerprint of all the user's code in this search, with the values that it reads."""
        if self._user_code is None:
            self._user_code = user_code_in((self.data.scorer, list(self.inputs.candidates.values())))
        return Fingerprinter()(self._user_code)

    def _scored(self, item: PairRef, run: Callable[[Any], Outcome]) -> Outcome:
        """A scorer with a `recording` method gives a copy that keeps the predictions and errors that it meets."""
        scorer = self.data.scorer
        if is_recording := hasattr(type(scorer), "recording"):
            scorer = scorer.recording(item.want == "responses" or self.data.keep_responses)
        with captured_warnings.collecting() as caught:
            outcome = run(scorer)
        outcome.warnings = tuple(caught.values())
        if is_recording and outcome.status == "ok":
            outcome.status, outcome.error = "error" if scorer.error else "ok", scorer.error
            outcome.responses = scorer.responses
        return outcome

    def _is_sound(self, outcome: Outcome) -> bool:
        """Whether the fit and every score worked. scikit-learn gives a score that fails its `error_score`."""
        sides = [side for side in (outcome.scores, outcome.train_scores) if side is not None]
        scores = [score for side in sides for score in (side.values() if isinstance(side, dict) else [side])]
        return (
            outcome.status == "ok" and all(map(math.isfinite, scores)) and fitting.error_score(self.data) not in scores
        )


def _for_an_equivalent(outcome: Outcome) -> Outcome:
    scores = copy.copy(outcome.scores), copy.copy(outcome.train_scores)
    twin = Outcome("ok", *scores, rounds=outcome.rounds, responses=outcome.responses, warnings=outcome.warnings)
    twin.reused, twin.reused_seconds = ("equivalent candidate",), outcome.seconds + outcome.reused_seconds
    twin.stored_seconds = outcome.stored_seconds
    return twin


def _portable(error: Exception) -> BaseException:
    try:
        return cloudpickle.loads(cloudpickle.dumps(error))
    except Exception:
        return RuntimeError("".join(traceback.format_exception_only(error)))
