"""The result's tables: candidates, pairs and predictions."""

from typing import Any

import numpy as np
import pandas as pd

from cvdist.errors import cause_of
from cvdist.pairs import Outcome
from cvdist.search.rounds import note_on
from cvdist.workflow.choosing.comparison import against_best
from cvdist.workflow.running.experiment import Experiment
from cvdist.workflow.running.run import FinishedRun
from cvdist.workflow.running.selection import Choice
from cvdist.workflow.scoring.cached_predictor import Responses


def candidates_table(experiment: Experiment, choice: Choice) -> pd.DataFrame:
    results = choice.results
    rank = {result: number for number, result in enumerate(choice.ranking, start=1)}
    complete = np.array([result.is_complete for result in results])
    scores = np.where(complete[:, None], np.array([result.scores for result in results]), np.nan)
    table = pd.DataFrame(
        {
            "model": [result.space.name for result in results],
            "candidate": range(len(results)),
            "rank": np.minimum([rank[result] for result in results], complete.sum() + 1),
            "mean": [result.mean for result in results],
            "std": scores.std(axis=1),
            "min": scores.min(axis=1),
            "max": scores.max(axis=1),
        }
    )
    for name in dict.fromkeys(name for space in experiment.spaces for name in space.names):
        table[f"param_{name}"] = param_column([result.params.get(name, np.nan) for result in results])
    for name in list(experiment.metrics.scorers)[1:]:
        table[f"mean_{name}"] = [result.means[name] for result in results]
    ratio = float(np.mean([fold.test_to_train_ratio for fold in experiment.folds]))
    table = table.join(against_best(scores, results.index(choice.ranking[0]), ratio))
    table["difference"] = choice.ranking[0].mean - table["mean"]
    table["chosen"] = [result is choice.winner for result in results]
    table["status"] = [_status([outcome.status for outcome in result.outcomes]) for result in results]
    table["note"] = [_note(result.outcomes) for result in results]
    if any(space.stopping for space in experiment.spaces):
        table["rounds"] = pd.array([result.rounds for result in results], dtype="Int64")
    table["fit_seconds"] = [sum(outcome.fit_time for outcome in result.outcomes) for result in results]
    table["params"] = [result.params for result in results]
    return table


def _note(outcomes: list[Outcome]) -> str:
    """Why a candidate has no mean."""
    failures = [cause_of(each.error)[:300] for each in outcomes if each.status not in ("ok", "skipped")]
    return failures[0] if failures else note_on(outcomes)


def _status(statuses: list[Any]) -> str:
    return max(statuses, key=["ok", "skipped", "error", "timeout", "crashed"].index)


def param_column(values: list[Any]) -> pd.Series:
    """Each value keeps its type: 3 does not become 3.0 beside None, nor beside another model's blank."""
    uniform = len(set(map(type, values))) == 1 and type(values[0]) in (int, float, bool)
    return pd.Series(values, dtype=None if uniform else object)


def pairs_table(choice: Choice) -> pd.DataFrame:
    rows = (
        (
            result.space.name,
            number,
            fold,
            each.status,
            score,
            each.fit_time,
            each.score_time,
            each.started or np.nan,
            each.seconds,
            each.worker,
            each.resumed,
            each.error and cause_of(each.error, most_lines=5),
            each.approximation,
        )
        for number, result in enumerate(choice.results)
        for fold, (each, score) in enumerate(zip(result.outcomes, result.scores))
    )
    columns = "model candidate fold status score fit_time score_time started seconds worker resumed error approximation"
    return pd.DataFrame(rows, columns=columns.split())


def cv_predictions_table(run: FinishedRun) -> pd.DataFrame:
    if run.earlier_predictions is not None:
        return run.earlier_predictions
    experiment, threshold, responses = run.experiment, run.choice.threshold, run.choice.responses
    scored = np.concatenate([fold.test for fold in experiment.folds])
    folds = np.repeat(np.arange(len(experiment.folds)), [len(fold.test) for fold in experiment.folds])
    return _predictions_table(
        _naming(experiment, experiment.train[scored]) | {"fold": folds},
        experiment.training[scored].y,
        threshold.applied_to_responses(responses) if threshold and responses else responses,
    ).sort_values(["row", "fold"], ignore_index=True)


def test_predictions_table(run: FinishedRun) -> pd.DataFrame:
    experiment, rows = run.experiment, run.experiment.rows[run.experiment.test]
    table = pd.DataFrame({"row": np.arange(0)}, columns=["row", "actual", "prediction"])
    if rows.count:
        table = _predictions_table(_naming(experiment, experiment.test), rows.y, run.holdout.responses)
    return table if rows.weights is None else table.assign(weight=rows.weights)


def _naming(experiment: Experiment, rows: np.ndarray) -> dict[str, Any]:
    kept = () if experiment.outputs.kept is None else experiment.outputs.kept.items()
    return {"row": experiment.positions[rows]} | {name: column.array.take(rows) for name, column in kept}


def _predictions_table(leading: dict[str, Any], actual: Any, responses: Responses | None) -> pd.DataFrame:
    columns = dict(leading)
    for name, values in (("actual", actual), ("prediction", (responses or {}).get("predict"))):
        if values is not None:
            wide = values.reshape(len(values), -1).T
            columns |= {name: wide[0]} if len(wide) == 1 else {f"{name}_{n}": each for n, each in enumerate(wide)}
    return pd.DataFrame(columns | belief_columns(responses or {}))


def belief_columns(responses: Responses) -> dict[str, Any]:
    if "classes" in responses and "predict_proba" in responses:
        return {f"probability_{label}": each for label, each in zip(responses["classes"], responses["predict_proba"].T)}
    if "decision_function" in responses and responses["decision_function"].ndim == 1:
        return {"decision": responses["decision_function"]}
    return {}
