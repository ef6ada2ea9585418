"""Searching and choosing on one set of folds. Nested CV runs this same procedure inside each outer fold."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cvdist.engine.session import Session
from cvdist.errors import RunError
from cvdist.pairs import Candidate, Fold, Outcome, Pair
from cvdist.search import bayes, hyperband
from cvdist.search.halving import halve
from cvdist.search.racing import race
from cvdist.search.rounds import Procedure, Table, every_pair, together
from cvdist.search.space import Family
from cvdist.workflow import replay, splits
from cvdist.workflow.experiment import Experiment
from cvdist.workflow.replay import Replay, Responses
from cvdist.workflow.simplicity import directions, simplest
from cvdist.workflow.threshold import Threshold, tune_threshold
from cvdist.workflow.trials import Trial, ranked


@dataclass
class Choice:
    trials: list[Trial]  # in the order proposed
    ranking: list[Trial]
    winner: Trial
    responses: Responses | None = None  # the winner's, fold after fold
    threshold: Threshold | None = None


class Selection:
    def __init__(self, experiment: Experiment, session: Session, folds: list[Fold]) -> None:
        self.experiment, self.session, self.folds = experiment, session, folds
        self.metrics, self.strategy = experiment.metrics, experiment.strategy
        self.scored = experiment.training[np.concatenate([fold.test for fold in folds])]

    def choose(self, needs_predictions: bool) -> Procedure[Choice]:
        found = yield from self._search()
        trials = [self._trial(family, candidate, row) for family, candidate, row in found]
        ranking = ranked(trials)
        if not ranking[0].is_complete:
            raise RunError(_no_winner(trials))
        choice = Choice(trials, ranking, self._apply_rule(ranking))
        if needs_predictions or self.experiment.threshold_scorer:
            choice.responses = yield from self._predictions_of(choice.winner)
        if scorer := self.experiment.threshold_scorer:
            assert choice.responses and self.scored.y is not None
            choice.threshold = tune_threshold(
                choice.responses, self.scored.y, self.scored.weights, self.experiment.positive, scorer
            )
        for outcome in (outcome for trial in trials for outcome in trial.outcomes):
            outcome.responses = None
        return choice

    def estimate(self, outer: Fold) -> Procedure[tuple[Trial, float]]:
        """Choose on these folds, then score that choice on an outer fold which played no part in it."""
        choice = yield from self.choose(needs_predictions=False)
        [outcome] = yield [Pair(choice.winner.candidate, outer, "responses")]
        score = outcome.score(self.metrics.first)
        replayable = self.metrics.sees_only_responses
        if outcome.status == "ok" and outcome.responses and replayable and (choice.threshold or self.metrics.pooled):
            responses = (
                choice.threshold.applied_to_responses(outcome.responses) if choice.threshold else outcome.responses
            )
            rows = self.experiment.training[outer.test]
            score = self.metrics.score_one(self.metrics.first, Replay(responses), rows.y, rows.weights)
        return choice.winner, score

    def _search(self) -> Procedure[list[tuple[Family, Candidate, list[Outcome]]]]:
        experiment, strategy = self.experiment, self.strategy
        if strategy.method == "bayes":
            search = partial(
                bayes.optimise,
                count=strategy.candidates,
                batch=strategy.batch,
                evaluate=self._exhaustive,
                merit=lambda row: self._means(row)[self.metrics.first],
            )
            tables = yield from together(list(map(search, experiment.families)))
            by_family = zip(experiment.families, tables)
            return [(family, candidate, row) for family, table in by_family for candidate, row in table.items()]
        entrants = [(family, candidate) for family in experiment.families for candidate in self._proposals(family)]
        candidates = [candidate for _, candidate in entrants]
        if strategy.method == "halving":
            subsample = partial(splits.subsample, experiment.training, experiment.split)
            table = yield from halve(candidates, self.folds, subsample, self.metrics.first)
        elif strategy.race:
            table = yield from race(candidates, self.folds, self.metrics.first)
        else:
            table = yield from self._exhaustive(candidates)
        return [(*entrant, row) for entrant, row in zip(entrants, table)]

    def _proposals(self, family: Family) -> list[Candidate]:
        if self.strategy.method == "hyperband":
            return hyperband.finalists(
                family, self.session, self.folds[-1], self.metrics.first, self.strategy.candidates
            )
        return self.experiment.proposals(family)

    def _exhaustive(self, candidates: list[Candidate]) -> Procedure[Table]:
        return every_pair(candidates, self.folds, "responses" if self.metrics.pooled else "scores")

    def _means(self, row: list[Outcome]) -> dict[str, float]:
        if any(outcome.status != "ok" for outcome in row):
            return dict.fromkeys(self.metrics.scorers, math.nan)
        if not self.metrics.pooled:
            return {name: float(np.mean([outcome.score(name) for outcome in row])) for name in self.metrics.scorers}
        pooled = Replay(replay.pool([outcome.responses or {} for outcome in row]))
        try:
            return self.metrics.score_all(pooled, self.scored.y, self.scored.weights)
        except Exception as error:
            row[0].status, row[0].error = "error", f"The pooled predictions could not be scored: {error}"
            return self._means(row)

    def _trial(self, family: Family, candidate: Candidate, row: list[Outcome]) -> Trial:
        scores = np.array([outcome.score(self.metrics.first) for outcome in row])
        return Trial(family, candidate, row, scores, self._means(row))

    def _apply_rule(self, ranking: list[Trial]) -> Trial:
        if self.strategy.rule == "best":
            return ranking[0]
        family = ranking[0].family  # "simpler" has no meaning between families
        peers = [trial for trial in ranking if trial.family is family and trial.is_complete]
        order = directions(family.simpler, family.names, family.name)
        return peers[simplest(np.array([each.scores for each in peers]), [each.params for each in peers], order)]

    def _predictions_of(self, winner: Trial) -> Procedure[Responses | None]:
        pairs = [Pair(winner.candidate, fold, "responses") for fold in self.folds]
        at_hand = {pair: outcome for pair, outcome in zip(pairs, winner.outcomes) if outcome.responses is not None}
        if not self.metrics.pooled:
            fresh = [(pair, outcome) for pair, outcome in at_hand.items() if not outcome.resumed]
            self.session.save(fresh)  # so that no later run fits them again for this
        if missing := [pair for pair in pairs if pair not in at_hand]:
            at_hand.update(zip(missing, (yield missing)))
        for outcome in (each for each in at_hand.values() if each.status != "ok"):
            raise RunError(f"{winner.candidate} won, but then failed to predict ({outcome.status}):\n{outcome.error}")
        parts: list[Any] = [at_hand[pair].responses for pair in pairs]
        return replay.pool(parts) if "predict" in parts[0] else None


def _no_winner(trials: list[Trial]) -> str:
    failures = [(trial, each) for trial in trials for each in trial.outcomes if each.status not in ("ok", "skipped")]
    if not failures:
        return "No candidate has a score on every fold, so there is no winner."
    trial, outcome = failures[0]
    return (
        f"Every candidate failed on at least one fold, so there is no winner. The first failure, of {trial.candidate} "
        f"({outcome.status}), was:\n{cause_of(outcome.error, most_lines=12)}"
    )


def cause_of(error: str, most_lines: int = 1) -> str:
    """The message at the end of a traceback."""
    lines = error.strip().splitlines()
    frames = [number for number, line in enumerate(lines) if line.startswith("  ")]
    start = next((number + 1 for number in reversed(frames) if _is_frame(lines, number)), 0)
    return "\n".join(lines[start:][:most_lines])


def _is_frame(lines: list[str], number: int) -> bool:
    while number and lines[number].startswith("    "):
        number -= 1
    return lines[number].startswith('  File "')
