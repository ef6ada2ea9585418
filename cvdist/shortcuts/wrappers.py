"""Multi-output, one-against-the-rest and transformed-target models: each inner fit takes the inner model's shortcut."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from sklearn import get_config
from sklearn.base import clone

from cvdist.compat import estimators
from cvdist.compat.fitting import wrapped_model
from cvdist.errors import Decline
from cvdist.fingerprint import Fingerprinter
from cvdist.shortcuts.base import Shortcut
from cvdist.shortcuts.known import is_known


class Wrapper(Shortcut):
    label = "inner model"
    serves = {
        "sklearn.MultiOutputClassifier",
        "sklearn.MultiOutputRegressor",
        "sklearn.OneVsRestClassifier",
        "sklearn.TransformedTargetRegressor",
        "sklearn.VotingClassifier",  # with one voter, it codes the labels
    }
    varies = {"estimator", "regressor", "estimators"}

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.parts: dict[int, Shortcut] = {}  # in the order in which the wrapper fits them
        self.outer = ""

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

        def fit_part(_: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
            if (number := next(numbers)) not in self.parts:
                memory = self.rows.kept(f"inner model {number}", self.outer, dict)
                self.parts[number] = kind(
                    replace(self.rows, X=X, y=y, weights=sample_weight, may_stand_in=False, memory=memory), self.key
                )
            shortcut, unfitted = self.parts[number], copy.deepcopy(inner)
            if not shortcut.covers(unfitted):
                shortcut.prepare(unfitted)
            return shortcut.fit(unfitted)

        self.outer = self.outer or Fingerprinter()(super().family(model))
        return fit_with_inner(copy.deepcopy(model), self.fit_in_place, fit_part)


def fit_with_inner(wrapper: Any, fit: Callable[[Any], Any], fit_inner: Callable[..., Any]) -> Any:
    """Call `fit` on a wrapper, in which `fit_inner(model, X, y, ...)` gives each fitted inner model."""
    inner = _inner(wrapper)[0]

    def fit_part(part: Any, *rows: Any, **keywords: Any) -> Any:
        part.__dict__ = dict(vars(fit_inner(clone(inner), *rows, **keywords)))
        return part

    def make_part() -> Any:
        part = copy.copy(inner)
        part.fit = partial(fit_part, part)
        return part

    template = copy.copy(inner)
    template.__sklearn_clone__ = make_part
    _set_inner(wrapper, template)
    fit(wrapper)
    _set_inner(wrapper, inner)
    return wrapper


def _set_inner(wrapper: Any, inner: Any) -> None:
    if "estimators" in vars(wrapper):
        wrapper.estimators = [(wrapper.estimators[0][0], inner)]
    else:
        setattr(wrapper, "regressor" if "regressor" in vars(wrapper) else "estimator", inner)


def _inner(wrapper: Any) -> tuple[Any, Any]:
    from cvdist.shortcuts import shortcut_for

    inner = wrapper.estimator if "estimator" in vars(wrapper) else wrapped_model(wrapper)[0]
    return inner, shortcut_for(inner)
