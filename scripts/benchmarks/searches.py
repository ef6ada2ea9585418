"""Grid searches with 5 folds, on two started single-thread workers each. cvdist has TLS and its journal on."""

import tempfile
from contextlib import nullcontext

import joblib
import numpy as np
from dask_ml import model_selection as dask_ml
from distributed import Client, LocalCluster
from sklearn import linear_model, model_selection

import cvdist

from .timing import best_times, difference, header, row
from .workloads import WORKLOADS


def scores_of(search):
    return [search.cv_results_[f"split{fold}_test_score"] for fold in range(5)]


def contenders(client, arguments, estimator, grid, X, y):
    settings = {"cv": 5, "refit": arguments.refit}

    def ours(journal=True):
        with (
            tempfile.TemporaryDirectory() as folder,
            cvdist.options(checkpoint=folder if journal else None, progress=False),
            client.as_current() if arguments.client else nullcontext(),
        ):
            return scores_of(cvdist.GridSearchCV(estimator, grid, n_jobs=2, **settings).fit(X, y))

    def scikit_learn():
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            return scores_of(model_selection.GridSearchCV(estimator, grid, n_jobs=2, **settings).fit(X, y))

    def on_dask_ml():
        with client.as_current():
            return scores_of(dask_ml.GridSearchCV(estimator, grid, scheduler=client, **settings).fit(X, y))

    return {"cvdist": ours, "scikit-learn": scikit_learn, "dask-ml": on_dask_ml}


def main(arguments):
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        header("Workload", "scikit-learn", "dask-ml", "cvdist", "Against the faster peer", "Target", "Score difference")
        remarks = []
        for name, (target, make) in WORKLOADS.items():
            if arguments.only.lower() not in name.lower():
                continue
            estimator, grid, X, y = make()
            few = {key: values[:1] for key, values in grid.items()}
            best_times(contenders(client, arguments, estimator, few, X[:500], y[:500]), 1)  # starts the workers
            runs = contenders(client, arguments, estimator, grid, X, y)
            times, scores = best_times(runs, arguments.repeats)
            row(
                name,
                *(f"{times[who]:.2f} s" for who in ("scikit-learn", "dask-ml", "cvdist")),
                f"{min(times['scikit-learn'], times['dask-ml']) / times['cvdist']:.2f}x",
                f"{target}x" if target else "",
                f"{difference(scores['cvdist'], scores['scikit-learn']):.0e}",
            )
            if name.startswith("Lasso"):
                remarks.append(lasso_cv(grid, X, y, times["cvdist"], arguments.repeats))
            if name.startswith("2,500"):
                remarks.append(journal_cost(runs["cvdist"], arguments.repeats))
        print("", *remarks, sep="\n")


def lasso_cv(grid, X, y, ours, repeats):
    times, _ = best_times({0: lambda: linear_model.LassoCV(alphas=grid["alpha"], cv=5, n_jobs=2).fit(X, y)}, repeats)
    return f"LassoCV, with warm starts and its refit: {times[0]:.2f} s, which is {times[0] / ours:.2f}x cvdist's time"


def journal_cost(search, repeats):
    runs = [best_times({"on": search, "off": lambda: search(journal=False)}, 1)[0] for _ in range(5 * repeats)]
    cost = np.median([times["on"] / times["off"] for times in runs]) - 1
    return f"The journal adds {cost:+.1%} to the 2,500 fits (median of {len(runs)} paired runs; target: under 3%)"
