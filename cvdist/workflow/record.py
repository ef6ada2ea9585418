"""Everything that a finished experiment leaves behind, as plain data."""

import math
import platform
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cvdist
from cvdist.engine.session import Session
from cvdist.errors import listing
from cvdist.workflow import splits, tables
from cvdist.workflow.caveats import advice_for, caveats_for
from cvdist.workflow.experiment import Experiment
from cvdist.workflow.final import Final, baseline_scores
from cvdist.workflow.selection import Choice, cause_of
from cvdist.workflow.trials import Trial

FORMAT = 1
SKETCH_CELLS, SKETCH_FOLDS = 100, 10
MAX_CAUSES = 20


@dataclass(repr=False, eq=False)
class Record:
    summary: dict[str, Any]  # result.json
    candidates: pd.DataFrame
    pairs: pd.DataFrame
    cv_predictions: pd.DataFrame
    test_predictions: pd.DataFrame
    get_model: Callable[[], Any]  # a saved model is read only when asked for, because reading it can run code


def make_record(
    experiment: Experiment,
    session: Session,
    choice: Choice,
    nested: list[tuple[Trial, float]],
    final: Final,
    timings: dict[str, float],
) -> Record:
    candidates, pairs = tables.candidates_table(experiment, choice), tables.pairs_table(choice)
    winner, metrics, skipped = choice.winner, experiment.metrics, pairs["status"] == "skipped"
    reused = Counter(label for trial in choice.trials for outcome in trial.outcomes for label in outcome.reused)
    summary: dict[str, Any] = {
        "format": FORMAT,
        "metric": metrics.first,
        "best": {
            **_named(winner),
            "candidate": choice.trials.index(winner),
            "mean": winner.mean,
            "std": winner.std,
            "fold_scores": [] if metrics.pooled else winner.scores,
        },
        "test": final.scores,
        "pairs": {
            "total": len(pairs),
            "computed": (~pairs["resumed"] & ~skipped).sum(),
            "resumed": pairs["resumed"].sum(),
            "failed": (~skipped & (pairs["status"] != "ok")).sum(),
            "skipped": skipped.sum(),
        },
        "baseline": {
            "model": "the commonest class" if experiment.rows.is_classification else "the mean",
            "scores": baseline_scores(experiment),
        },
        "test_looks": final.looks,
        "test_resampled": final.resampled,
        "nested": _nested(nested),
        "threshold": choice.threshold and {**vars(choice.threshold), "metric": experiment.strategy.threshold},
        "task": "classification" if experiment.rows.is_classification else "regression",
        "classes": experiment.classes,
        "positive": experiment.positive,
        "search": vars(experiment.strategy),
        "split": _split(experiment),
        "shared": {"fits_saved": reused.total(), "by_kind": dict(reused)},
        "failures": _failures(choice),
        "warnings": [
            {"category": each.notice.category.__name__, "message": each.notice.message[:1000], "from": each.who()}
            for each in list(session.warnings.entries.values())[:MAX_CAUSES]
        ],
        "notes": experiment.remarks.notes,
        "advice": advice_for(experiment, choice),
        "seed": experiment.split.seed,
        "data_fingerprint": session.data_key,
        "model_fingerprint": final.key,
        "versions": _versions(),
        "timings": timings,
    }
    summary["caveats"] = experiment.remarks.caveats + caveats_for(experiment, choice, summary)
    responses = choice.responses
    if choice.threshold and responses:
        responses = choice.threshold.applied_to_responses(responses)
    scored = np.concatenate([fold.test for fold in experiment.folds])
    folds = np.repeat(np.arange(len(experiment.folds)), [len(fold.test) for fold in experiment.folds])
    out_of_fold = tables.predictions_table(
        {"row": experiment.train[scored], "fold": folds}, experiment.training[scored].y, responses
    ).sort_values(["row", "fold"], ignore_index=True)
    test_rows = experiment.rows[experiment.test]
    held_out = pd.DataFrame(columns=["row", "actual", "prediction"])
    if test_rows.count:
        held_out = tables.predictions_table({"row": experiment.test}, test_rows.y, final.responses)
    if test_rows.weights is not None:
        held_out["weight"] = test_rows.weights
    return Record(plain(summary), candidates, pairs, out_of_fold, held_out, partial(_itself, final.model))


def _itself(model: Any) -> Any:
    return model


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


def _named(trial: Trial) -> dict[str, Any]:
    return {"model": trial.family.name, "params": trial.params}


def _nested(outer: list[tuple[Trial, float]]) -> dict[str, Any] | None:
    if not outer:
        return None
    scores = np.array([score for _, score in outer])
    return {"mean": scores.mean(), "std": scores.std(), "fold_scores": scores, "chosen": [_named(t) for t, _ in outer]}


def _failures(choice: Choice) -> list[dict[str, Any]]:
    causes: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for trial in choice.trials:
        for outcome in (each for each in trial.outcomes if each.status not in ("ok", "skipped")):
            kind = "".join(letter for letter in cause_of(outcome.error) if not letter.isdigit())
            causes.setdefault((outcome.status, kind), []).append((str(trial.candidate), outcome.error))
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
