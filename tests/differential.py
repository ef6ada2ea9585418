"""Random searches, each run by scikit-learn and by cvdist. Scores and errors must agree.

The tests run a seeded sample. For a longer hunt: python -m tests.differential --minutes 30 --first 100000
"""

import argparse
import contextlib
import io
import logging
import sys
import time
import warnings
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from sklearn import (
    compose,
    ensemble,
    feature_selection,
    model_selection,
    multiclass,
    multioutput,
    pipeline,
    preprocessing,
)
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import cvdist
from cvdist.shortcuts import shortcut_for
from cvdist.worker import step_store
from cvdist.worker.state import WorkerState
from tests.parity import scores
from tests.random_inputs import TRAITS, InPlace, configured, library, looks_inside, pick, table


@dataclass
class Case:
    model: object
    grid: dict
    traits: list
    settings: dict
    weighted: str
    seed: int

    def run(self, module):
        """The scores, or the kind of error."""
        rng = np.random.default_rng(self.seed)
        X, y = table(rng, self.traits, is_classifier(self.model))
        fit = {self.weighted: rng.exponential(size=len(y)) * (rng.random(len(y)) > 0.1)} if self.weighted else {}
        search = module.GridSearchCV(self.model, self.grid, cv=model_selection.KFold(2), **self.settings)
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            try:
                found = scores(search.fit(X, y, **fit))
                return np.append(found, looks_inside(search.best_estimator_, X, y)) if search.refit else found
            except Exception as error:
                return type(error).__name__


def prefixed(prefix, grid):
    return {f"{prefix}__{name}": values for name, values in grid.items()}


def case_for(seed):
    """Seeds take the estimators in turn, so that any few hundred in a row meet them all."""
    rng, (predictors, transformers) = np.random.default_rng(seed), library()
    served = [each for each in predictors + transformers if shortcut_for(each)]
    pool = (served, predictors, transformers, transformers, served)[seed % 5]
    subject = pool[seed // 5 % len(pool)]
    traits = rng.choice(TRAITS, pick(rng, [0, 1, 1, 2, 3]), replace=False).tolist()
    model, grid = configured(rng, subject, rng.integers(1, 4))
    weighted = "sample_weight"
    if any(subject is each for each in predictors):
        model, grid = wrapped(rng, model, grid, traits)
        if rng.random() < 0.35:
            first = (
                configured(rng, pick(rng, transformers), 0)[0] if rng.random() < 0.4 else preprocessing.MaxAbsScaler()
            )
            model, grid, weighted = (
                pipeline.Pipeline([("t", first), ("m", model)]),
                prefixed("m", grid),
                "m__sample_weight",
            )
    else:
        model, grid = around_transformer(rng, model, grid if seed % 5 != 2 else {}, as_branch=seed % 5 == 3)
        weighted = pick(rng, ["m__sample_weight", "m__sample_weight", "t__sample_weight"])
    names = ["r2", "neg_mean_absolute_error", "neg_root_mean_squared_error", "neg_median_absolute_error"]
    if is_classifier(model):
        names = ["accuracy", "roc_auc", "average_precision", "neg_log_loss", "f1", "f1_weighted", "balanced_accuracy"]
    scoring = pick(rng, [None, None, pick(rng, names), pick(rng, names), names[:4], looks_inside])
    settings = {"scoring": scoring, "return_train_score": rng.random() < 0.3}
    settings |= {
        "error_score": pick(rng, [np.nan] * 5 + [-7, "raise"]),
        "refit": scoring is None and rng.random() < 0.3,
    }
    return Case(model, grid, traits, settings, weighted if rng.random() < 0.25 else "", seed)


def wrapped(rng, model, grid, traits):
    if rng.random() > 0.12:
        return model, grid
    if rng.random() < 0.5:
        traits.append("outputs")
        kind = multioutput.MultiOutputClassifier if is_classifier(model) else multioutput.MultiOutputRegressor
        return kind(model), prefixed("estimator", grid)
    if is_classifier(model) and rng.random() < 0.3:
        return ensemble.VotingClassifier([("only", model)], voting="soft"), prefixed("only", grid)
    if is_classifier(model):
        return multiclass.OneVsRestClassifier(model), prefixed("estimator", grid)
    return compose.TransformedTargetRegressor(model, transformer=preprocessing.StandardScaler()), prefixed(
        "regressor", grid
    )


def around_transformer(rng, transformer, grid, as_branch):
    if as_branch:
        other = feature_selection.SelectKBest(feature_selection.f_regression)
        branches = [("a", transformer, [0, 1, 2, 3]), ("b", other, [3, 4, 5])]
        by_columns = rng.random() < 0.5
        transformer = (
            compose.ColumnTransformer(branches) if by_columns else pipeline.FeatureUnion([b[:2] for b in branches])
        )
        grid = {"b__k": [1, 2]}
    elif rng.random() < 0.15:
        transformer, grid = pipeline.Pipeline([("inner", transformer)]), prefixed("inner", grid)
    last, own = pick(
        rng,
        [
            (Ridge(solver="svd"), {"alpha": [0.1, 5]}),
            (Ridge(copy_X=False), {"alpha": [0.1, 5]}),
            (DecisionTreeRegressor(random_state=0), {"max_depth": [2, None]}),
            (LogisticRegression(), {"fit_intercept": [True, False]}),
        ],
    )
    middle = pick(rng, ["passthrough"] * 3 + [InPlace(), preprocessing.StandardScaler(copy=False)])
    return pipeline.Pipeline([("t", transformer), ("u", middle), ("m", last)]), prefixed("t", grid) | prefixed("m", own)


def agree(ours, theirs):
    if isinstance(ours, str) or isinstance(theirs, str):
        return isinstance(ours, str) and isinstance(theirs, str) and ours == theirs
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-9, atol=1e-9, equal_nan=True)


@contextlib.contextmanager
def passing_steps():
    """In this process, each pair fetches its steps' rows if it can. Yields whether each did."""
    fetch_into, start, fetched = step_store.StepExchange.fetch_into, WorkerState.__init__, []

    def with_a_store(state, context):
        start(state, context)
        state.step_store = step_store.StepStore()

    def forgetting(exchange, levels, held):
        seconds = fetch_into(exchange, levels, 0)
        fetched.append(len(levels) > 1 and levels[1].was_fetched)
        return seconds

    with (
        patch.multiple(step_store, SLOW_SECONDS=0, BYTES_WORTH_A_SECOND=np.inf, MOST_TIME_SHARE=np.inf),
        patch.object(step_store.StepExchange, "fetch_into", forgetting),
        patch.object(WorkerState, "__init__", with_a_store),
        patch("cvdist.compat.dask.own_address", str),
    ):
        yield fetched


def fault_in(seed):
    """What is wrong with this seed's case, if anything, and whether it gave any score."""
    case, failures = case_for(seed), []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: failures.append(record.getMessage())
    logging.getLogger("cvdist").addHandler(handler)
    try:
        with threadpool_limits(1):
            theirs, ours = case.run(model_selection), case.run(cvdist)
            differs = not agree(ours, theirs) and all(agree(case.run(model_selection), theirs) for _ in range(3))
    finally:
        logging.getLogger("cvdist").removeHandler(handler)
    scored = not isinstance(theirs, str) and bool(np.isfinite(theirs).any())
    if differs and case.settings["error_score"] == "raise" and isinstance(ours, str) and isinstance(theirs, str):
        differs = False  # several pairs fail, and which is met first depends on the order of work
    if differs or failures:
        return (
            f"seed {seed}: {' '.join(str(case).split())}\n{failures or ''}\nscikit-learn {theirs}\ncvdist {ours}",
            scored,
        )
    return None, scored


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--pass-steps", action="store_true", help="send reused steps the way that workers do")
    options = parser.parse_args()
    end, cases, faults, with_scores = time.monotonic() + 60 * options.minutes, 0, 0, 0
    while not cases or time.monotonic() < end:
        with passing_steps() if options.pass_steps else contextlib.nullcontext():
            fault, scored = fault_in(options.first + cases)
        cases, faults, with_scores = cases + 1, faults + bool(fault), with_scores + scored
        if fault:
            print(fault, end="\n\n", flush=True)
    print(f"{cases:,} cases, {with_scores:,} of them with scores; {faults} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
