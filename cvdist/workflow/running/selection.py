"""Searching and choosing on one set of folds. Nested CV runs this same procedure inside each outer fold."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from cvdist.compat.fitting import take_rows
from cvdist.compat.scorers import may_score_labels, sees_only_responses
from cvdist.engine.dask_inputs import brought
from cvdist.engine.evaluator import Evaluator
from cvdist.errors import RunError, cause_of
from cvdist.pairs import Candidate, Fold, Outcome, Pair
from cvdist.search import bayes, hyperband
from cvdist.search.fast import fast_search
from cvdist.search.halving import halving_rounds
from cvdist.search.racing import racing_rounds
from cvdist.search.rounds import Judge, ScoreTable, SearchMethod, every_pair, in_rounds, together
from cvdist.search.space import ModelSpace
from cvdist.workflow.choosing.one_se import directions, simplest
from cvdist.workflow.choosing.ranking import CandidateResult, ranked
from cvdist.workflow.models.early_stopping import with_rounds
from cvdist.workflow.running.experiment import Experiment
from cvdist.workflow.scoring.cached_predictor import CachedPredictor, Responses, pool, select_rows
from cvdist.workflow.scoring.threshold import Threshold
from cvdist.workflow.splitting import splits

MAX_FINALISTS = 2


@dataclass
class Choice:
    """The candidates of one search, and the one that was chosen."""

    results: list[CandidateResult]  # in the order proposed
    ranking: list[CandidateResult]
    winner: CandidateResult
    responses: Responses | None = None  # the winner's, fold after fold
    threshold: Threshold | None = None

    @cached_property
    def to_refit(self) -> Candidate:
        return with_rounds(self.winner.candidate, self.winner.rounds)


class Selection:
    """Searches and chooses on one set of folds. Its methods that need fits are search methods."""

    def __init__(self, experiment: Experiment, evaluator: Evaluator, folds: list[Fold]) -> None:
        self.experiment, self.evaluator, self.folds = experiment, evaluator, folds
        self.metrics, self.strategy, self.tuner = experiment.metrics, experiment.strategy, experiment.threshold_tuner
        self.positions = np.concatenate([fold.test for fold in folds])
        # The metrics that a threshold can change.
        self.thresholded = [
            name for name, each in self.metrics.scorers.items() if self.tuner and may_score_labels(each)
        ]
        want: Any = "responses" if self.metrics.pooled or self.thresholded else "scores"
        self.judge = Judge(self._scores, evaluator.slot_seconds_left, want)

    def _with_details[T](self, method: SearchMethod[T]) -> SearchMethod[T]:
        """Where a round has so few candidates, one is about to win. Its details now save fitting it again."""
        may_ask = (
            self.folds is self.experiment.folds
            and self.judge.want == "scores"
            and not self.evaluator.options.fit_timeout
        )
        inspected, outcomes = set(self.experiment.inspected_folds if may_ask else ()), None
        try:
            while True:
                pairs = method.send(outcomes)  # type: ignore[arg-type]
                if _are_finalists({pair.candidate for pair in pairs}):
                    pairs = [pair._replace(want="details") if pair.fold in inspected else pair for pair in pairs]
                outcomes = yield pairs
        except StopIteration as end:
            return end.value

    def choose(self) -> SearchMethod[Choice]:
        found = yield from self._with_details(self._search())
        results = [self._result(space, candidate, row) for space, candidate, row in found]
        ranking = ranked(results)
        if not ranking[0].is_complete:
            raise RunError(_no_winner(results))
        choice = Choice(results, ranking, self._apply_rule(ranking))
        if self.tuner:
            choice.responses = yield from self.predictions_of(choice.winner)
            choice.threshold = self.tuner.tune(choice.responses or {}, self.positions)
        for outcome in (each for result in results if result is not choice.winner for each in result.outcomes):
            outcome.responses = None
        return choice

    def estimate(self, outer: Fold) -> SearchMethod[tuple[CandidateResult, float]]:
        """Choose on these folds, then score that choice on an outer fold which played no part in it."""
        choice = yield from self.choose()
        [outcome] = yield [Pair(choice.to_refit, outer, "responses")]
        if outcome.status == "ok" and outcome.responses and (choice.threshold or self.metrics.pooled):
            responses = outcome.responses
            responses = choice.threshold.applied_to_responses(responses) if choice.threshold else responses
            outcome.scores = outcome.scores | self._scored_again([self.metrics.first], responses, outer.test)
        return choice.winner, outcome.score(self.metrics.first)

    def _search(self) -> SearchMethod[list[tuple[ModelSpace, Candidate, list[Outcome]]]]:
        experiment, strategy = self.experiment, self.strategy
        if strategy.method == "bayes":
            search = partial(
                bayes.optimise,
                count=strategy.candidates,
                batch=strategy.batch,
                evaluate=self._exhaustive,
                merit=lambda row: self._means(row)[self.metrics.first],
            )
            tables = yield from together(list(map(search, experiment.spaces)))
            by_space = zip(experiment.spaces, tables)
            return [(space, candidate, row) for space, table in by_space for candidate, row in table.items()]
        proposals = list(map(experiment.proposals, experiment.spaces))
        if strategy.method == "hyperband":
            proposals = yield from together(list(map(self._hyperband_finalists, proposals)))
            self.evaluator.reserve = 0.0
        entrants = [(space, candidate) for space, some in zip(experiment.spaces, proposals) for candidate in some]
        candidates = [candidate for _, candidate in entrants]
        if strategy.method == "halving":
            subsample = partial(splits.subsample, experiment.training, experiment.split)
            table = yield from in_rounds(candidates, halving_rounds(len(candidates), self.folds, subsample), self.judge)
        elif self.evaluator.options.fast and not self.metrics.pooled:
            table = yield from fast_search(candidates, self.folds, self.judge, exact_winner=True)
        elif strategy.race:
            table = yield from in_rounds(candidates, racing_rounds(self.folds), self.judge)
        else:
            table = yield from self._exhaustive(candidates)
        return [(*entrant, row) for entrant, row in zip(entrants, table)]

    def _hyperband_finalists(self, candidates: list[Candidate]) -> SearchMethod[list[Candidate]]:
        fold, experiment = self.folds[-1], self.experiment
        if saved := self.evaluator.saved:  # format 1 began with a note of the finalists, and none of their passes
            key = saved.fingerprint(saved.search_key, fold, [saved.keys_of(each)[-1] for each in candidates])
            if chosen := saved.journal.note(f"hyperband:{key}"):
                return [candidates[number] for number in chosen]
        return (yield from hyperband.finalists(candidates, fold, experiment.classes, experiment.split.seed, self.judge))

    def _exhaustive(self, candidates: list[Candidate]) -> SearchMethod[ScoreTable]:
        return every_pair(candidates, self.folds, self.judge.want)

    def _scores(self, row: list[Outcome], folds: list[Fold]) -> np.ndarray:
        """A candidate is scored as it will be used: with a threshold, if there is to be one."""
        if self.thresholded and not self.metrics.pooled and all(each.status == "ok" for each in row):
            responses, end = self._pooled(row, folds), 0
            for outcome, fold in zip(row, folds):
                own = select_rows(responses, np.arange(end, end := end + len(fold.test)))
                outcome.scores = outcome.scores | self._scored_again(self.thresholded, own, fold.test)
        return np.array([outcome.score(self.metrics.first) for outcome in row])

    def _pooled(self, row: list[Outcome], folds: list[Fold]) -> Responses:
        responses = pool([outcome.responses or {} for outcome in row])
        if self.tuner and self.thresholded:
            return self.tuner.cross_fitted(responses, [fold.test for fold in folds])
        return responses

    def _scored_again(self, names: list[str], responses: Responses, positions: np.ndarray) -> dict[str, float]:
        rows, scores = self.experiment.training[positions], {}
        for name in names:
            X = (
                None
                if sees_only_responses(self.metrics.scorers[name])
                else brought(take_rows(self.experiment.X_train, positions))
            )
            with suppress(AttributeError, TypeError):  # a scorer that looks inside the model keeps the score it gave
                scores[name] = self.metrics.score_one(name, CachedPredictor(responses), rows.y, rows.weights, X=X)
        return scores

    def _means(self, row: list[Outcome]) -> dict[str, float]:
        if any(outcome.status != "ok" for outcome in row):
            return dict.fromkeys(self.metrics.scorers, math.nan)
        if not self.metrics.pooled:
            self._scores(row, self.folds)
            return {name: float(np.mean([outcome.score(name) for outcome in row])) for name in self.metrics.scorers}
        rows = self.experiment.training[self.positions]
        try:
            return self.metrics.score_all(CachedPredictor(self._pooled(row, self.folds)), rows.y, rows.weights)
        except Exception as error:
            row[0].status, row[0].error = "error", f"The pooled predictions could not be scored: {error}"
            return self._means(row)

    def _result(self, space: ModelSpace, candidate: Candidate, row: list[Outcome]) -> CandidateResult:
        means = self._means(row)
        return CandidateResult(space, candidate, row, np.array([each.score(self.metrics.first) for each in row]), means)

    def _apply_rule(self, ranking: list[CandidateResult]) -> CandidateResult:
        if self.strategy.rule == "best":
            return ranking[0]
        space = ranking[0].space  # "simpler" has no meaning between models
        peers = [result for result in ranking if result.space is space and result.is_complete]
        order = directions(space.simpler, space.names, space.name)
        return peers[simplest(np.array([each.scores for each in peers]), [each.params for each in peers], order)]

    def predictions_of(self, winner: CandidateResult) -> SearchMethod[Responses | None]:
        """Its out-of-fold predictions. The journal keeps them unless they are out of proportion to the table."""
        saved, pairs = self.evaluator.saved, [Pair(winner.candidate, fold, "responses") for fold in self.folds]
        at_hand = {pair: outcome for pair, outcome in zip(pairs, winner.outcomes) if outcome.responses is not None}
        if saved and self.judge.want != "responses":
            saved.save([(pair, outcome) for pair, outcome in at_hand.items() if not outcome.resumed])
        if missing := [pair for pair in pairs if pair not in at_hand]:
            at_hand.update(zip(missing, (yield missing)))
        for outcome in (each for each in at_hand.values() if each.status != "ok"):
            raise RunError(f"{winner.candidate} won, but then failed to predict ({outcome.status}):\n{outcome.error}")
        parts: list[Any] = [at_hand[pair].responses for pair in pairs]
        return pool(parts) if "predict" in parts[0] else None


def _are_finalists(candidates: set[Candidate]) -> bool:
    """A pair with details shares no work, so those of one model count only if they stop early, and so share little."""
    models = {each if each.stopping else id(each.estimator) for each in candidates}
    return len(models) == len(candidates) <= MAX_FINALISTS and not any(each.approximation for each in candidates)


def _no_winner(results: list[CandidateResult]) -> str:
    failures = [
        (result, each) for result in results for each in result.outcomes if each.status not in ("ok", "skipped")
    ]
    if not failures:
        return "No candidate has a score on every fold, so there is no winner."
    result, outcome = failures[0]
    return (
        f"Every candidate failed on at least one fold, so there is no winner. The first failure, of {result.candidate} "
        f"({outcome.status}), was:\n{cause_of(outcome.error, most_lines=12)}"
    )
