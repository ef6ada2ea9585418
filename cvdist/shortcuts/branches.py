"""ColumnTransformer and FeatureUnion: a branch that the grid leaves unchanged is fitted once."""

from typing import Any

from sklearn import get_config
from sklearn.base import clone

from cvdist.compat import estimators
from cvdist.errors import Decline
from cvdist.fingerprint import Fingerprinter
from cvdist.shortcuts.base import Shortcut
from cvdist.shortcuts.known import is_known

KEPT_PER_BRANCH = 4


class Branches(Shortcut):
    label = "branch"
    serves = {"sklearn.ColumnTransformer", "sklearn.FeatureUnion"}
    varies = {"transformers", "transformer_list", "transformer_weights"}

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.fingerprint = Fingerprinter()
        self.kept: dict[str, dict[str, _Remembering]] = {}

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return model.n_jobs in (None, 1) and not model.verbose and not estimators.settings_of(model)

    def covers(self, model: Any) -> bool:
        return any(isinstance(step, _Remembering) and step.done for _, step, *_ in self._branches(model))

    def prepare(self, model: Any) -> None:
        if self.weights is not None or get_config()["transform_output"] != "default":
            raise Decline("it has weights, or an output type is set")

    def fit(self, model: Any) -> Any:
        return self.fit_transform(model)[0]

    def fit_transform(self, model: Any) -> tuple[Any, Any]:
        attribute = _attribute_of(model)
        declared, watched = getattr(model, attribute), None if is_known(model) else (self.X, self.y)
        before = self.fingerprint(watched)
        setattr(model, attribute, self._branches(model))
        output = model.fit_transform(self.X, self.y)
        if self.fingerprint(watched) != before:
            raise Decline("a branch writes into its rows")
        # Leave a real model behind. A ColumnTransformer keeps fitted branches apart; a FeatureUnion in place.
        fitted_attribute = "transformers_" if attribute == "transformers" else attribute
        fitted = getattr(model, fitted_attribute)
        setattr(model, attribute, declared)
        unwrapped = [
            (name, step.step if isinstance(step, _Remembering) else step, *rest) for name, step, *rest in fitted
        ]
        setattr(model, fitted_attribute, unwrapped)
        return model, output

    def _branches(self, model: Any) -> list[tuple[Any, ...]]:
        declared = getattr(model, _attribute_of(model))
        return [(name, self._remembering(name, step, columns), *columns) for name, step, *columns in declared]

    def _remembering(self, name: str, step: Any, columns: list[Any]) -> Any:
        if isinstance(step, str):
            return step
        if not hasattr(step, "fit_transform"):
            return clone(step)
        kept, key = self.kept.setdefault(name, {}), self.fingerprint(step, columns)
        if key not in kept and len(kept) >= KEPT_PER_BRANCH:
            kept.popitem()
        if key not in kept:
            kept[key] = _Remembering(step)
        return kept[key]


def _attribute_of(model: Any) -> str:
    return "transformers" if hasattr(model, "transformers") else "transformer_list"


class _Remembering:
    def __init__(self, step: Any) -> None:
        self.step, self.done = clone(step), False

    def __sklearn_clone__(self) -> _Remembering:
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self.step, name)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        if not self.done:
            self.output, self.done = self.step.fit_transform(X, y), True
        return self.output
