"""Search methods: generators that ask for a round of pairs, are sent the outcomes, and at last return a result.

They know nothing of clusters or journals, so they compose. Nested CV is several of them run together.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from cvdist.errors import InputError
from cvdist.pairs import OUT_OF_TIME, Candidate, Fold, Outcome, Pair, Want

type SearchMethod[T] = Generator[list[Pair], list[Outcome], T]
ScoreTable = list[list[Outcome]]  # a row for each candidate, a column for each fold

MAX_PAIRS = 2_000_000
RESERVE = 0.4  # of the time left in a budget, for the rounds that follow


@dataclass(frozen=True)
class Judge:
    """How a method learns how good a candidate is, and how much more it can afford."""

    scores: Callable[[list[Outcome], list[Fold]], np.ndarray]  # of one candidate, on those folds
    slot_seconds_left: Callable[[], float]
    want: Want = "scores"


@dataclass(frozen=True)
class Round:
    """One comparison of the candidates that are left. Pairs from earlier rounds are not fitted again."""

    folds: list[Fold]
    survivors: Callable[[np.ndarray], np.ndarray] | None = None  # a mask, from the (candidate, fold) scores
    reason: str = ""  # why the others were dropped
    cheaper: Callable[[list[Candidate]], list[Candidate]] = list  # what is fitted in their place
    effort: float = 1.0  # the cost of such a fit, as a share of the real one's
    family_of: Callable[[Candidate], Any] | None = None  # the best of each family survives too
    when_alone: Round | None = None  # takes the last round's place, if only one candidate is left for it


def check_size(candidates: int, folds: int) -> None:
    if candidates * folds > MAX_PAIRS:
        raise InputError(
            f"{candidates:,} candidates on {folds:,} folds are {candidates * folds:,} pairs; the limit is "
            f"{MAX_PAIRS:,}. Use a smaller grid, fewer folds, or random search."
        )


def every_pair(candidates: list[Candidate], folds: list[Fold], want: Want = "scores") -> SearchMethod[ScoreTable]:
    outcomes = yield [Pair(candidate, fold, want, optional=True) for candidate in candidates for fold in folds]
    return [outcomes[start : start + len(folds)] for start in range(0, len(outcomes), len(folds))]


def in_rounds(candidates: list[Candidate], rounds: list[Round], judge: Judge) -> SearchMethod[ScoreTable]:
    """Drop candidates round by round. The table is the last round's, with `skipped` where a pair was not reached."""
    pairs, running, dropped = _PairsSoFar(judge.want), list(candidates), dict[Candidate, str]()
    for now, following in pairwise(rounds):
        if len(running) < 2:
            break
        table = yield from pairs.table_for(running, now)
        share_of_time = 1 if following is rounds[-1] else 1 - RESERVE
        costs = [pairs.seconds_needed(each, row, now, following) for each, row in zip(running, table)]
        dropped |= _losers(running, table, now, judge, np.array(costs), judge.slot_seconds_left() * share_of_time)
        running = [each for each in running if each not in dropped]
    last = (len(running) == 1 and rounds[-1].when_alone) or rounds[-1]
    finished = dict(zip(running, (yield from pairs.table_for(running, last))))
    return [finished.get(each) or pairs.partial_row(each, last.folds, dropped[each]) for each in candidates]


class _PairsSoFar:
    """Owns the outcomes of earlier rounds, so that no pair is asked for twice."""

    def __init__(self, want: Want) -> None:
        self._want = want
        self._done: dict[tuple[Candidate, Fold, float | None], Outcome] = {}  # None: the candidate itself was fitted
        self._shown: dict[tuple[Candidate, Fold], Outcome] = {}

    def table_for(self, running: list[Candidate], now: Round) -> SearchMethod[ScoreTable]:
        fitted = dict(zip(running, now.cheaper(running)))
        effort = {each: None if fitted[each] is each else now.effort for each in running}
        keys = [(each, fold, effort[each]) for each in running for fold in now.folds]
        if wanted := [key for key in dict.fromkeys(keys) if key not in self._done]:
            outcomes = yield [Pair(fitted[each], fold, self._want, optional=not self._done) for each, fold, _ in wanted]
            for (each, fold, spent), outcome in zip(wanted, outcomes):
                outcome.approximation = fitted[each].approximation
                self._done[each, fold, spent] = outcome
                if spent is None or outcome.approximation:  # a cheaper score that cannot say so is not shown
                    self._shown[each, fold] = outcome
        return [[self._done[each, fold, effort[each]] for fold in now.folds] for each in running]

    def partial_row(self, candidate: Candidate, folds: list[Fold], reason: str) -> list[Outcome]:
        """Rough scores always lack a fold, so that their mean cannot outrank a finished candidate's."""
        row = [self._shown.get((candidate, fold)) or Outcome("skipped", error=reason) for fold in folds]
        return [*row[:-1], Outcome("skipped", error=reason)] if row[-1].approximation else row

    def seconds_needed(self, candidate: Candidate, row: list[Outcome], now: Round, following: Round) -> float:
        """What the following round should cost a candidate, given its outcomes in this one."""
        efforts = None, following.effort
        missing = sum(all((candidate, fold, each) not in self._done for each in efforts) for fold in following.folds)
        is_itself = (candidate, following.folds[0], None) in self._done
        growth = 1 if is_itself else following.effort / now.effort
        return float(np.mean([each.seconds for each in row])) * missing * growth


def _losers(
    running: list[Candidate], table: ScoreTable, now: Round, judge: Judge, costs: np.ndarray, slot_seconds: float
) -> dict[Candidate, str]:
    """The candidates that do not go on to the following round, and why."""
    assert now.survivors
    scores = np.array([judge.scores(row, now.folds) for row in table])
    means, stays = scores.mean(axis=1), now.survivors(scores)
    if now.family_of:
        stays |= _best_of_each(list(map(now.family_of, running)), means)
    stays &= [all(each.status in ("ok", "error") for each in row) for row in table]
    affordable = _affordable(means, stays, costs, slot_seconds)
    return {
        candidate: OUT_OF_TIME if is_good or row[0].status == "skipped" else now.reason
        for candidate, row, is_good, is_kept in zip(running, table, stays, affordable)
        if not is_kept
    }


def _best_of_each(families: list[Any], means: np.ndarray) -> np.ndarray:
    best: dict[Any, int] = {}
    for at in np.argsort(-means, kind="stable"):
        if np.isfinite(means[at]):
            best.setdefault(families[at], at)
    return np.isin(np.arange(len(means)), list(best.values()))


def _affordable(means: np.ndarray, stays: np.ndarray, costs: np.ndarray, seconds: float) -> np.ndarray:
    """The best of those that stay, as far as the time goes, and always at least one."""
    order = [at for at in np.argsort(-means, kind="stable") if stays[at]]
    count = max(1, int(np.searchsorted(np.cumsum(costs[order]), seconds)))
    return np.isin(np.arange(len(means)), order[:count])


def best_share(scores: np.ndarray, share: float, least: int) -> np.ndarray:
    """A mask of the candidates with the best means."""
    count = max(least, math.ceil(len(scores) * share - 1e-9))
    return np.isin(np.arange(len(scores)), np.argsort(-scores.mean(axis=1), kind="stable")[:count])


def together(methods: list[SearchMethod[Any]]) -> SearchMethod[list[Any]]:
    """Run methods side by side, so that each round holds the pairs of them all."""
    results: list[Any] = [None] * len(methods)
    answers: dict[int, Any] = dict.fromkeys(range(len(methods)))
    while True:
        requests = {}
        for number, answer in answers.items():
            try:
                requests[number] = methods[number].send(answer)
            except StopIteration as end:
                results[number] = end.value
        if not requests:
            return results
        outcomes = iter((yield [pair for pairs in requests.values() for pair in pairs]))
        answers = {number: [next(outcomes) for _ in pairs] for number, pairs in requests.items()}


def run_method[T](method: SearchMethod[T], evaluate: Callable[[list[Pair]], list[Outcome]]) -> T:
    try:
        pairs = next(method)
        while True:
            pairs = method.send(evaluate(pairs))
    except StopIteration as end:
        return end.value


def note_on(row: list[Outcome]) -> str:
    """Which of a candidate's scores are missing or approximate, and why."""
    skipped = [each.error for each in row if each.status == "skipped"]
    notes = [f"{skipped[0]}, so {len(skipped)} of {len(row)} folds have no score"] if skipped else []
    if ways := dict.fromkeys(each.approximation for each in row if each.approximation and each.status == "ok"):
        notes.append(f"its scores are approximate ({'; '.join(ways)})")
    return "; ".join(notes)
