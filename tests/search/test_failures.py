import time
import traceback
import warnings

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import Lasso, Ridge
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info

import cvdist
from tests.estimators import Model, Step
from tests.parity import assert_parity

everywhere = pytest.mark.parametrize("n_jobs", [None, 2])


@everywhere
def test_invalid_candidates_rank_last(n_jobs, data):
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="non-finite"):
        found = assert_parity(make_pipeline(Step(), Ridge()), {"ridge__alpha": [-1, 1, "x", 2]}, *data, n_jobs=n_jobs)
    assert found.cv_results_["rank_test_score"][[0, 2]].tolist() == [3, 3]


def test_with_no_valid_candidate_the_error_shows_the_cause(data):
    with pytest.raises(ValueError, match="asked to fail"):
        cvdist.GridSearchCV(Model(how="raise"), {"shrink": [0, 1]}, n_jobs=2).fit(*data)


def test_raise_gives_that_exception_promptly_and_frees_the_workers(data):
    search = cvdist.GridSearchCV(
        Model(seconds=200), {"how": ["raise", None]}, cv=[(np.arange(60), np.arange(60, 120))], n_jobs=2
    )
    began = time.monotonic()
    with pytest.raises(ArithmeticError, match="asked to fail") as caught:
        search.set_params(error_score="raise").fit(*data)
    assert "misbehave" in "".join(traceback.format_tb(caught.value.__traceback__))
    assert len(cvdist.cross_val_score(Model(seconds=0.1), *data, n_jobs=2)) == 5
    assert time.monotonic() - began < 100  # far less than the abandoned fit


@everywhere
def test_a_warning_from_200_fits_is_shown_once_and_filters_apply(n_jobs, data):
    search = cvdist.GridSearchCV(Model(how="warn"), {"shrink": np.arange(40.0)}, refit=False, n_jobs=n_jobs)
    with warnings.catch_warnings(record=True, action="always") as caught:
        search.fit(*data)
    (message,) = (str(each.message) for each in caught if "odd number" in str(each.message))
    assert "200 fits" in message and "shrink=" in message
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.filterwarnings("ignore", module="tests.estimators")
        search.fit(*data)
    assert not [each for each in caught if "odd number" in str(each.message)]
    with warnings.catch_warnings(), pytest.raises(ValueError, match="All the 200 fits failed"):
        warnings.filterwarnings("error", "odd number")
        search.fit(*data)


def test_shared_fits_still_warn_of_convergence(data):
    X, y = data
    with pytest.warns(ConvergenceWarning, match="10 fits"):
        cvdist.GridSearchCV(Lasso(max_iter=1), {"alpha": [1e-4, 1e-3]}, refit=False).fit(np.c_[X, X + 0.01 * X**2], y)


def test_fits_keep_to_one_thread_and_a_search_inside_a_search_does_not_deadlock(data):
    def busy_threads(model, X, y):
        import joblib

        return max(joblib.effective_n_jobs(2), *(pool["num_threads"] for pool in threadpool_info()))

    inner = cvdist.GridSearchCV(RandomForestRegressor(4, n_jobs=2), {"max_depth": [1, 2]}, cv=2, n_jobs=2)
    assert cvdist.cross_val_score(inner, *data, cv=3, n_jobs=2, scoring=busy_threads).tolist() == [1, 1, 1]


def test_options_are_checked():
    with pytest.raises(cvdist.InputError, match="fit_timeout"), cvdist.options(fit_timout=1):
        pass
    with pytest.raises(cvdist.InputError, match="positive"), cvdist.options(fit_timeout="soon"):
        pass
