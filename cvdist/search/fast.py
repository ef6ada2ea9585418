"""`fast`: rough fits pick the winner, fold by fold. Rivals that they cannot tell apart get their exact scores.

Nothing here reads a clock, so the seed alone decides the result.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from cvdist.compat.fitting import innermost
from cvdist.pairs import Candidate, Fold, Outcome
from cvdist.search.racing import interaction_variance
from cvdist.search.rough import RoughVersions
from cvdist.search.rounds import Judge, Round, ScoreTable, SearchMethod, in_rounds

STOPPED = "stopped early by fast"
ROUGH_EFFORT = 0.25
COMPARED_AFTER = (1, 2, 3, 4, 6)  # folds, and after the last
FOLDS_FOR_A_TIE = 4
KEPT_SHARE = 0.7  # of the places, from round to round
FINALISTS, TREE_FINALISTS = 2, 4
# A rough score's own error, in units of the variance with which candidates change places from fold to fold.
ROUGH_NOISE, ROUGH_TREE_NOISE = 0.3, 1.0
DOUBT = 2.0  # standard deviations by which a candidate may be better than it looks
WORTH_FINDING = 0.4  # of a score's standard error
ROUGH_SHORTFALL = 1.0  # likewise


def fast_search(
    candidates: list[Candidate], folds: list[Fold], judge: Judge, exact_winner: bool
) -> SearchMethod[ScoreTable]:
    """Without `exact_winner`, a winner that has no rival keeps its rough scores."""
    rough = RoughVersions(candidates)
    when_alone = None if exact_winner else Round(folds, cheaper=rough, effort=ROUGH_EFFORT)
    rounds = [*_rough_rounds(candidates, folds, rough), Round(folds, when_alone=when_alone)]
    has_several_models = len(set(map(_model_type, candidates))) > 1
    fair = replace(judge, scores=partial(_with_allowance, judge, len(folds))) if has_several_models else judge
    table = yield from in_rounds(candidates, rounds, fair)
    # A winner that fails on a later fold must not end the search.
    failed = [any(each.status != "skipped" and math.isnan(each.score()) for each in row) for row in table]
    others = [at for at, row in enumerate(table) if not failed[at] and row[-1].error == STOPPED]
    has_winner = any(row[-1].status == "ok" and not failed[at] for at, row in enumerate(table))
    if 0 < len(others) < len(candidates) and not has_winner:
        again = yield from fast_search([candidates[at] for at in others], folds, judge, exact_winner)
        for at, row in zip(others, again):
            table[at] = row
    return table


def _with_allowance(judge: Judge, all_folds: int, row: list[Outcome], folds: list[Fold]) -> np.ndarray:
    """Rough fits score a little low, which would favour a model that has no rough form."""
    scores = judge.scores(row, folds)
    if len(scores) < 2 or not row[0].approximation:
        return scores
    return scores + ROUGH_SHORTFALL * scores.std(ddof=1) / math.sqrt(all_folds)


def _rough_rounds(candidates: list[Candidate], folds: list[Fold], rough: RoughVersions) -> list[Round]:
    places, finalists, noise = math.sqrt(len(candidates)), FINALISTS, ROUGH_NOISE
    if rough.has_trees:  # their scores are noisier, and they are cheap
        places = max(places, min(0.4 * len(candidates), 2.5 * places))
        finalists, noise = TREE_FINALISTS, ROUGH_TREE_NOISE
    noise = 0.0 if rough(candidates) == candidates else noise
    rounds: list[Round] = []
    for count in sorted({min(count, len(folds)) for count in (*COMPARED_AFTER, len(folds))}):
        most = finalists if count == len(folds) else max(finalists, math.ceil(places * KEPT_SHARE ** len(rounds)))
        survivors = partial(_contenders, places=most, folds=len(folds), noise=noise)
        rounds.append(Round(folds[:count], survivors, STOPPED, rough, ROUGH_EFFORT))
    # One model's many close candidates would otherwise crowd out a model that is better on most folds.
    rounds[0] = replace(rounds[0], family_of=_model_type)
    return rounds


def _contenders(scores: np.ndarray, places: int, folds: int, noise: float) -> np.ndarray:
    """Of the best few, the leader and those that might yet beat it by enough to matter."""
    leaders, seen = _leaders(scores, places), scores.shape[1]
    if seen > 1 and len(leaders) > 1:
        field = scores[leaders]
        behind = field[0].mean() - field.mean(axis=1)
        unseen_share = (folds - seen) / (folds * seen)
        uncertainty = math.sqrt(2 * interaction_variance(field) * (unseen_share + noise / folds))
        standard_error = math.sqrt(field.var(axis=1, ddof=1).mean() / folds)
        could_win = DOUBT * uncertainty - behind > WORTH_FINDING * standard_error
        if seen < min(folds, FOLDS_FOR_A_TIE):  # on so few, coarse scores such as accuracy often agree by chance
            could_win |= behind == 0
        leaders = np.r_[leaders[0], leaders[could_win]]
    return np.isin(np.arange(len(scores)), leaders)


def _leaders(scores: np.ndarray, places: int) -> np.ndarray:
    """Best first. Candidates with the very same scores are mostly equivalent, so two may share a place."""
    means = np.nan_to_num(scores.mean(axis=1), nan=-np.inf, neginf=-np.inf)
    levels = np.unique(-means[np.isfinite(means)])[:places]
    count = np.count_nonzero(-means <= levels[-1]) if len(levels) else 0
    return np.argsort(-means, kind="stable")[: min(count, 2 * places - 1)]


def _model_type(candidate: Candidate) -> type:
    return type(innermost(candidate.estimator)[0])
