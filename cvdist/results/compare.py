"""Comparing the candidates of one search, or the winners of several runs."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cvdist.errors import InputError
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import describe
from cvdist.results.folder import load
from cvdist.results.result import Result
from cvdist.workflow.choosing.comparison import against_best, compare_candidates


def compare(search: Any, metric: str | None = None) -> pd.DataFrame:
    """Test every candidate of a search against the best, or the winner of each of several runs against the best run's.

    Parameters
    ----------
    search : fitted search, Result, or list of run folders and Results
        What to compare.
    metric : str
        For a search with several metrics, the one to use.

    Returns
    -------
    DataFrame
        A row for each candidate or run. `difference` is the best mean minus this one's. `t` and `p_value` are from
        the corrected resampled t-test, and `tied` says that `p_value` is at least 0.05. For candidates,
        `within_one_std` compares the difference with the spread of the best's fold scores. For runs, `note` says
        which run is the reference, or why there is no test.
    """
    return compare_runs(search) if isinstance(search, list | tuple) else compare_candidates(search, metric)


def compare_runs(runs: Sequence[Any]) -> pd.DataFrame:
    if not runs:
        raise InputError("Name at least one run to compare.")
    results = [each if isinstance(each, Result) else load(each) for each in runs]
    names = [f"run {at}" if isinstance(each, Result) else os.fspath(each) for at, each in enumerate(runs, start=1)]
    table = pd.DataFrame([{"run": name, **_facts(result.summary)} for name, result in zip(names, results)])
    table = table.assign(difference=np.nan, t=np.nan, p_value=np.nan, tied=None, compared_with=None, note="")
    bases = list(map(_basis, results))
    for at, basis in enumerate(bases):
        peers = [other for other, each in enumerate(bases) if each == basis]
        best = max(peers, key=lambda other: table.at[other, "cv_mean"])
        if len(peers) == 1:
            other = 0 if at else min(1, len(bases) - 1)
            reason = next((what for what in basis if basis[what] != bases[other][what]), None)
            table.at[at, "note"] = f"cannot be compared with {names[other]}: {reason} differ" if reason else ""
        elif len(scores := results[at].summary["best"]["fold_scores"]) < 2:
            table.at[at, "note"] = "cannot be tested: it has no score for each fold"
        elif at == best:
            table.at[at, "note"] = "the best of those on the same rows and folds"
        else:
            pair = np.array([results[best].summary["best"]["fold_scores"], scores], dtype=float)
            test = against_best(pair, 0, _test_to_train(results[at])).iloc[1]
            for name in ("difference", "t", "p_value", "tied"):
                table.at[at, name] = test[name].item() if isinstance(test[name], np.generic) else test[name]
            table.at[at, "compared_with"] = names[best]
            table.at[at, "note"] = f"{'tied with' if test['tied'] else 'worse than'} {names[best]} by the paired test"
    return table


def _facts(summary: dict[str, Any]) -> dict[str, Any]:
    best, test = summary["best"], summary["test"].get(summary["metric"], {})
    return {
        "target": summary.get("columns", {}).get("target"),
        "metric": summary["metric"],
        "model": best["model"],
        "params": describe(best["params"]),
        "cv_mean": best["mean"],
        "cv_std": best["std"],
        **{f"test_{name}": test.get(name) for name in ("score", "low", "high")},
    }


def _basis(result: Result) -> dict[str, Any]:
    """What two runs must have in common for a paired test."""
    table, fingerprint = result.cv_predictions, Fingerprinter()
    rows = table.drop_duplicates("row")
    targets = rows.filter(regex="^actual").to_numpy()
    weights = result.test_predictions.get("weight")
    return {
        "the metrics": result.summary["metric"],
        "the training rows": fingerprint(rows["row"].to_numpy(int)),
        "the targets": fingerprint(
            targets.astype(float).round(9) if targets.dtype.kind in "biuf" else targets.tolist()
        ),
        "the folds": fingerprint(table[["row", "fold"]].to_numpy(int).tolist(), result.summary["split"]["sketch"]),
        "the weights": None if weights is None else fingerprint(weights.to_numpy(float)),
    }


def _test_to_train(result: Result) -> float:
    split = result.summary["split"]
    scored = result.cv_predictions.groupby("fold").size().to_numpy()
    trained = split["training_rows"] - (scored[::-1].cumsum()[::-1] if split["order"] == "time" else scored)
    return float(np.mean(scored / np.maximum(1, trained)))
