"""PCA: the exact solvers find every component and then keep the first few."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from cvdist.compat import estimators
from cvdist.errors import Decline
from cvdist.shortcuts.base import Shortcut, is_count

RANDOMISED = "the solver is a randomised one, which depends on n_components"


class PrincipalComponents(Shortcut):
    label = "decomposition"
    serves = {"sklearn.PCA"}
    varies = {"n_components"}
    largest: Any = None

    @classmethod
    def accepts(cls, model: Any) -> bool:
        exact = model.svd_solver in ("auto", "full", "covariance_eigh")
        return exact and model.copy and is_count(model.n_components)

    @classmethod
    def order(cls, model: Any) -> tuple[float, ...]:
        return (-model.n_components,)

    def covers(self, model: Any) -> bool:
        return self.largest is not None and model.n_components <= self.largest.n_components

    def prepare(self, model: Any) -> None:
        rows, columns = np.shape(self.X)
        tall_or_small = (columns <= 1000 and rows >= 10 * columns) or max(rows, columns) <= 500
        if sparse.issparse(self.X) or (model.svd_solver == "auto" and not tall_or_small):
            raise Decline(RANDOMISED)
        largest = copy.deepcopy(model)
        self.projected = largest.fit_transform(self.X)
        if estimators.pca_solver(largest) not in ("full", "covariance_eigh"):
            raise Decline(RANDOMISED)
        self.largest = largest

    def fit(self, model: Any) -> Any:
        fitted, count = self.relabel(self.largest, model), model.n_components
        dropped = fitted.explained_variance_[count:]
        unkept = min(np.shape(self.X)) - fitted.n_components_
        if len(dropped):
            fitted.noise_variance_ = (dropped.sum() + unkept * fitted.noise_variance_) / (len(dropped) + unkept)
        for name in ("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_"):
            setattr(fitted, name, getattr(fitted, name)[:count].copy(order="K"))
        fitted.n_components_ = count
        return fitted

    def fit_transform(self, model: Any) -> tuple[Any, Any]:
        if estimators.pca_solver(self.largest) == "covariance_eigh":
            return super().fit_transform(model)
        # The full solver returns its own U times S, which `transform` matches only to rounding.
        columns = getattr(self.projected, "iloc", self.projected)
        return self.fit(model), columns[:, : model.n_components]
