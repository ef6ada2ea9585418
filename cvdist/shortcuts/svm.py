"""SVC and SVR: one kernel matrix for every C and epsilon.

libsvm trains on kernel values rounded to float32. Ours come from a matrix product and differ from its own
in the last bits of a float64, so the few that lie on a float32 rounding edge are computed again its way.
Training then takes the very same steps.
"""

import copy
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import ddot
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import validate_data

from cvdist.compat import estimators
from cvdist.compat.fitting import take_rows
from cvdist.errors import Decline
from cvdist.shortcuts.base import Shortcut
from cvdist.shortcuts.equivalents import KERNEL_PARAMETERS

MAX_ROWS = 11_000  # a matrix of about 1 GB
BLOCK_CELLS = 65_536
TOO_CLOSE_TO_CALL = 1e-9


class KernelMatrix(Shortcut):
    label = "kernel"
    serves = {"sklearn.SVC", "sklearn.SVR"}
    varies = {"C", "epsilon", "gamma", "coef0", "degree", "probability"}
    stands_in = True
    kernel: _Kernel | None = None
    is_prepared = False

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return not model.verbose and isinstance(model.kernel, str) and model.kernel in KERNEL_PARAMETERS

    @classmethod
    def pays_alone(cls, model: Any) -> bool:
        return _calibrates(model)

    @classmethod
    def family(cls, model: Any) -> Any:
        return super().family(model), [getattr(model, name) for name in KERNEL_PARAMETERS[model.kernel]]

    @classmethod
    def order(cls, model: Any) -> tuple[float, ...]:
        return model.C, model.epsilon

    def covers(self, model: Any) -> bool:
        if _calibrates(model) and self.rows.reads_probabilities:
            raise Decline("the scorer reads its probabilities")
        if self.is_prepared and self.kernel is None and not _calibrates(model):
            raise Decline("a kernel matrix would not pay")
        return self.is_prepared

    def prepare(self, model: Any) -> None:
        self.is_prepared = True
        if self._matrix_pays(_uncalibrated(model)):
            self.kernel = _Kernel(model, self.X)

    def fit(self, model: Any) -> Any:
        model = _uncalibrated(model)
        if self.kernel is None:
            return self.fit_in_place(model)
        with config_context(assume_finite=True):
            model.set_params(kernel="precomputed").fit(self.kernel.matrix, self.y, sample_weight=self.weights)
        return _stand_in(model, self.kernel)

    def _matrix_pays(self, model: Any) -> bool:
        rows = np.shape(self.X)[0]
        if sparse.issparse(self.X) or rows > MAX_ROWS or model.kernel == "sigmoid" or self.siblings < 2:
            return False
        if self.weights is not None and not (np.asarray(self.weights) > 0).all():
            return False  # libsvm drops such rows and renumbers the rest
        # libsvm computes only the columns of support vectors. A sample shows how many those are.
        sample = np.arange(0, rows, max(1, rows // 300))
        try:
            with warnings.catch_warnings(action="ignore"):
                trial = clone(model).set_params(max_iter=2000)
                trial.fit(take_rows(self.X, sample), take_rows(self.y, sample))
        except ValueError:
            return False
        return bool(self.siblings * len(trial.support_) >= len(sample))


def _calibrates(model: Any) -> bool:
    return getattr(model, "probability", False) not in ("deprecated", False)


def _uncalibrated(model: Any) -> Any:
    """Probabilities cost five more fits, and change no other answer."""
    return clone(model).set_params(probability=False) if _calibrates(model) else clone(model)


class _Kernel:
    def __init__(self, model: Any, X: Any) -> None:
        self.model = clone(model)  # remembers the columns, to check later rows against them
        self.X = X = validate_data(self.model, X, dtype=np.float64, order="C")
        self.gamma = model.gamma
        if isinstance(model.gamma, str):
            variance = X.var() if model.gamma == "scale" else 1
            self.gamma = 1.0 / (X.shape[1] * variance) if variance else 1.0
        self.squares = np.array([ddot(row, row) for row in X])
        self.matrix = self._training_matrix()
        self._scored: dict[int, tuple[Any, Any]] = {}

    def _from_dots(self, dots: Any, squares: Any, exp: Callable[[Any], Any] = np.exp) -> Any:
        """libsvm's formulas, in its order of operations."""
        if self.model.kernel == "linear":
            return dots
        if self.model.kernel == "rbf":
            return exp(-self.gamma * (squares - 2 * dots))
        base, power, degree = self.gamma * dots + self.model.coef0, 1.0 + 0 * dots, self.model.degree
        while degree:
            power, base, degree = power * base if degree % 2 else power, base * base, degree // 2
        return power

    def _exactly(self, i: int, j: int) -> float:
        return self._from_dots(ddot(self.X[i], self.X[j]), self.squares[i] + self.squares[j], math.exp)

    def _training_matrix(self) -> Any:
        if self.gamma <= 0:
            raise Decline("gamma is zero")
        rows = len(self.X)
        offset = {"linear": 0, "rbf": 1, "poly": abs(self.model.coef0)}[self.model.kernel] / self.gamma
        slack = 16 * np.finfo(float).eps * (self.squares.max() + offset)
        matrix, on_edge, step = np.empty((rows, rows)), 0, max(16, BLOCK_CELLS // rows)
        for start in range(0, rows, step):
            stop = min(start + step, rows)
            dots, squares = self.X[start:stop] @ self.X[:stop].T, self.squares[start:stop, None] + self.squares[:stop]
            if self.model.kernel == "rbf":  # one exp serves both bounds
                values, margin = self._from_dots(dots, squares), 2 * self.gamma * slack
                low, high = ((values * factor).astype(np.float32) for factor in (1 - margin, 1 + margin))
            else:
                low, high = (self._from_dots(dots + shift, squares).astype(np.float32) for shift in (-slack, slack))
            edges = np.nonzero(low != high)
            on_edge += len(edges[0])
            if on_edge > 1000 + rows * rows // 500 or not np.isfinite(low).all():
                raise Decline("too many kernel values lie on a rounding edge")
            low[edges] = [self._exactly(start + i, j) for i, j in zip(*edges)]
            matrix[start:stop, :stop], matrix[:stop, start:stop] = low, low.T
        np.fill_diagonal(matrix, [self._exactly(i, i) for i in range(rows)])  # libsvm keeps these as float64
        return matrix

    def against_training_rows(self, X: Any) -> Any:
        if id(X) not in self._scored:
            rows = validate_data(self.model, X, dtype=np.float64, order="C", reset=False)
            if len(rows) > 2 * MAX_ROWS:
                raise Decline("there are too many rows to score")
            matrix, step = rows @ self.X.T, max(16, BLOCK_CELLS // len(self.X))
            for start in range(0, len(rows), step):
                block = slice(start, start + step)
                matrix[block] = self._from_dots(matrix[block], (rows[block] ** 2).sum(axis=1)[:, None] + self.squares)
            self._scored[id(X)] = X, matrix
        return self._scored[id(X)][1]


def _stand_in(on_matrix: Any, kernel: _Kernel) -> Any:
    """The real model, answering from the shared matrix wherever rounding cannot change a score."""
    real = copy.copy(on_matrix)
    estimators.give_svm_its_vectors(real, kernel.X, kernel.model.kernel, kernel.gamma)
    vars(real).update({name: value for name, value in vars(kernel.model).items() if name.endswith("_in_")})
    # Kernel values carry a rounding error in proportion to these, and coefficients multiply it.
    scale = max(1, np.abs(kernel.matrix.diagonal()).max()) * max(1, kernel.gamma * kernel.squares.max())
    if np.abs(real.dual_coef_).max(initial=0) * scale > 1e4:
        return real

    def answer(method: str, X: Any) -> Any:
        matrix = kernel.against_training_rows(X)
        with config_context(assume_finite=True):
            values = getattr(on_matrix, method)(matrix)
            if not is_classifier(real):
                return values
            margins = estimators.svm_margins(on_matrix, matrix).reshape(len(values), -1)
        close = (np.abs(margins) < TOO_CLOSE_TO_CALL).any(axis=1)
        if method == "decision_function":
            close |= _has_near_twin(values.reshape(len(values), -1))
        if close.any():
            values[close] = getattr(real, method)(take_rows(X, np.flatnonzero(close)))
        return values

    def predict(X: Any) -> Any:
        return real.predict(X) if getattr(real, "break_ties", False) else answer("predict", X)

    def decision_function(X: Any) -> Any:
        return answer("decision_function", X)

    stand_in = copy.copy(real)
    stand_in.predict = predict
    if is_classifier(real):
        stand_in.decision_function = decision_function
    return stand_in


def _has_near_twin(values: Any) -> Any:
    """Rows with a value so near another that rounding could reorder the two."""
    order = np.argsort(values, axis=None)
    near = np.diff(values.ravel()[order]) < TOO_CLOSE_TO_CALL
    flags = np.zeros(values.size, dtype=bool)
    flags[order[:-1][near]] = flags[order[1:][near]] = True
    return flags.reshape(values.shape).any(axis=1)
