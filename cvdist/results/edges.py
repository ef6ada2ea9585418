"""Whether a better value of a parameter may lie outside the range that was searched."""

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy import stats

from cvdist.workflow.running.selection import Choice

_FLOORS = {
    "min_samples_leaf": 1,
    "min_samples_split": 2,
    "n_neighbors": 1,
    "max_depth": 1,
    "degree": 1,
    "num_leaves": 2,
    "max_leaf_nodes": 2,
}
_SHARES = (
    "l1_ratio",
    "subsample",
    "max_features",
    "max_samples",
    "colsample",
    "feature_fraction",
    "bagging_fraction",
    "rsm",
)
NEAR = 0.1  # of the values tried, in a sampled range
LEVEL = 0.01


def edge_caveats(choice: Choice) -> list[str]:
    winner, found = choice.winner, []
    peers = [result for result in choice.ranking if result.space is winner.space]
    for name, value in winner.params.items():
        tried = [result.params.get(name) for result in peers]
        numbers = np.array([each for each in tried if _is_number(each)], dtype=float)  # the best come first
        if len(set(numbers)) < 3 or not _is_number(value):
            continue
        is_sampled = len(set(numbers)) > 12 or (
            not any(isinstance(grid.get(name), list) for grid in winner.space.grids)
            and len(set(numbers)) > 0.5 * len(peers) > 5
        )
        for side, sign in (("lower", 1), ("upper", -1)):
            end = sign * (sign * numbers).min()
            if _is_natural_end(name, numbers, tried, side):
                continue
            if is_sampled and (leaders := _crowding_the_edge(sign * numbers, sum(each.is_complete for each in peers))):
                found.append(
                    f"The best {leaders} candidates have {name} near the {side} edge of its range, at {end:g}; "
                    "a better value may lie beyond."
                )
            elif value == end:
                found.append(f"{name} = {value:g} is on the {side} edge of its grid; a better value may lie beyond.")
    return found


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_natural_end(name: str, numbers: np.ndarray, tried: list[Any], side: str) -> bool:
    """Nothing lies beyond such an end. Samples only come near it."""
    short, low, high = name.split("__")[-1], numbers.min(), numbers.max()
    slack = 4 * (high - low) / len(numbers) if len(set(numbers)) > 12 else 0
    if side == "upper":
        return None in tried or (short.startswith(_SHARES) and 1 - slack <= high <= 1)
    evenly_spread = np.median(numbers) > (low + high) / 4
    return bool(low in (0, _FLOORS.get(short)) or (evenly_spread and 0 < low <= min(slack, high / 30) and low % 1))


def _crowding_the_edge(numbers: np.ndarray, complete: int) -> int:
    """How many of the best candidates have the smallest values, where that is more than chance."""
    leaders = min(complete, int(np.clip(len(numbers) // 10, 3, 20)))
    shares = (stats.rankdata(numbers, method="min")[:leaders] - 1) / len(numbers)
    least = leaders / len(numbers)  # so many cannot all be nearer than this
    near = np.median(shares) <= NEAR + least / 2 and shares.min() <= NEAR / 2
    return leaders if leaders >= 3 and near and (shares.max() + 1 / len(numbers)) ** leaders < LEVEL else 0
