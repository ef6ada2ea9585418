"""ColumnTransformer and FeatureUnion: a branch that the grid leaves unchanged is fitted once."""

from typing import Any

from sklearn import get_config
from sklearn.base import clone

from cvdist.bridge import internals
from cvdist.bridge.steps import leaves_input_alone
from cvdist.fingerprint import Fingerprinter
from cvdist.shortcuts.base import Decline, Shortcut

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
        # The rows are kept for the whole family, so no branch may be one that could write into them.
        plain = model.n_jobs in (None, 1) and not model.verbose and not internals.has_output_setting(model)
        return plain and leaves_input_alone(model)

    def prepare(self, model: Any) -> bool:
        if self.weights is not None or get_config()["transform_output"] != "default":
            raise Decline
        attribute = "transformers" if hasattr(model, "transformers") else "transformer_list"
        declared = getattr(model, attribute)
        branches = [(name, self._remembering(name, step, columns), *columns) for name, step, *columns in declared]
        reused = any(isinstance(step, _Remembering) and step.done for _, step, *_ in branches)
        setattr(model, attribute, branches)
        try:
            self.output = model.fit_transform(self.X, self.y)
        except BaseException:
            self.kept.clear()
            raise
        # Leave a real model behind. A ColumnTransformer keeps fitted branches apart; a FeatureUnion in place.
        fitted_attribute = "transformers_" if attribute == "transformers" else attribute
        fitted = getattr(model, fitted_attribute)
        setattr(model, attribute, declared)
        unwrapped = [
            (name, step.step if isinstance(step, _Remembering) else step, *rest) for name, step, *rest in fitted
        ]
        setattr(model, fitted_attribute, unwrapped)
        return not reused

    def _remembering(self, name: str, step: Any, columns: list[Any]) -> Any:
        if isinstance(step, str) or not hasattr(step, "fit_transform"):
            return step
        kept, key = self.kept.setdefault(name, {}), self.fingerprint(step, columns)
        if key not in kept and len(kept) >= KEPT_PER_BRANCH:
            kept.popitem()
        return kept.setdefault(key, _Remembering(step))

    def fit(self, model: Any) -> Any:
        return model

    def fit_transform(self, model: Any) -> tuple[Any, Any]:
        return model, self.output


class _Remembering:
    def __init__(self, step: Any) -> None:
        self.step, self.done = clone(step), False

    def __sklearn_clone__(self) -> "_Remembering":
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self.step, name)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        if not self.done:
            self.output, self.done = self.step.fit_transform(X, y), True
        return self.output
