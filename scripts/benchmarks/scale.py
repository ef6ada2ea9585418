"""Scale, with sleeping estimators standing in for compute."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil
from distributed import Client, LocalCluster
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline

import cvdist

SLOTS = 64
SMALL = np.zeros((100, 2)), np.zeros(100)


class Sleeper(TransformerMixin, BaseEstimator):
    def __init__(self, seconds=0.0, number=0):
        self.seconds, self.number = seconds, number

    def fit(self, X, y=None):
        if self.seconds:
            time.sleep(self.seconds)
        self.fitted_ = True
        return self

    def transform(self, X):
        return X

    def score(self, X, y=None):
        """The peak memory of the process that it ran in, in GB."""
        with open("/proc/self/status") as status:
            return (
                next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1e6 if len(X) > 100 else 0
            )


def timed(estimator, grid, data=SMALL, **keywords):
    began = time.perf_counter()
    with cvdist.options(progress=False):
        search = cvdist.GridSearchCV(estimator, grid, refit=False, **keywords).fit(*data)
    return time.perf_counter() - began, search


def their_cluster(workers, threads):
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=50,
        memory_limit=0,
    )
    return cluster


def efficiency(label, **keywords):
    timed(Sleeper(1.0), {"number": list(range(30))}, **keywords)  # starts the workers
    varied = np.random.default_rng(0).permutation(np.geomspace(0.26, 2.6, 256))
    cases = {
        "one-second fits": (Sleeper(1.0), {"number": list(range(256))}, 1280),
        "fits of 0.26 to 2.6 s": (Sleeper(), {"seconds": list(varied)}, 5 * varied.sum()),
        # The ideal fits the prefix only once for each fold.
        "a one-second prefix shared over 5 folds": (
            make_pipeline(Sleeper(1.0), Sleeper(1.0)),
            {"sleeper-2__number": list(range(256))},
            1285,
        ),
    }
    for name, (estimator, grid, work) in cases.items():
        seconds, _ = timed(estimator, grid, **keywords)
        print(f"Efficiency on {label}, {name}: {work / SLOTS / seconds:.1%} (target: 90%)", flush=True)


def many_slots():
    with their_cluster(8, 64) as cluster, Client(cluster):
        timed(Sleeper(1.0), {"number": list(range(30))})
        before = time.process_time()
        seconds, _ = timed(Sleeper(10.0), {"number": list(range(512))})
    print(f"Efficiency on 512 slots, five ten-second fits each: {50 / seconds:.1%} (target: 90%)")
    print(f"  The driver and its scheduler took {(time.process_time() - before) / 2.56:.1f} ms of CPU for each pair")


def many_pairs(pairs, share=True):
    timed(Sleeper(), {"number": [0, 1]}, n_jobs=2)
    before = psutil.Process().cpu_times()
    with cvdist.options(share=share):
        seconds, _ = timed(Sleeper(), {"number": list(range(pairs // 5))}, n_jobs=2)
    driver = sum(psutil.Process().cpu_times()[:2]) - sum(before[:2])
    return seconds / pairs, driver / pairs, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def worker_peak(folds, own):
    data = np.ones((1_250_000, 100)), np.zeros(1_250_000)
    if own:
        _, search = timed(Sleeper(), {"number": [0]}, data, cv=folds, n_jobs=2)
    else:
        with their_cluster(2, 1) as cluster, Client(cluster):
            _, search = timed(Sleeper(), {"number": [0]}, data, cv=folds)
    return max(search.cv_results_[f"split{fold}_test_score"][0] for fold in range(folds))


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(arguments):
    if arguments.only in "pairs":
        few, many = (in_fresh_process(many_pairs, pairs) for pairs in (10_000, 100_000))
        print(f"100,000 pairs: driver peak {many[2]:.2f} GB (target: 1 GB)")
        print(f"  {many[0] * 1e3:.2f} ms a pair, {many[0] / few[0]:.2f}x that at 10,000 (target: 1.3x)")
        single = in_fresh_process(many_pairs, 2000, False)
        print(f"Driver CPU: {many[1] * 1e3:.2f} ms a batched pair, {single[1] * 1e3:.2f} ms a task", flush=True)
    if arguments.only in "memory":
        for own, label in ((True, "local workers"), (False, "an existing cluster")):
            peaks = [f"{in_fresh_process(worker_peak, folds, own):.2f} GB with {folds} folds" for folds in (3, 20)]
            print(f"Worker peak on a 1 GB array, {label}: {', '.join(peaks)} (target: 2.5 GB)", flush=True)
    if arguments.only in "512 slots":
        many_slots()
    if arguments.only in "threads":
        with their_cluster(8, 8) as cluster, Client(cluster):
            efficiency("8 workers of 8 threads")
    if arguments.only in "processes":
        efficiency("64 worker processes", n_jobs=SLOTS)
