"""The fitted steps that a slot holds, each with the rows that leave it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvdist.shortcuts.base import Shortcut


@dataclass
class Cost:
    """What a piece of shared work took and raised, to be told to each pair that reuses it."""

    seconds: float = 0.0
    stored_seconds: float = 0.0  # the part that another worker could save by fetching it
    warnings: dict[Any, Any] = field(default_factory=dict)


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

    def step_and_rows(self) -> "Level":
        """Without what the next step has made of them."""
        return Level(self.key, self.fitted, self.known, self.train, self.cost, self.scored)


def holds_its_rows(levels: list[Level]) -> bool:
    """Whether a step keeps the very rows that leave the last one, and so would see them change."""
    rows = levels[-1].train
    held = [each for level in levels for each in getattr(level.fitted, "__dict__", {}).values()]
    arrays = [each for each in held if isinstance(each, np.ndarray) and isinstance(rows, np.ndarray)]
    return rows is not None and (
        any(each is rows for each in held) or any(np.may_share_memory(each, rows) for each in arrays)
    )
