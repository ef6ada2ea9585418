"""What a shortcut is: one piece of work that several candidates' fits have in common."""

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar


class Decline(Exception):
    """The shortcut cannot be exact here, or would not pay. The step is fitted the ordinary way."""


class Shortcut(ABC):
    """Serves one family of candidates on one fold. It never slices, scores or handles errors.

    For each candidate, in the order given by `order`, `prepare` is called and then `fit`.
    Any candidate may come first, because a family can be divided between workers.
    """

    label: ClassVar[str]  # how the summary names the shared work
    serves: ClassVar[set[str]]  # exact types, as "package.Class"
    varies: ClassVar[set[str]]  # the parameters that may differ within a family
    stands_in: ClassVar[bool] = False  # `fit` returns something that only built-in scorers may see

    owns_rows = False  # nothing else reads `X`, so it may be overwritten

    def __init__(self, X: Any, y: Any, weights: Any, siblings: int) -> None:
        self.X, self.y, self.weights, self.siblings = X, y, weights, siblings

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
    def prepare(self, model: Any) -> bool:
        """Do the shared work unless what is at hand covers this model. Returns whether it did."""

    @abstractmethod
    def fit(self, model: Any) -> Any:
        """The fitted model."""

    def fit_transform(self, model: Any) -> tuple[Any, Any]:
        fitted = self.fit(model)
        return fitted, fitted.transform(self.X)

    def fit_plainly(self, model: Any) -> Any:
        weights = {} if self.weights is None else {"sample_weight": self.weights}
        return copy.deepcopy(model).fit(self.X, self.y, **weights)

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
        return bool(getattr(model, self.size) <= getattr(self.largest, self.size))

    def prepare(self, model: Any) -> bool:
        if self.largest is not None and self.covers(model):
            return False
        self.largest = None  # free it before the next one grows
        self.largest = self.fit_plainly(model)
        return True

    def fit(self, model: Any) -> Any:
        fitted = self.relabel(self.largest, model)
        self.truncate(fitted, getattr(model, self.size))
        return fitted

    @abstractmethod
    def truncate(self, fitted: Any, size: int) -> None:
        """Cut a shallow copy of the largest model down, without touching what the two share."""


def is_count(value: Any) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, bool) and value >= 1
