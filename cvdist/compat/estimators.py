"""The private pieces of scikit-learn's estimators that shortcuts need in order to match them bit for bit."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator

from cvdist.compat import name_used_by, private, set_private

_LINEAR = "sklearn.linear_model._base"


def check_weights(weights: Any, X: Any, dtype: Any = None) -> Any:
    return private("sklearn.utils.validation", "_check_sample_weight")(weights, X, dtype=dtype)


def check_params(model: Any) -> None:
    if constraints_of(model):
        private(model, "_validate_params")()


def constraints_of(model: Any) -> dict[str, Any]:
    """What each parameter of one of scikit-learn's own estimators may be."""
    return getattr(model, name_used_by(private(BaseEstimator, "_validate_params"), "_parameter_constraints"), {})


def has_callbacks(model: Any) -> bool:
    opening = private(private("sklearn.callback", "CallbackSupportMixin"), "_init_callback_context")
    return hasattr(model, name_used_by(opening, "_skl_callbacks"))


def settings_of(model: Any) -> dict[str, Any]:
    """What calls such as `set_output` and `set_fit_request` have left on an unfitted scikit-learn estimator."""
    return {name: value for name, value in vars(model).items() if name.startswith("_")}


def ridge_classifier_inputs(model: Any, X: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
    X, _, weights, signs = private(model, "_prepare_data")(X, y, weights, model.solver)
    return X, signs, weights


def ridge_system(X: Any, y: Any, weights: Any, fit_intercept: bool, copy: bool) -> tuple[Any, Any, tuple[Any, ...]]:
    """X'X, X'y and the offsets, as Ridge's Cholesky solver forms them."""
    if weights is not None:
        weights = check_weights(weights, X, dtype=X.dtype)
    X, y, *offsets, _ = private(_LINEAR, "_preprocess_data")(
        X, y, fit_intercept=fit_intercept, sample_weight=weights, rescale_with_sw=False, copy=copy, check_input=False
    )
    y = y.reshape(len(y), -1)
    if weights is not None:
        X, y, _ = private(_LINEAR, "_rescale_data")(X, y, weights, inplace=True)
    return X.T @ X, X.T @ y, tuple(offsets)


def elastic_net_system(X: Any, y: Any, weights: Any, fit_intercept: bool) -> tuple[Any, Any, Any, tuple[Any, ...]]:
    """The centred target, X'X, X'y and the offsets, as ElasticNet forms them. Overwrites `X`."""
    if weights is not None:
        weights = check_weights(weights, X, dtype=X.dtype)
        weights = weights * (len(X) / np.sum(weights))
    _, y, *offsets, gram, Xy = private(_LINEAR, "_pre_fit")(
        X, y, None, True, fit_intercept=fit_intercept, copy=False, sample_weight=weights
    )
    return y, gram, Xy, tuple(offsets)


def set_intercept(model: Any, offsets: tuple[Any, ...]) -> None:
    private(model, "_set_intercept")(*offsets)


def keep_histogram_rounds(model: Any, rounds: int) -> None:
    set_private(model, _predictors=private(model, "_predictors")[:rounds])


def pca_solver(model: Any) -> str:
    return private(model, "_fit_svd_solver")


def neighbour_search(model: Any) -> tuple[str, Any, Any]:
    """The algorithm that a fitted neighbours model chose, its training rows and their encoded targets."""
    return private(model, "_fit_method"), private(model, "_fit_X"), private(model, "_y")


def always_ask_kneighbors(model: Any) -> None:
    set_private(model, _fit_method="shared")  # "brute" lets a classifier vote without calling `kneighbors`


def rows_for_same_brute_strategy(queried: int, fitted: int) -> int:
    """How many rows a repeated query needs if it is to break ties as a query of `queried` rows does."""
    if fitted < queried:
        return queried
    threads = private("sklearn.utils._openmp_helpers", "_openmp_effective_n_threads")()
    return min(queried, 4 * get_config()["pairwise_dist_chunk_size"] * threads + 1)


def give_svm_its_vectors(model: Any, X: Any, kernel: str, gamma: float) -> None:
    """Turn a model fitted on a kernel matrix into the model fitted on the rows themselves."""
    set_private(model, _gamma=gamma)
    model.kernel, model.support_vectors_ = kernel, X[model.support_]
    model.shape_fit_, model.n_features_in_ = X.shape, X.shape[1]


def svm_margins(model: Any, X: Any) -> Any:
    """The one-against-one decision values, whose signs decide every vote."""
    return private(model, "_decision_function")(X)
