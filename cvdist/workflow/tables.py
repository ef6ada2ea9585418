"""The result's tables: candidates, pairs and predictions."""

from typing import Any

import numpy as np
import pandas as pd

from cvdist.workflow.comparison import against_best
from cvdist.workflow.experiment import Experiment
from cvdist.workflow.replay import Responses
from cvdist.workflow.selection import Choice, cause_of


def candidates_table(experiment: Experiment, choice: Choice) -> pd.DataFrame:
    trials = choice.trials
    rank = {trial: number for number, trial in enumerate(choice.ranking, start=1)}
    complete = np.array([trial.is_complete for trial in trials])
    scores = np.where(complete[:, None], np.array([trial.scores for trial in trials]), np.nan)
    table = pd.DataFrame(
        {
            "model": [trial.family.name for trial in trials],
            "candidate": range(len(trials)),
            "rank": np.minimum([rank[trial] for trial in trials], complete.sum() + 1),
            "mean": [trial.mean for trial in trials],
            "std": scores.std(axis=1),
            "min": scores.min(axis=1),
            "max": scores.max(axis=1),
        }
    )
    for name in dict.fromkeys(name for family in experiment.families for name in family.names):
        table[f"param_{name}"] = param_column([trial.params.get(name, np.nan) for trial in trials])
    for name in list(experiment.metrics.scorers)[1:]:
        table[f"mean_{name}"] = [trial.means[name] for trial in trials]
    ratio = float(np.mean([fold.test_to_train_ratio for fold in experiment.folds]))
    table = table.join(against_best(scores, trials.index(choice.ranking[0]), ratio))
    table["difference"] = choice.ranking[0].mean - table["mean"]
    table["chosen"] = [trial is choice.winner for trial in trials]
    table["status"] = [_status([outcome.status for outcome in trial.outcomes]) for trial in trials]
    table["fit_seconds"] = [sum(_times(outcome)[0] for outcome in trial.outcomes) for trial in trials]
    table["params"] = [trial.params for trial in trials]
    return table


def _status(statuses: list[Any]) -> str:
    return max(statuses, key=["ok", "skipped", "error", "timeout", "crashed"].index)


def param_column(values: list[Any]) -> pd.Series:
    """Each value keeps its type: 3 does not become 3.0 beside None, nor beside another model's blank."""
    uniform = len(set(map(type, values))) == 1 and type(values[0]) in (int, float, bool)
    return pd.Series(values, dtype=None if uniform else object)


def _times(outcome: Any) -> tuple[float, float]:
    value = outcome.value or {}
    return value.get("fit_time", outcome.seconds), value.get("score_time", 0.0)


def pairs_table(choice: Choice) -> pd.DataFrame:
    rows = (
        (
            trial.family.name,
            number,
            fold,
            each.status,
            score,
            *_times(each),
            each.started or np.nan,
            each.seconds,
            each.worker,
            each.resumed,
            each.error and cause_of(each.error, most_lines=5),
        )
        for number, trial in enumerate(choice.trials)
        for fold, (each, score) in enumerate(zip(trial.outcomes, trial.scores))
    )
    columns = "model candidate fold status score fit_time score_time started seconds worker resumed error"
    return pd.DataFrame(rows, columns=columns.split())


def predictions_table(leading: dict[str, Any], actual: Any, responses: Responses | None) -> pd.DataFrame:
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
