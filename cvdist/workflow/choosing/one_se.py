"""The one-standard-error rule: the simplest candidate that is nearly as good as the best."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from cvdist.errors import InputError, nearest
from cvdist.workflow.choosing.comparison import fold_scores

LARGER_IS_SIMPLER = {
    "alpha", "ccp_alpha", "epsilon", "l2_regularization", "min_child_samples", "min_child_weight",
    "min_impurity_decrease", "min_samples_leaf", "min_samples_split", "n_neighbors", "reg_alpha", "reg_lambda",
    "var_smoothing", "min_df",
}  # fmt: skip
SMALLER_IS_SIMPLER = {
    "C", "degree", "k", "learning_rate", "max_depth", "max_features", "max_iter", "max_leaf_nodes", "n_components",
    "n_estimators", "n_knots", "num_leaves", "percentile",
}  # fmt: skip


def directions(simpler: Iterable[str], names: list[str], model: str = "") -> list[tuple[str, int]]:
    """(parameter, sign) in order of importance; candidates are simpler where sign times value is smaller."""
    found = []
    for entry in simpler:
        name = entry.lstrip("+-")
        matches = [each for each in names if each == name] or [each for each in names if each.endswith(f"__{name}")]
        if len(matches) != 1:
            raise InputError(f"simpler names {name!r}, which is not one searched parameter. {nearest(name, names)}")
        found.append((matches[0], -1 if entry.startswith("-") else 1))
    if not found:
        signs = dict.fromkeys(LARGER_IS_SIMPLER, -1) | dict.fromkeys(SMALLER_IS_SIMPLER, 1)
        found = [(name, signs[name.split("__")[-1]]) for name in names if name.split("__")[-1] in signs]
    if names and not found:
        raise InputError(
            f"The one-standard-error rule does not know which of {', '.join(names)} makes {model or 'the model'} "
            f'simpler. Set simpler to "{names[0]}" if smaller is simpler, or to "-{names[0]}" if larger is.'
        )
    return found


def simplest(scores: np.ndarray, params: list[dict[str, Any]], order: list[tuple[str, int]]) -> int:
    means = scores.mean(axis=1)
    best = int(np.nanargmax(means))
    error = scores[best].std(ddof=1) / math.sqrt(scores.shape[1]) if scores.shape[1] > 1 else 0

    def complexity(row: int) -> list[float]:
        given = params[row]
        return [sign * _magnitude(name, given[name]) if name in given else math.inf for name, sign in order] + [
            -means[row]
        ]

    return min(map(int, np.flatnonzero(means >= means[best] - error)), key=complexity)


def _magnitude(name: str, value: Any) -> float:
    if isinstance(value, tuple | list):
        return sum(_magnitude(name, each) for each in value)
    if not isinstance(value, Real):
        return {"log2": -2.0, "sqrt": -1.0}.get(str(value), math.inf)  # None and "all" mean no limit
    return math.inf if name.endswith("max_depth") and value <= 0 else float(value)  # so do these, in boosting libraries


@dataclass(frozen=True)
class one_standard_error:
    """A `refit` for the search classes that picks the simplest candidate within one standard error of the best.

    Parameters
    ----------
    simpler : str or list of str
        The parameters, in order of importance, whose smaller values are simpler. A leading "-" means that larger
        values are. Common parameters need not be named.
    metric : str
        Which of several metrics to use.
    """

    simpler: str | list[str] | None = None
    metric: str | None = None

    def __call__(self, cv_results: dict[str, Any]) -> int:
        params = list(cv_results["params"])
        names = list(dict.fromkeys(name for each in params for name in each))
        simpler = [self.simpler] if isinstance(self.simpler, str) else self.simpler or []
        return simplest(fold_scores(cv_results, self.metric), params, directions(simpler, names))
