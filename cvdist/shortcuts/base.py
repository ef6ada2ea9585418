"""What a shortcut is: one piece of work that several candidates' fits have in common."""

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from cvdist.pairs import StepKey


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

    owns_rows = False  # nothing else reads `X`, so it may be overwritten

    def __init__(self, X: Any, y: Any, weights: Any, key: StepKey) -> None:
        self.X, self.y, self.weights, self.siblings = X, y, weights, key.siblings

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
        weights = {} if self.weights is None else {"sample_weight": self.weights}
        return copy.deepcopy(model).fit(self.X, self.y, **weights, **keywords)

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
    def order(cls, model: Any) -> tuple[float, ...]:
        return (-getattr(model, cls.size),)

    def covers(self, model: Any) -> bool:
        return self.largest is not None and bool(getattr(model, self.size) <= getattr(self.largest, self.size))

    def prepare(self, model: Any) -> None:
        self.largest = None  # free it before the next one grows
        self.largest = self.fit_plainly(model)

    def fit(self, model: Any) -> Any:
        fitted = self.relabel(self.largest, model)
        self.truncate(fitted, getattr(model, self.size))
        return fitted

    @abstractmethod
    def truncate(self, fitted: Any, size: int) -> None:
        """Cut a shallow copy of the largest model down, without touching what the two share."""


def is_count(value: Any) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, bool) and value >= 1
