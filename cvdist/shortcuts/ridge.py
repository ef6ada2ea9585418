"""Ridge: one Gram matrix, then the same Cholesky solve as scikit-learn's for each alpha."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import validate_data

from cvdist.compat import estimators
from cvdist.errors import Decline
from cvdist.shortcuts.base import Shortcut


class RidgeGram(Shortcut):
    label = "Gram matrix"
    serves = {"sklearn.Ridge", "sklearn.RidgeClassifier"}
    varies = {"alpha", "tol", "max_iter", "random_state", "copy_X", "solver"}
    stays_finite = overwrites_rows = True
    template: Any = None

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return model.solver in ("auto", "cholesky") and not model.positive and isinstance(model.alpha, Real)

    def covers(self, model: Any) -> bool:
        return self.template is not None

    def prepare(self, model: Any) -> None:
        if sparse.issparse(self.X) or np.shape(self.X)[1] > len(self.X):
            raise Decline("the rows are sparse or wide")  # Ridge takes another solver, or the kernel form
        template, weights = clone(model), self.weights
        if is_classifier(model):
            X, y, weights = estimators.ridge_classifier_inputs(template, self.X, self.y, weights)
        else:
            floats = [np.float64, np.float32]
            X, y = validate_data(
                template, self.X, self.y, dtype=floats, force_writeable=True, multi_output=True, y_numeric=True
            )
        if X.dtype.kind == "f" and X.dtype not in (np.float32, np.float64):
            raise Decline(f"the rows are {X.dtype}")  # the weights would be rounded to that too
        X = X.astype(X.dtype if X.dtype == np.float32 else np.float64, copy=False)
        self.gram, self.Xy, self.offsets = estimators.ridge_system(
            X, y, weights, model.fit_intercept, not self.rows.owned
        )
        self.X = self.rows.X = None
        template.n_iter_, template.solver_ = None, "cholesky"
        self.template = template

    def fit(self, model: Any) -> Any:
        system = self.gram.copy()
        system.flat[:: len(system) + 1] += system.dtype.type(model.alpha)
        try:
            coefficients = linalg.solve(system, self.Xy, assume_a="pos", overwrite_a=True).T
        except linalg.LinAlgError:
            raise Decline("the Gram matrix is singular") from None  # Ridge turns to another solver
        fitted = self.relabel(self.template, model)
        fitted.coef_ = coefficients.ravel() if len(coefficients) == 1 else coefficients
        estimators.set_intercept(fitted, self.offsets)
        return fitted
