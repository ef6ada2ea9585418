"""Search methods: generators that ask for a round of pairs, are sent the outcomes, and at last return a result.

They know nothing of clusters or journals, so they compose. Nested CV is several of them run together.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from cvdist.errors import InputError
from cvdist.pairs import OUT_OF_TIME, Candidate, Fold, Outcome, Pair, Want

T = TypeVar("T")
SearchMethod = Generator[list[Pair], list[Outcome], T]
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
    done: dict[tuple[Candidate, Fold, float | None], Outcome] = {}  # by the effort, unless the candidate itself ran
    shown: dict[tuple[Candidate, Fold], Outcome] = {}
    running, dropped = list(candidates), dict[Candidate, str]()
    for now, following in zip(rounds, [*rounds[1:], None]):
        if following and len(running) < 2:
            continue
        entrants = dict(zip(running, now.cheaper(running)))
        keys = [
            [(each, fold, None if entrants[each] is each else now.effort) for fold in now.folds] for each in running
        ]
        wanted = [key for key in dict.fromkeys(key for row in keys for key in row) if key not in done]
        if pairs := [Pair(entrants[each], fold, judge.want, optional=not done) for each, fold, _ in wanted]:
            done.update(zip(wanted, (yield pairs)))
        for key in (key for row in keys for key in row):
            done[key].approximation = entrants[key[0]].approximation
            if following is None or key[2] is None or done[key].approximation:
                shown[key[:2]] = done[key]
        if following is None or now.survivors is None:
            break
        table = [[done[key] for key in row] for row in keys]
        scores = np.array([judge.scores(row, now.folds) for row in table])
        stays = now.survivors(scores)
        if now.family_of:
            stays |= _best_of_each(list(map(now.family_of, running)), scores.mean(axis=1))
        stays &= [all(each.status in ("ok", "error") for each in row) for row in table]
        new_folds = len(set(following.folds) - set(now.folds if following.effort == now.effort else ()))
        costs = np.array([np.mean([each.seconds for each in row]) for row in table]) * new_folds
        room = judge.slot_seconds_left() * (1 if following is rounds[-1] else 1 - RESERVE)
        affordable = _affordable(scores.mean(axis=1), stays, costs * following.effort / now.effort, room)
        for candidate, row, good, kept in zip(running, table, stays, affordable):
            if not kept:
                dropped[candidate] = OUT_OF_TIME if good or row[0].status == "skipped" else now.reason
        running = [each for each in running if each not in dropped]
    return [
        [shown.get((each, fold)) or Outcome("skipped", error=dropped[each]) for fold in rounds[-1].folds]
        for each in candidates
    ]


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


def run_method(method: SearchMethod[T], evaluate: Callable[[list[Pair]], list[Outcome]]) -> T:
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
