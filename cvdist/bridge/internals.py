"""The private pieces of estimators that shortcuts need in order to match them bit for bit."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.linear_model._base import _pre_fit, _preprocess_data, _rescale_data
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
from sklearn.utils.validation import _check_sample_weight

check_weights = _check_sample_weight


def check_params(model: Any) -> None:
    if hasattr(model, "_parameter_constraints"):
        model._validate_params()


def ridge_classifier_inputs(model: Any, X: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
    X, _, weights, signs = model._prepare_data(X, y, weights, model.solver)
    return X, signs, weights


def ridge_system(X: Any, y: Any, weights: Any, fit_intercept: bool, copy: bool) -> tuple[Any, Any, tuple[Any, ...]]:
    """X'X, X'y and the offsets, as Ridge's Cholesky solver forms them."""
    if weights is not None:
        weights = check_weights(weights, X, dtype=X.dtype)
    X, y, *offsets, _ = _preprocess_data(
        X, y, fit_intercept=fit_intercept, sample_weight=weights, rescale_with_sw=False, copy=copy, check_input=False
    )
    y = y.reshape(len(y), -1)
    if weights is not None:
        X, y, _ = _rescale_data(X, y, weights, inplace=True)
    return X.T @ X, X.T @ y, tuple(offsets)


def elastic_net_system(X: Any, y: Any, weights: Any, fit_intercept: bool) -> tuple[Any, Any, Any, tuple[Any, ...]]:
    """The centred target, X'X, X'y and the offsets, as ElasticNet forms them. Overwrites `X`."""
    if weights is not None:
        weights = check_weights(weights, X, dtype=X.dtype)
        weights = weights * (len(X) / np.sum(weights))
    _, y, *offsets, gram, Xy = _pre_fit(
        X, y, None, True, fit_intercept=fit_intercept, copy=False, sample_weight=weights
    )
    return y, gram, Xy, tuple(offsets)


def set_intercept(model: Any, offsets: tuple[Any, ...]) -> None:
    model._set_intercept(*offsets)


def keep_histogram_rounds(model: Any, rounds: int) -> None:
    model._predictors = model._predictors[:rounds]


def has_output_setting(model: Any) -> bool:
    return hasattr(model, "_sklearn_output_config")


def pca_solver(model: Any) -> str:
    return model._fit_svd_solver


def neighbour_search(model: Any) -> tuple[str, Any, Any]:
    """The algorithm that a fitted neighbours model chose, its training rows and their encoded targets."""
    return model._fit_method, model._fit_X, model._y


def always_ask_kneighbors(model: Any) -> None:
    model._fit_method = "shared"  # "brute" lets a classifier vote without calling `kneighbors`


def rows_for_same_brute_strategy(queried: int, fitted: int) -> int:
    """How many rows a repeated query needs if it is to break ties as a query of `queried` rows does."""
    if fitted < queried:
        return queried
    return min(queried, 4 * get_config()["pairwise_dist_chunk_size"] * _openmp_effective_n_threads() + 1)


def give_svm_its_vectors(model: Any, X: Any, kernel: str, gamma: float) -> None:
    """Turn a model fitted on a kernel matrix into the model fitted on the rows themselves."""
    model.kernel, model._gamma = kernel, gamma
    model.support_vectors_ = X[model.support_]
    model.shape_fit_, model.n_features_in_ = X.shape, X.shape[1]


def svm_margins(model: Any, X: Any) -> Any:
    """The one-against-one decision values, whose signs decide every vote."""
    return model._decision_function(X)
