"""What the workflow is asked to do. These defaults are also those of `tune` and of job files."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

from cvdist.errors import InputError, nearest

if TYPE_CHECKING:  # job files are read before the libraries load
    import numpy as np

Method = Literal["grid", "random", "halving", "bayes", "hyperband"]
Rule = Literal["best", "one_se"]
Refit = Literal["train", "all"]


@dataclass(frozen=True)
class RowMetadata:
    """What is known of each row, apart from its features."""

    count: int
    y: np.ndarray | None
    is_classification: bool
    groups: np.ndarray | None = None  # integer codes
    times: np.ndarray | None = None  # numbers or datetime64
    weights: np.ndarray | None = None

    @property
    def labels(self) -> np.ndarray | None:
        return self.y if self.is_classification and self.y is not None and self.y.ndim == 1 else None

    def __getitem__(self, rows: np.ndarray) -> RowMetadata:
        y, *others = (None if each is None else each[rows] for each in (self.y, self.groups, self.times, self.weights))
        return RowMetadata(len(rows), y, self.is_classification, *others)


@dataclass(frozen=True)
class SplitRule:
    """How the test rows and the folds are made."""

    test: Any = 0.2  # a share, a duration, or the positions of a separate test table
    folds: Any = 5  # a number, "loo", or a scikit-learn splitter
    repeats: int = 1
    shuffle: bool = True
    stratify: bool = True
    gap: float | str | None = None
    nested: int | None = None
    seed: int = 0
    groups_are_copies: bool = False  # so the first of each is split like any row, and the others follow it

    @property
    def leaves_one_out(self) -> bool:
        from sklearn.model_selection import LeaveOneOut

        return isinstance(self.folds, LeaveOneOut) or (isinstance(self.folds, str) and self.folds == "loo")


@dataclass(frozen=True)
class Strategy:
    """How candidates are proposed, dropped and chosen."""

    method: Method = "grid"
    candidates: int = 60
    batch: int = 5
    race: bool = False
    rule: Rule = "best"
    threshold: Any = None

    def __post_init__(self) -> None:
        for name, known in (("method", get_args(Method)), ("rule", get_args(Rule))):
            if getattr(self, name) not in known:
                raise InputError(
                    f"There is no {name} {getattr(self, name)!r}. {nearest(str(getattr(self, name)), known)}"
                )
        if self.candidates < 1 or self.batch < 1:
            raise InputError("candidates and batch must be at least 1.")
        if self.race and self.method in ("halving", "bayes"):
            raise InputError(
                f'Racing does not combine with method "{self.method}", which drops candidates its own way.'
            )


@dataclass(frozen=True)
class Outputs:
    """What is made of the winner. None of it has a say in the choice."""

    refit: Refit = "train"
    importance: bool = True
    kept: Any = None  # a frame of columns for the prediction tables

    def __post_init__(self) -> None:
        if self.refit not in get_args(Refit):
            raise InputError(f'refit must be "train" or "all"; got {self.refit!r}.')
        if self.kept is not None:
            ours = ("row", "fold", "actual", "prediction", "weight", "decision")
            self.kept.columns = [f"{name}_input" if name in ours else str(name) for name in self.kept.columns]


@dataclass
class Messages:
    """What the user should be told: plain facts, and reasons to doubt the result."""

    notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
