"""What a shortcut is: one piece of work that several candidates' fits have in common."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from cvdist.pairs import StepKey


@dataclass
class TrainingRows:
    """What one step is fitted on in one fold, and what will be asked of the fitted step."""

    X: Any
    y: Any
    weights: Any
    owned: bool = False  # nothing else reads `X`, so it may be overwritten
    may_stand_in: bool = False  # the scorer only calls the model's standard methods
    reads_probabilities: bool = True
    cut_from: tuple[tuple[float, ...], ...] = ()  # see `Candidate`
    memory: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # outlives the family

    def kept(self, name: str, settings: Any, make: Callable[[], Any]) -> Any:
        """Something that other families on these rows need too. Only the latest of each name is kept."""
        if name not in self.memory or self.memory[name][0] != settings:
            self.memory.pop(name, None)
            self.memory[name] = settings, make()
        return self.memory[name][1]


class Shortcut(ABC):
    """Serves one family of candidates on one fold. It never slices, scores or handles errors.

    For each candidate, in the order given by `order`, `prepare` is called unless the work at hand `covers` it, and
    then `fit`. Either may raise `Decline`.
    Any candidate may come first, because a family can be divided between workers.
    """

    label: ClassVar[str]  # how the summary names the shared work
    serves: ClassVar[set[str]]  # exact types, as "package.Class"
    varies: ClassVar[set[str]]  # the parameters that may differ within a family
    stands_in: ClassVar[bool] = False  # `fit` returns something that only built-in scorers may see
    stays_finite: ClassVar[bool] = False  # its models predict finite values for finite rows

    overwrites_rows: ClassVar[bool] = False  # it would like rows of its own

    def __init__(self, rows: TrainingRows, key: StepKey) -> None:
        self.rows, self.key, self.siblings = rows, key, len(key.siblings)
        self.X, self.y, self.weights = rows.X, rows.y, rows.weights

    @classmethod
    def pays_alone(cls, model: Any) -> bool:
        """Whether it saves time even for a family of one."""
        return False

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return True

    @classmethod
    def family(cls, model: Any) -> Any:
        """Everything that the candidates of a family must have in common."""
        return type(model), {name: value for name, value in vars(model).items() if name not in cls.varies}

    @classmethod
    def order(cls, model: Any) -> tuple[float, ...]:
        """Candidates whose work covers that of others come first."""
        return ()

    @abstractmethod
    def covers(self, model: Any) -> bool:
        """Whether the shared work at hand is enough for this model."""

    @abstractmethod
    def prepare(self, model: Any) -> None:
        """Do the shared work that this model needs."""

    @abstractmethod
    def fit(self, model: Any) -> Any:
        """The fitted model."""

    def fit_transform(self, model: Any) -> tuple[Any, Any]:
        fitted = self.fit(model)
        return fitted, fitted.transform(self.X)

    def fit_plainly(self, model: Any, **keywords: Any) -> Any:
        return self.fit_in_place(copy.deepcopy(model), **keywords)

    def fit_in_place(self, model: Any, **keywords: Any) -> Any:
        weights = {} if self.weights is None else {"sample_weight": self.weights}
        return model.fit(self.X, self.y, **weights, **keywords)

    def relabel(self, fitted: Any, model: Any) -> Any:
        """A shallow copy of a fitted sibling that carries this model's parameters."""
        twin = copy.copy(fitted)
        vars(twin).update({name: value for name, value in vars(model).items() if name in self.varies})
        return twin


class Truncation(Shortcut):
    """A family in which each model is the first part of a larger one."""

    size: ClassVar[str]  # the parameter that counts the parts
    largest: Any = None

    @classmethod
    def size_of(cls, model: Any) -> int:
        return getattr(model, cls.size)

    @classmethod
    def order(cls, model: Any) -> tuple[float, ...]:
        return (-cls.size_of(model),)

    def covers(self, model: Any) -> bool:
        return self.largest is not None and bool(self.size_of(model) <= self.size_of(self.largest))

    def prepare(self, model: Any) -> None:
        self.largest = None  # free it before the next one grows
        self.largest = self.grow(model)

    def grow(self, model: Any) -> Any:
        return self.fit_plainly(model)

    def fit(self, model: Any) -> Any:
        fitted = self.relabel(self.largest, model)
        if self.size_of(model) < self.size_of(self.largest):
            self.truncate(fitted, self.size_of(model))
        return fitted

    @abstractmethod
    def truncate(self, fitted: Any, size: int) -> None:
        """Cut a shallow copy of the largest model down, without touching what the two share."""


def is_count(value: Any) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, bool) and value >= 1
