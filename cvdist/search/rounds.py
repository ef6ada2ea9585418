"""Procedures: generators that ask for a round of pairs, are sent the outcomes, and at last return a result.

They know nothing of clusters or journals, so they compose. Nested CV is several of them run together.
"""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

from cvdist.errors import InputError
from cvdist.pairs import Candidate, Fold, Outcome, Pair, Want

T = TypeVar("T")
Procedure = Generator[list[Pair], list[Outcome], T]
Table = list[list[Outcome]]  # a row for each candidate, a column for each fold

MAX_PAIRS = 2_000_000


def check_size(candidates: int, folds: int) -> None:
    if candidates * folds > MAX_PAIRS:
        raise InputError(
            f"{candidates:,} candidates on {folds:,} folds are {candidates * folds:,} pairs; the limit is "
            f"{MAX_PAIRS:,}. Use a smaller grid, fewer folds, or random search."
        )


def every_pair(candidates: list[Candidate], folds: list[Fold], want: Want = "scores") -> Procedure[Table]:
    outcomes = yield [Pair(candidate, fold, want) for candidate in candidates for fold in folds]
    return [outcomes[start : start + len(folds)] for start in range(0, len(outcomes), len(folds))]


def together(procedures: list[Procedure[Any]]) -> Procedure[list[Any]]:
    """Run procedures side by side, so that each round holds the pairs of them all."""
    results: list[Any] = [None] * len(procedures)
    answers: dict[int, Any] = dict.fromkeys(range(len(procedures)))
    while True:
        requests = {}
        for number, answer in answers.items():
            try:
                requests[number] = procedures[number].send(answer)
            except StopIteration as end:
                results[number] = end.value
        if not requests:
            return results
        outcomes = iter((yield [pair for pairs in requests.values() for pair in pairs]))
        answers = {number: [next(outcomes) for _ in pairs] for number, pairs in requests.items()}


def carry_out(procedure: Procedure[T], evaluate: Callable[[list[Pair]], list[Outcome]]) -> T:
    try:
        pairs = next(procedure)
        while True:
            pairs = procedure.send(evaluate(pairs))
    except StopIteration as end:
        return end.value
