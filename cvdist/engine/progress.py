"""How far a search has got, and showing that on a terminal, in a notebook or in a log."""

import math
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from cvdist.pairs import UNSCORED, Candidate, Fold, Outcome, Pair

QUIET_SECONDS = 0.5  # a search that ends sooner shows nothing unless asked to
REDRAW_SECONDS = 0.25
LOG_SECONDS = (3, 30)  # until the first line, and between lines


class Progress:
    """Owns the counts of pairs and the candidates' scores so far, and the view that shows them."""

    def __init__(self, show: bool | None, metric: str | None = None) -> None:
        self.metric = metric
        self.say_score: Callable[[float], str] = lambda score: f"{score:.4g}"
        self.listeners: list[Callable[[Progress], None]] = []
        self.total = self.done = self.failed = self.resumed = self.workers = 0
        self._expected: Counter[Candidate] = Counter()
        self.folds = 0  # that a finished candidate has, where rounds ask for them a few at a time
        self._scores: dict[Candidate, dict[Fold, float]] = defaultdict(dict)
        self._began = time.monotonic()
        self._next_draw = self._began + (0 if show else QUIET_SECONDS)
        self._show, self._view = show, None

    def expect(self, pairs: list[Pair]) -> None:
        scored = [pair.candidate for pair in pairs if pair.want not in UNSCORED]
        self.total += len(scored)
        self._expected.update(scored)

    def count(self, pair: Pair, outcome: Outcome) -> None:
        if pair.want not in UNSCORED:
            self.done += 1
            self.resumed += outcome.resumed
            self.failed += outcome.status not in ("ok", "skipped")
            if outcome.status != "skipped":
                self._scores[pair.candidate][pair.fold] = outcome.score(self.metric)

    def _folds_of(self, candidate: Candidate) -> int:
        return max(self.folds, self._expected[candidate])

    def _ranked(self, scores: dict[Candidate, dict[Fold, float]]) -> list[tuple[float, int, Candidate]]:
        means = ((sum(found.values()) / len(found), len(found), each) for each, found in scores.items() if found)
        return sorted((entry for entry in means if not math.isnan(entry[0])), key=lambda entry: -entry[0])

    def leaders(self, most: int) -> list[tuple[float, int, Candidate]]:
        """(mean, folds, candidate), all on the same folds. Each model family's best is among them, as room allows."""
        counts = Counter(fold for found in self._scores.values() for fold in found)
        common = [fold for fold, count in counts.items() if count == len(self._scores)] or [
            fold for fold, _ in counts.most_common(1)
        ]
        ranked = self._ranked(
            {each: {fold: found[fold] for fold in common} for each, found in self._scores.items() if common[0] in found}
        )
        firsts = {id(entry[2].estimator): at for at, entry in reversed(list(enumerate(ranked)))}
        places = list(dict.fromkeys([*sorted(firsts.values()), *range(min(most, len(ranked)))]))[:most]
        return [ranked[at] for at in sorted(places)]

    def line(self) -> str:
        parts = [f"{self.done:,}/{self.total:,} done", f"{self.failed:,} failed", f"{self.workers} workers"]
        if self.resumed < self.done < self.total:
            left = (time.monotonic() - self._began) * (self.total - self.done) / (self.done - self.resumed)
            parts.append(f"about {say_seconds(left)} left")
        if finished := self._ranked({each: s for each, s in self._scores.items() if len(s) >= self._folds_of(each)}):
            parts.append(f"best so far {self.say_score(finished[0][0])} ({finished[0][2]})")
        else:
            parts += [
                f"ahead after {folds} of {self._folds_of(each)} folds: {each}" for _, folds, each in self.leaders(1)
            ]
        return ", ".join(parts)

    def tick(self) -> None:
        if (now := time.monotonic()) < self._next_draw:
            return
        for listener in self.listeners:
            listener(self)
        if self._view is None and self._show is not False:
            self._view = _choose_view(self._show)
        if self._view is not None:
            self._view.draw(self)
        self._next_draw = now + REDRAW_SECONDS + 50 * (time.monotonic() - now)

    def close(self) -> None:
        if self._view is not None:
            self._view.close(self)
            self._view = None
        self._show = False


def say_seconds(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _choose_view(show: bool | None) -> Any:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _NotebookView()
    if sys.stderr is not None and sys.stderr.isatty():
        return _TerminalView()
    return _LogView() if show else None


class _TerminalView:
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        text = progress.TextColumn("{task.description}", markup=False, table_column=Column(ratio=1))
        self._bar = progress.Progress(
            progress.BarColumn(16),
            text,
            console=Console(stderr=True),
            transient=True,
            expand=True,
            auto_refresh=False,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("")
        self._bar.start()

    def draw(self, progress: Progress) -> None:
        self._bar.update(
            self._task, description=progress.line(), total=progress.total, completed=progress.done, refresh=True
        )

    def close(self, progress: Progress) -> None:
        self._bar.stop()


class _NotebookView:
    def __init__(self) -> None:
        from IPython.display import display

        self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def draw(self, progress: Progress) -> None:
        self._handle.update({"text/plain": progress.line()}, raw=True)

    close = draw


class _LogView:
    def __init__(self) -> None:
        self._next = time.monotonic() + LOG_SECONDS[0]
        self._interval = LOG_SECONDS[0]

    def draw(self, progress: Progress) -> None:
        if time.monotonic() >= self._next:
            self.close(progress)
            self._interval = min(2 * self._interval, LOG_SECONDS[1])
            self._next = time.monotonic() + self._interval

    def close(self, progress: Progress) -> None:
        print(progress.line(), file=sys.stderr, flush=True)
