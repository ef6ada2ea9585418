"""The fitted steps that a slot holds, each with the rows that leave it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from cvdist.shortcuts.base import Shortcut


@dataclass
class Cost:
    """What a piece of shared work took and raised, to be told to each pair that reuses it."""

    seconds: float = 0.0
    warnings: dict[Any, Any] = field(default_factory=dict)


class FittedElsewhere(BaseEstimator):
    """Stands for a step of which another worker has sent only the rows, or for one before it, which has none."""

    def fit(self) -> None:
        """Its presence is how scikit-learn tells an estimator."""

    def __sklearn_is_fitted__(self) -> bool:
        return True


@dataclass
class Level:
    """The rows as they leave one fitted step, or at the root the fold itself, and the shortcut at work on them."""

    key: Any
    fitted: Any = None
    known: bool = True
    train: Any = None
    cost: Cost = field(default_factory=Cost)
    scored: dict[str, Any] = field(default_factory=dict)  # `transform` of the test and of the training rows
    family: str = ""
    shortcut: Shortcut | None = None
    shortcut_cost: Cost = field(default_factory=Cost)
    checked_by: Shortcut | None = None
    memory: dict[str, dict[str, Any]] = field(default_factory=dict)  # of the next step's shortcuts, by its name
    arrays: dict[str, Any] = field(default_factory=dict)  # `train` and `scored`, for a model that ignores column names

    @property
    def was_fetched(self) -> bool:
        return isinstance(self.fitted, FittedElsewhere)


def holds_its_rows(levels: list[Level]) -> bool:
    """Whether a step keeps the very rows that leave the last one, and so would see them change."""
    rows = levels[-1].train
    held = [each for level in levels for each in getattr(level.fitted, "__dict__", {}).values()]
    arrays = [each for each in held if isinstance(each, np.ndarray) and isinstance(rows, np.ndarray)]
    return rows is not None and (
        any(each is rows for each in held) or any(np.may_share_memory(each, rows) for each in arrays)
    )
