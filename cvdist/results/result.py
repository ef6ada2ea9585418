"""What `tune`, `run` and `load` return."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cvdist.files import write_text
from cvdist.report.summary import as_text
from cvdist.results import tables
from cvdist.results.summary import summarise
from cvdist.workflow.running.run import FinishedRun


@dataclass(repr=False, eq=False)
class Result:
    """A finished search, as `tune`, `run` and `load` return it. Printing it gives the summary.

    Attributes
    ----------
    summary : dict
        Everything in result.json.
    candidates, pairs, cv_predictions, test_predictions, importance : DataFrame
        The run folder's tables of the same names.
    """

    summary: dict[str, Any]
    candidates: pd.DataFrame
    pairs: pd.DataFrame
    cv_predictions: pd.DataFrame
    test_predictions: pd.DataFrame
    importance: pd.DataFrame
    get_model: Callable[[], Any]  # a saved model is read only when asked for, because reading it can run code

    @classmethod
    def of(cls, run: FinishedRun, details: dict[str, Any]) -> Result:
        """The result of a run. `details` are further entries for its summary."""
        pairs = tables.pairs_table(run.choice)
        predictions = {"folds": tables.cv_predictions_table(run), "test": tables.test_predictions_table(run)}
        return cls(
            summarise(run, pairs, predictions, details),
            tables.candidates_table(run.experiment, run.choice),
            pairs,
            predictions["folds"],
            predictions["test"],
            run.details.importance(),
            partial(_itself, run.holdout.model),
        )

    @cached_property
    def model(self) -> Any:
        """The winner, refitted on all training rows, or with `refit="all"` on every row."""
        return self.get_model()

    @property
    def best_params(self) -> dict[str, Any]:
        """The winner's searched parameters."""
        return dict(self.candidates["params"].iloc[self.summary["best"]["candidate"]])

    @property
    def best_model(self) -> str:
        """The name of the winning model family."""
        return self.summary["best"]["model"]

    @property
    def best_score(self) -> float:
        """The winner's mean over the folds. Having won, it is optimistic: quote `test_score`."""
        return self.summary["best"]["mean"]

    @property
    def test_rows(self) -> np.ndarray:
        """The positions of the held-out rows."""
        return self.test_predictions["row"].to_numpy(dtype=int)

    @property
    def test_score(self) -> float | None:
        """The first metric on the held-out rows, or None without them."""
        return self.summary["test"].get(self.summary["metric"], {}).get("score")

    @property
    def test_interval(self) -> tuple[float, float] | None:
        """The 95% interval of `test_score`."""
        test = self.summary["test"].get(self.summary["metric"])
        return test and (test["low"], test["high"])

    @property
    def nested_score(self) -> float | None:
        """The nested estimate of the whole procedure, if that was asked for."""
        return (self.summary["nested"] or {}).get("mean")

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write the report to `path`, as one HTML file that opens offline."""
        from cvdist.report.page import as_page

        write_text(Path(path), as_page(self))
        return Path(path)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        from cvdist.report.page import as_notebook_cell

        return as_notebook_cell(self)


def _itself(model: Any) -> Any:
    return model  # a lambda would keep a result from being pickled
