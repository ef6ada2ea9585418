"""A finished run as the plain data of result.json."""

import math
import platform
import sys
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

import cvdist
from cvdist.errors import cause_of, listing
from cvdist.results.caveats import advice_for, caveats_for
from cvdist.results.model_settings import model_settings
from cvdist.workflow.choosing.ranking import CandidateResult
from cvdist.workflow.running.baselines import constant_scores, last_value_scores
from cvdist.workflow.running.experiment import Experiment
from cvdist.workflow.running.run import FinishedRun
from cvdist.workflow.running.selection import Choice
from cvdist.workflow.splitting import splits

FORMAT = 1
SKETCH_CELLS, SKETCH_FOLDS = 100, 10
MAX_CAUSES = 20


def summarise(
    run: FinishedRun, pairs: pd.DataFrame, predictions: dict[str, pd.DataFrame], details: dict[str, Any]
) -> dict[str, Any]:
    """The content of result.json. `details` are the entries that only the caller knows."""
    experiment, evaluator, choice, holdout = run.experiment, run.evaluator, run.choice, run.holdout
    winner, metrics, skipped = choice.winner, experiment.metrics, pairs["status"] == "skipped"
    reused = Counter(label for result in choice.results for outcome in result.outcomes for label in outcome.reused)
    summary: dict[str, Any] = {
        "format": FORMAT,
        "metric": metrics.first,
        "best": {
            **_named(winner),
            "candidate": choice.results.index(winner),
            "mean": winner.mean,
            "std": winner.std,
            "fold_scores": [] if metrics.pooled else winner.scores,
            "train_mean": run.details.train_mean,
            "rounds": winner.rounds,
        },
        "test": holdout.scores,
        "pairs": {
            "total": len(pairs),
            "computed": (~pairs["resumed"] & ~skipped).sum(),
            "resumed": pairs["resumed"].sum(),
            "failed": (~skipped & (pairs["status"] != "ok")).sum(),
            "skipped": skipped.sum(),
        },
        "baseline": {
            "model": "the commonest class" if experiment.rows.is_classification else "the mean",
            "scores": constant_scores(experiment),
            "last_value": last_value_scores(experiment),
        },
        "refit_rows": holdout.rows,
        "positives_found": _positives_found(experiment, predictions),
        "kept": [] if experiment.outputs.kept is None else list(experiment.outputs.kept.columns),
        "models": {space.name: model_settings(space) for space in experiment.spaces},
        "test_looks": holdout.looks,
        "test_resampled": holdout.resampled,
        "nested": _nested(run.nested),
        "threshold": choice.threshold and {**vars(choice.threshold), "metric": _threshold_metric(experiment)},
        "task": "classification" if experiment.rows.is_classification else "regression",
        "classes": experiment.classes,
        "positive": experiment.positive,
        "search": vars(experiment.strategy) | {"threshold": _threshold_metric(experiment)},
        "fast": evaluator.options.fast
        and experiment.strategy.method not in ("halving", "bayes")
        and not metrics.pooled,
        "split": _split(experiment),
        "shared": {"fits_saved": reused.total(), "by_kind": dict(reused), "errors": evaluator.sharing_errors},
        "failures": _failures(choice),
        "warnings": [
            {"category": each.warning.category.__name__, "message": each.warning.message[:1000], "from": each.who()}
            for each in list(evaluator.warnings.entries.values())[:MAX_CAUSES]
        ],
        "notes": experiment.messages.notes + run.details.notes,
        "advice": [],
        "seed": experiment.split.seed,
        "data_fingerprint": evaluator.data_key,
        "model_fingerprint": holdout.key,
        "predictions_fingerprint": run.predictions_key,
        "scores_fingerprint": f"{pd.util.hash_pandas_object(pairs[['model', 'status', 'score']]).sum():x}",
        "versions": _versions(),
        "timings": run.timings,
    }
    summary["caveats"] = experiment.messages.caveats + caveats_for(experiment, choice, summary)
    summary["advice"] = advice_for(experiment, choice, summary)
    return plain(summary | details)


def plain(value: Any) -> Any:
    """The value as strict JSON holds it: NaN becomes None, and other objects become their repr."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else " ".join(repr(value).split())


def _positives_found(experiment: Experiment, predictions: dict[str, pd.DataFrame]) -> dict[str, Any] | None:
    """For two classes: recall and precision at the threshold in use, on the folds and on the test rows."""
    if experiment.positive is None:
        return None
    found = {}
    for where, table in predictions.items():
        if len(table) and "prediction" in table:
            actual, called = (table[name].to_numpy() == experiment.positive for name in ("actual", "prediction"))
            right = (actual & called).sum()
            shares = {
                name: right / flags.sum() if flags.any() else None
                for name, flags in (("recall", actual), ("precision", called))
            }
            found[where] = shares
    return found


def _threshold_metric(experiment: Experiment) -> str | None:
    given, tuner = experiment.strategy.threshold, experiment.threshold_tuner
    return given if isinstance(given, str) or tuner is None else tuner.name


def _named(result: CandidateResult) -> dict[str, Any]:
    return {"model": result.space.name, "params": result.params}


def _nested(outer: list[tuple[CandidateResult, float]]) -> dict[str, Any] | None:
    if not outer:
        return None
    scores = np.array([score for _, score in outer])
    return {"mean": scores.mean(), "std": scores.std(), "fold_scores": scores, "chosen": [_named(t) for t, _ in outer]}


def _failures(choice: Choice) -> list[dict[str, Any]]:
    causes: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for result in choice.results:
        for outcome in (each for each in result.outcomes if each.status not in ("ok", "skipped")):
            causes.setdefault((outcome.status, cause_of(outcome.error)), []).append(
                (str(result.candidate), outcome.error)
            )
    return [
        {
            "status": status,
            "cause": cause_of(cases[0][1])[:1000],
            "detail": cases[0][1][-4000:],
            "pairs": len(cases),
            "candidates": listing(list(dict.fromkeys(name for name, _ in cases)), 5, "; "),
        }
        for (status, _), cases in sorted(causes.items(), key=lambda entry: -len(entry[1]))[:MAX_CAUSES]
    ]


def _split(experiment: Experiment) -> dict[str, Any]:
    rows = experiment.rows
    order = np.arange(rows.count) if rows.times is None else np.argsort(rows.times, kind="stable")
    shown = order[np.linspace(0, rows.count - 1, min(SKETCH_CELLS, rows.count)).astype(int)]
    sketch = []
    for fold in experiment.folds[:SKETCH_FOLDS]:
        roles = np.full(rows.count, ".")
        roles[experiment.train[fold.train]], roles[experiment.train[fold.test]], roles[experiment.test] = "t", "s", "h"
        sketch.append("".join(roles[shown]))
    return {
        "folds": len(experiment.folds),
        "description": splits.describe(experiment.training, experiment.split, experiment.folds),
        "training_rows": len(experiment.train),
        "test_rows": len(experiment.test),
        "order": "file" if rows.times is None else "time",
        "sketch": sketch,  # evenly spaced rows, for each fold: trained on, scored, held out, or unused
    }


def _versions() -> dict[str, str]:
    loaded = ("sklearn", "numpy", "scipy", "pandas", "dask", "distributed", "xgboost", "lightgbm", "optuna")
    found = {
        name.replace("sklearn", "scikit-learn"): sys.modules[name].__version__ for name in loaded if name in sys.modules
    }
    return {"cvdist": cvdist.__version__, "python": platform.python_version(), **found}
