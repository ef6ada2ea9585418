"""Ridge: one Gram matrix, then the same Cholesky solve as scikit-learn's for each alpha."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import validate_data

from cvdist.bridge import internals
from cvdist.shortcuts.base import Decline, Shortcut


class RidgeGram(Shortcut):
    label = "Gram matrix"
    serves = {"sklearn.Ridge", "sklearn.RidgeClassifier"}
    varies = {"alpha", "tol", "max_iter", "random_state", "copy_X", "solver"}
    template: Any = None

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return model.solver in ("auto", "cholesky") and not model.positive and isinstance(model.alpha, Real)

    def prepare(self, model: Any) -> bool:
        if self.template is not None:
            return False
        if sparse.issparse(self.X) or np.shape(self.X)[1] > len(self.X):
            raise Decline  # Ridge takes another solver, or the kernel form
        template, weights = clone(model), self.weights
        if is_classifier(model):
            X, y, weights = internals.ridge_classifier_inputs(template, self.X, self.y, weights)
        else:
            floats = [np.float64, np.float32]
            X, y = validate_data(
                template, self.X, self.y, dtype=floats, force_writeable=True, multi_output=True, y_numeric=True
            )
        X = X.astype(X.dtype if X.dtype == np.float32 else np.float64, copy=False)
        self.gram, self.Xy, self.offsets = internals.ridge_system(
            X, y, weights, model.fit_intercept, not self.owns_rows
        )
        self.X = None
        template.n_iter_, template.solver_ = None, "cholesky"
        self.template = template
        return True

    def fit(self, model: Any) -> Any:
        system = self.gram.copy()
        system.flat[:: len(system) + 1] += system.dtype.type(model.alpha)
        coefficients = linalg.solve(system, self.Xy, assume_a="pos", overwrite_a=True).T
        fitted = self.relabel(self.template, model)
        fitted.coef_ = coefficients.ravel() if len(coefficients) == 1 else coefficients
        internals.set_intercept(fitted, self.offsets)
        return fitted
