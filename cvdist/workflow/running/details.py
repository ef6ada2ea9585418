"""The winner's training score and importances, from its models on the folds. The test rows play no part."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cvdist.engine.evaluator import Evaluator
from cvdist.errors import cause_of
from cvdist.pairs import Outcome, Pair
from cvdist.workflow.choosing.ranking import CandidateResult
from cvdist.workflow.running.experiment import Experiment


@dataclass
class WinnerDetails:
    """Owns the details of each inspected fold, and knows which are still to be computed."""

    experiment: Experiment
    evaluator: Evaluator
    winner: CandidateResult

    def __post_init__(self) -> None:
        self._found: dict[Any, dict[str, Any]] = {}
        outcomes, saved = dict(zip(self.experiment.folds, self.winner.outcomes)), self.evaluator.saved
        for fold in self.experiment.inspected_folds:
            if noted := saved and saved.journal.note(self._key(fold)):
                self._found[fold] = noted
            elif outcomes[fold].details:
                self.add(fold, outcomes[fold])

    def _key(self, fold: Any) -> str:
        saved: Any = self.evaluator.saved
        parts = saved.search_key, saved.keys_of(self.winner.candidate)[0], saved.keys_of(fold)[0]
        return f"details:{''.join(parts)}:{self.experiment.has_importance}"

    def missing(self) -> list[Pair]:
        """None once a time budget has been spent."""
        folds = [] if self.evaluator.ran_out_of_time else self.experiment.inspected_folds
        return [Pair(self.winner.candidate, fold, "inspection") for fold in folds if fold not in self._found]

    def add(self, fold: Any, outcome: Outcome) -> None:
        self._found[fold] = outcome.details or {"error": outcome.error}
        if (saved := self.evaluator.saved) and outcome.details:
            saved.journal.add_note(self._key(fold), outcome.details)

    def _all(self, name: str) -> list[Any]:
        return [found[name] for fold in self.experiment.inspected_folds if name in (found := self._found.get(fold, {}))]

    @property
    def train_mean(self) -> float | None:
        return float(np.mean(scores)) if (scores := self._all("train")) else None

    @property
    def notes(self) -> list[str]:
        if errors := self._all("error"):
            return [f"The winner's training score or importances could not be computed: {cause_of(errors[0])}"]
        if self.evaluator.ran_out_of_time and not self._found:
            return ["The time budget left no room for the winner's training score and importances."]
        if self.experiment.outputs.importance and not self.experiment.has_importance:
            return ["Importances need a dense table of at most 500 columns, and folds that are scored one by one."]
        return []

    def importance(self) -> pd.DataFrame:
        if not (parts := self._all("importance")):
            return pd.DataFrame({"column": pd.Series(dtype="str"), "mean": [], "std": []})
        losses = pd.DataFrame(np.concatenate(parts))
        names = pd.Series(getattr(self.experiment.X_train, "columns", losses.columns)).astype("str")
        table = pd.DataFrame({"column": names, "mean": losses.mean(), "std": losses.std(ddof=0)})
        return table.sort_values("mean", ascending=False, kind="stable", ignore_index=True)
