"""Timing contenders fairly, and printing the outcome."""

import time

import numpy as np


def best_times(contenders, repeats):
    """Each contender's best time and last result. They take turns, so a slow spell of the machine hits all."""
    times, results = dict.fromkeys(contenders, float("inf")), {}
    for _ in range(repeats):
        for name, run in contenders.items():
            began = time.perf_counter()
            results[name] = run()
            times[name] = min(times[name], time.perf_counter() - began)
    return times, results


def difference(ours, theirs):
    """The largest difference, relative for values above 1. Ends the benchmark if it is over 1e-9."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    largest = np.max(np.abs(ours - theirs) / np.maximum(1, np.abs(theirs)))
    if not largest <= 1e-9:
        raise SystemExit(f"The scores differ from scikit-learn's by {largest:g}")
    return largest


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
