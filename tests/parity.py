"""Comparing a search with scikit-learn's."""

import numpy as np
from sklearn import model_selection

import cvdist


def scores(search):
    results = search.cv_results_
    return np.array([results[key] for key in sorted(results) if key.startswith("split")], dtype=float)


def assert_close(ours, theirs):
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    np.testing.assert_array_equal(np.isnan(ours), np.isnan(theirs))
    assert np.nanmax(np.abs(ours - theirs) / np.maximum(1, np.abs(theirs)), initial=0) <= 1e-9


def assert_parity(estimator, grid, X, y, fit=None, **settings):
    ours = cvdist.GridSearchCV(estimator, grid, **settings).fit(X, y, **(fit or {}))
    theirs = model_selection.GridSearchCV(estimator, grid, **{**settings, "n_jobs": None}).fit(X, y, **(fit or {}))
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert_close(scores(ours), scores(theirs))
    return ours
