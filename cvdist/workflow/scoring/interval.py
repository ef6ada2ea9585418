"""95% bootstrap intervals for test scores. Groups, or blocks of time, are resampled whole."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, stats
from sklearn import config_context

from cvdist.compat.fitting import take_rows
from cvdist.compat.scorers import sees_only_responses
from cvdist.workflow.config import RowMetadata
from cvdist.workflow.scoring.bootstrap_metrics import form_of
from cvdist.workflow.scoring.cached_predictor import CachedPredictor, Responses, select_rows
from cvdist.workflow.scoring.metrics import Metrics

RESAMPLES = 2000
SLOW_RESAMPLES = 200, 500  # for metrics that must be called on each resample: with many rows, and with few
MAX_UNITS = 1000  # more are bundled at random, which leaves the spread as it is
MAX_FORM_ERROR = 0.005

Statistic = Callable[[np.ndarray], np.ndarray]  # from how often each unit was drawn, for several resamples


def units_of(rows: RowMetadata, seed: int | None) -> tuple[np.ndarray, str]:
    """A code for each row, shared by rows that are drawn together, and what such a unit is called."""
    if rows.groups is None and rows.times is not None:
        instants, codes = np.unique(rows.times, return_inverse=True)
        blocks = min(len(instants), int(np.clip(math.sqrt(len(instants)), 8, 30)))
        return codes * blocks // len(instants), "blocks of time"
    codes = np.arange(rows.count) if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
    if codes.max() >= MAX_UNITS:
        codes = np.random.default_rng(seed).permutation(codes.max() + 1)[codes] % MAX_UNITS
    return codes, "rows" if rows.groups is None else "groups"


class Bootstrap:
    """Owns the test rows' predictions, and the units in which they are resampled."""

    def __init__(
        self, metrics: Metrics, rows: RowMetadata, responses: Responses, positive: Any, seed: int | None
    ) -> None:
        self.metrics, self.rows, self.responses, self.positive, self.seed = metrics, rows, responses, positive, seed
        self.units, self.unit_name = units_of(rows, seed)
        self.count = int(self.units.max()) + 1

    def interval(self, name: str, score: float, model: Any = None, X: Any = None) -> tuple[float, float]:
        if self.count < 2 or not math.isfinite(score):
            return math.nan, math.nan
        with warnings.catch_warnings(action="ignore"), config_context(skip_parameter_validation=True):
            statistic, resamples = self._from_sums(name, score), RESAMPLES
            if statistic is None:
                statistic, resamples = self._by_scorer(name, model, X), SLOW_RESAMPLES[self.rows.count < 5000]

            def of_draws(draws: np.ndarray, axis: int) -> np.ndarray:
                return statistic(np.array([np.bincount(each, minlength=self.count) for each in np.atleast_2d(draws)]))

            spread = stats.bootstrap(
                (np.arange(self.count),),
                of_draws,
                n_resamples=resamples,
                vectorized=True,
                method="percentile",
                batch=500,
                rng=self.seed,
            ).bootstrap_distribution
        spread = spread[np.isfinite(spread)]  # a resample may miss a class
        if not spread.size:
            return math.nan, math.nan
        # Plain percentiles are too narrow when units are few; widen them as a t interval would.
        tail = stats.norm.cdf(math.sqrt(self.count / (self.count - 1)) * stats.t.ppf(0.025, self.count - 1))
        low, high = np.quantile(spread, [tail, 1 - tail])
        if self.rows.labels is not None and math.isclose(low, 1) and math.isclose(high, 1):
            # No resample of perfect answers holds a mistake, so take the exact interval for so many successes.
            rarest = int(np.unique(self.rows.labels, return_counts=True)[1].min())
            successes = self.count if name == "accuracy" else min(self.count, rarest)
            low, high = stats.binomtest(successes, successes).proportion_ci()
        return min(float(low), score), max(float(high), score)

    def _from_sums(self, name: str, score: float) -> Statistic | None:
        form = None if self.rows.y is None else form_of(name, self.rows.y, self.responses, self.positive)
        if form is None:
            return None
        terms, finish = form
        weights = np.ones(self.rows.count) if self.rows.weights is None else self.rows.weights
        sums = sparse.csr_array((weights, (self.units, np.arange(self.rows.count)))) @ terms
        sums = sums.toarray() if sparse.issparse(sums) else sums
        error = score - finish(sums.sum(axis=0, keepdims=True))[0]
        if not abs(error) <= MAX_FORM_ERROR * abs(score):
            return None
        return lambda counts: finish(counts @ sums) + error

    def _by_scorer(self, name: str, model: Any, X: Any) -> Statistic:
        needs_model = not sees_only_responses(self.metrics.scorers[name])

        def one(counts: np.ndarray) -> float:
            drawn = np.repeat(np.arange(self.rows.count), counts[self.units])
            rows, predictor = self.rows[drawn], CachedPredictor(select_rows(self.responses, drawn))
            try:
                return self.metrics.score_one(
                    name, predictor, rows.y, rows.weights, *((model, take_rows(X, drawn)) if needs_model else ())
                )
            except Exception:  # a resample may miss a class
                return math.nan

        return lambda counts: np.array(list(map(one, counts)))
