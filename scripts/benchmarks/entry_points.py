"""Every Python entry point against scikit-learn's, on a tiny input in process and on large ones with n_jobs=2."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import model_selection
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

import cvdist

from .timing import best_times, difference, header, row
from .workloads import classes, documents

ALPHAS = [0.01, 0.1, 1.0, 10.0]


def inputs():
    rng = np.random.default_rng(1)
    yield "iris", None, lambda: (RidgeClassifier(), "alpha", *load_iris(return_X_y=True))
    yield "dense 1M x 20", 2, lambda: (RidgeClassifier(), "alpha", *classes(1_000_000, 20))

    def counts():
        X = sparse.random_array((1_000_000, 5000), density=0.002, format="csr", rng=rng)
        return MultinomialNB(), "alpha", X, (X[:, :100].sum(axis=1) > 0).astype(int)

    def frame():
        texts, y = documents(1_000_000, words=3)
        X = pd.DataFrame({"text": texts, "kind": rng.choice(list("abcdef"), len(y))})
        encode = make_column_transformer(
            (HashingVectorizer(n_features=2**12, alternate_sign=False), "text"), (OneHotEncoder(), ["kind"])
        )
        return Pipeline([("encode", encode), ("model", MultinomialNB())]), "model__alpha", X, y

    yield "sparse 1M x 5,000", 2, counts
    yield "frame with text, 1M", 2, frame


def calls(estimator, name, X, y, n_jobs):
    def search(kind, library, **keywords):
        fitted = getattr(library, kind)(estimator, {name: ALPHAS}, n_jobs=n_jobs, **keywords).fit(X, y)
        return fitted.cv_results_["mean_test_score"]

    def tune(library):
        if library is cvdist:
            return cvdist.tune(estimator, {name: ALPHAS}, X, y, n_jobs=n_jobs).candidates["mean"]
        train, test = map(
            np.sort, model_selection.train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=0)
        )
        rows, folds = getattr(X, "iloc", X), model_selection.StratifiedKFold(5, shuffle=True, random_state=0)
        fitted = library.GridSearchCV(estimator, {name: ALPHAS}, cv=folds, n_jobs=n_jobs).fit(rows[train], y[train])
        fitted.score(rows[test], y[test])
        return fitted.cv_results_["mean_test_score"]

    return {
        "cross_val_score": lambda library: library.cross_val_score(estimator, X, y, n_jobs=n_jobs),
        "cross_validate": lambda library: library.cross_validate(estimator, X, y, n_jobs=n_jobs)["test_score"],
        "cross_val_predict": lambda library: library.cross_val_predict(estimator, X, y, n_jobs=n_jobs),
        "learning_curve": lambda library: library.learning_curve(
            estimator, X, y, train_sizes=[0.3, 1.0], shuffle=True, random_state=0, n_jobs=n_jobs
        )[2],
        "validation_curve": lambda library: library.validation_curve(
            estimator, X, y, param_name=name, param_range=ALPHAS, n_jobs=n_jobs
        )[1],
        "GridSearchCV": partial(search, "GridSearchCV"),
        "RandomizedSearchCV": partial(search, "RandomizedSearchCV", n_iter=3, random_state=0),
        "HalvingGridSearchCV": partial(search, "HalvingGridSearchCV", random_state=0),
        "tune": tune,
    }


def main(arguments):
    columns = {}
    for label, n_jobs, make in inputs():
        if arguments.only.lower() not in label:
            continue
        estimator, name, X, y = make()
        for library in (cvdist, model_selection):  # starts the workers
            library.cross_val_score(estimator, X[:150], y[:150], n_jobs=n_jobs)
        repeats = 10 * arguments.repeats if n_jobs is None else 1 if "text" in label else arguments.repeats
        for entry, call in calls(estimator, name, X, y, n_jobs).items():
            with cvdist.options(progress=False):
                times, scores = best_times({each: partial(call, each) for each in (cvdist, model_selection)}, repeats)
            difference(scores[cvdist], scores[model_selection])
            columns.setdefault(label, {})[entry] = f"{times[model_selection] / times[cvdist]:.2f}x"
    header("scikit-learn's time over cvdist's", *columns)
    for entry in next(iter(columns.values()), ()):
        row(entry, *(column[entry] for column in columns.values()))
