"""Lasso and ElasticNet: one Gram matrix, then coordinate descent from zero for each candidate.

Warm starts would be faster still, but they stop at other points and so change the scores.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from cvdist.compat import estimators
from cvdist.errors import Decline
from cvdist.shortcuts.base import Shortcut

COLUMNS_PER_SIBLING = 200  # beyond this, forming the matrix costs more than it saves
MAX_COLUMNS = 5000
MAX_DRIFT = 1e-10
MIN_TOLERANCE = 1e-8  # below this, rounding in the Gram form could decide when descent stops


class ElasticNetGram(Shortcut):
    label = "Gram matrix"
    serves = {"sklearn.Lasso", "sklearn.ElasticNet"}
    varies = {"alpha", "l1_ratio", "tol", "max_iter", "positive", "random_state", "copy_X", "warm_start"}
    stays_finite = overwrites_rows = True
    gram: Any = None

    @classmethod
    def accepts(cls, model: Any) -> bool:
        plain = model.selection == "cyclic" and isinstance(model.precompute, bool)
        return plain and model.alpha > 0 and model.l1_ratio > 0 and model.tol >= MIN_TOLERANCE

    @classmethod
    def family(cls, model: Any) -> Any:
        return cls.__name__, model.fit_intercept

    def covers(self, model: Any) -> bool:
        return self.gram is not None

    def prepare(self, model: Any) -> None:
        widest = min(MAX_COLUMNS, COLUMNS_PER_SIBLING * self.siblings)
        if sparse.issparse(self.X) or np.shape(self.X)[1] > min(len(self.X), widest):
            raise Decline("the rows are sparse or wide")
        template = clone(model)
        floats = [np.float64, np.float32]
        X, y = validate_data(
            template,
            self.X,
            self.y,
            dtype=floats,
            copy=not self.rows.owned,
            force_writeable=True,
            multi_output=True,
            y_numeric=True,
        )
        if X.dtype != np.float64:
            raise Decline("the rows are float32")  # in float32 the two forms differ by up to 5e-3
        y, gram, Xy, self.offsets = estimators.elastic_net_system(X, y, self.weights, model.fit_intercept)
        self.seen = {name: value for name, value in vars(template).items() if name.endswith("_in_")}
        self.targets = np.ascontiguousarray(y.reshape(len(y), -1).T)
        self.Xy = np.ascontiguousarray(Xy.reshape(len(Xy), -1).T)
        self.shape_only = np.broadcast_to(0.0, X.shape)
        self.gram, self.X, self.rows.X = gram, None, None

    def fit(self, model: Any) -> Any:
        settings = {name: getattr(model, name) for name in ("l1_ratio", "tol", "max_iter", "positive")}
        settings.update(alphas=[model.alpha], precompute=self.gram, check_input=False, return_n_iter=True)
        with config_context(skip_parameter_validation=True):  # the model's own have been checked
            paths = [model.path(self.shape_only, y, Xy=Xy, **settings) for y, Xy in zip(self.targets, self.Xy)]
        coefficients = np.array([path[1][:, 0] for path in paths])
        gaps, iterations = np.array([path[2][0] for path in paths]), [path[3][0] for path in paths]
        drifts = map(self._could_drift, self.targets, self.Xy, coefficients, iterations)
        if not np.isfinite(coefficients).all() or any(drifts):
            raise Decline("rounding in the Gram matrix could show in the score")
        which: Any = 0 if len(paths) == 1 else slice(None)
        vars(model).update(self.seen, coef_=coefficients[which], dual_gap_=gaps[which], n_iter_=iterations[which])
        estimators.set_intercept(model, self.offsets)
        return model

    def _could_drift(self, y: Any, Xy: Any, weights: Any, passes: int) -> bool:
        """Whether rounding could come near the model's own error.

        It grows with each pass and with the target's size. Offsets add to it, because they cancel in a prediction.
        """
        total = y @ y
        error = np.sqrt(max(0, total - 2 * Xy @ weights + weights @ self.gram @ weights) / len(y))
        size = passes * np.sqrt(total / len(y)) + np.abs(self.offsets[0]) @ np.abs(weights)
        return bool(np.finfo(float).eps * size > MAX_DRIFT * min(max(1, error), np.sqrt(total / len(y))))
