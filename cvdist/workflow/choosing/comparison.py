"""Which candidates the folds cannot tell from the best."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cvdist.errors import InputError
from cvdist.workflow.choosing.ranking import ROUNDING

LEVEL = 0.05


def against_best(scores: np.ndarray, best: int, test_to_train: float) -> pd.DataFrame:
    """Nadeau and Bengio's corrected resampled t-test, two-sided, for a (candidate, fold) table of scores.

    Folds share training rows, so their scores are correlated. The correction widens the variance to match.
    """
    folds = scores.shape[1]
    differences = scores[best] - scores
    difference = differences.mean(axis=1)
    difference[np.abs(difference) <= ROUNDING * np.abs(scores[best]).max()] = 0
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = ((differences - difference[:, None]) ** 2).sum(axis=1) / (folds - 1)
        t = np.where(difference == 0, 0.0, difference / np.sqrt(variance * (1 / folds + test_to_train)))
    p_value = 2 * stats.t.sf(np.abs(t), folds - 1)
    within = difference <= scores[best].std()
    return pd.DataFrame(
        {"difference": difference, "t": t, "p_value": p_value, "within_one_std": within, "tied": p_value >= LEVEL}
    )


def fold_scores(results: dict[str, Any], metric: str | None) -> np.ndarray:
    """The (candidate, fold) table in a search's `cv_results_`."""
    metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    if metric not in metrics and (metric is not None or len(metrics) != 1):
        raise InputError(f"Say which metric to use with metric=; the search has {', '.join(metrics)}.")
    pattern = re.compile(rf"split\d+_test_{re.escape(metric or metrics[0])}")
    return np.column_stack([values for key, values in results.items() if pattern.fullmatch(key)])


def compare_candidates(search: Any, metric: str | None) -> pd.DataFrame:
    """Test every candidate of a fitted search against the one with the best mean, in `cv_results_` order."""
    if hasattr(search, "candidates") and hasattr(search, "summary"):
        if metric not in (None, search.summary["metric"]):
            raise InputError(f"This result keeps fold scores only for its first metric, {search.summary['metric']}.")
        return search.candidates[["difference", "t", "p_value", "within_one_std", "tied"]]
    if not hasattr(search, "cv_results_"):
        raise InputError("compare needs a fitted search, or the result of tune or run.")
    results = search.cv_results_
    scores = fold_scores(
        results, metric or (search.refit if isinstance(search.refit, str) and search.multimetric_ else None)
    )
    means = scores.mean(axis=1)
    if "iter" in results:  # halving: only the last round's candidates saw the same rows
        scores = np.where((results["iter"] == results["iter"].max())[:, None], scores, np.nan)
        means = scores.mean(axis=1)
    if np.isnan(means).all() or scores.shape[1] < 2:
        raise InputError("compare needs at least one candidate with scores on two or more folds.")
    table = against_best(scores, int(np.nanargmax(means)), _test_to_train(search, scores.shape[1]))
    return table.assign(params=list(results["params"]))


def _test_to_train(search: Any, folds: int) -> float:
    if hasattr(search, "_test_to_train_ratio"):
        return search._test_to_train_ratio
    # scikit-learn's own searches do not keep their fold sizes, which only k-fold splitters imply.
    if search.cv is None or isinstance(search.cv, int) or type(search.cv).__name__.endswith("KFold"):
        return 1 / (folds // getattr(search.cv, "n_repeats", 1) - 1)
    raise InputError("The test needs the folds' sizes, which this search did not keep. Fit it with cvdist's class.")
