"""Multi-output, one-against-the-rest and transformed-target models: each inner fit takes the inner model's shortcut."""

import copy
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from sklearn import get_config

from cvdist.compat import estimators
from cvdist.errors import Decline
from cvdist.shortcuts.base import Shortcut
from cvdist.shortcuts.known import is_known


class Wrapper(Shortcut):
    label = "inner model"
    serves = {
        "sklearn.MultiOutputClassifier",
        "sklearn.MultiOutputRegressor",
        "sklearn.OneVsRestClassifier",
        "sklearn.TransformedTargetRegressor",
    }
    varies = {"estimator", "regressor"}

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.parts: dict[int, Shortcut] = {}  # in the order in which the wrapper fits them

    @classmethod
    def accepts(cls, model: Any) -> bool:
        inner, kind = _inner(model)
        plain = getattr(model, "n_jobs", None) in (None, 1) and not getattr(model, "verbose", 0) and is_known(model)
        return plain and kind is not None and not kind.stands_in and kind is not cls and kind.accepts(inner)

    @classmethod
    def family(cls, model: Any) -> Any:
        inner, kind = _inner(model)
        return super().family(model), kind.family(inner)

    @classmethod
    def order(cls, model: Any) -> tuple[float, ...]:
        inner, kind = _inner(model)
        return kind.order(inner)

    def covers(self, model: Any) -> bool:
        inner = _inner(model)[0]
        estimators.check_params(inner)
        if get_config()["enable_metadata_routing"]:
            raise Decline("metadata is routed")
        return bool(self.parts) and all(part.covers(inner) for part in self.parts.values())

    def prepare(self, model: Any) -> None:
        self.fit(model)

    def fit(self, model: Any) -> Any:
        (inner, kind), numbers = _inner(model), count()

        def fit_part(part: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
            if (number := next(numbers)) not in self.parts:
                rows = replace(self.rows, X=X, y=y, weights=sample_weight, may_stand_in=False, memory={})
                self.parts[number] = kind(rows, self.key)
            shortcut, unfitted = self.parts[number], copy.deepcopy(inner)
            if not shortcut.covers(unfitted):
                shortcut.prepare(unfitted)
            part.__dict__ = dict(vars(shortcut.fit(unfitted)))
            return part

        def make_part() -> Any:
            part = copy.copy(inner)
            part.fit = partial(fit_part, part)
            return part

        fitted, template, name = copy.deepcopy(model), copy.copy(inner), _name_of_inner(model)
        template.__sklearn_clone__ = make_part
        setattr(fitted, name, template)
        self.fit_in_place(fitted)
        setattr(fitted, name, inner)
        return fitted


def _name_of_inner(model: Any) -> str:
    return "regressor" if hasattr(model, "regressor") else "estimator"


def _inner(model: Any) -> tuple[Any, Any]:
    from cvdist.shortcuts import shortcut_for

    inner = getattr(model, _name_of_inner(model))
    return inner, shortcut_for(inner)
