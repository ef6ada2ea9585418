"""What `tune`, `run` and `load` return."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cvdist.files import write_text
from cvdist.report.summary import as_text
from cvdist.workflow.record import Record


class Result(Record):
    """A finished search.

    summary: everything in result.json, as a dictionary.
    candidates, pairs, cv_predictions, test_predictions: the run folder's tables, as DataFrames.
    """

    @cached_property
    def model(self) -> Any:
        """The winner, refitted on all training rows."""
        return self.get_model()

    @property
    def best_params(self) -> dict[str, Any]:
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
        return self.test_predictions["row"].to_numpy(dtype=int)

    @property
    def test_score(self) -> float | None:
        return self.summary["test"].get(self.summary["metric"], {}).get("score")

    @property
    def test_interval(self) -> tuple[float, float] | None:
        test = self.summary["test"].get(self.summary["metric"])
        return test and (test["low"], test["high"])

    @property
    def nested_score(self) -> float | None:
        return (self.summary["nested"] or {}).get("mean")

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write the report: one HTML file that opens offline."""
        from cvdist.report.page import as_page

        write_text(Path(path), as_page(self))
        return Path(path)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        from cvdist.report.page import as_notebook_cell

        return as_notebook_cell(self)
