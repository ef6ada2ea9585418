"""SelectKBest and SelectPercentile: the columns are scored once, however many are kept."""

from typing import Any

import numpy as np

from cvdist.errors import Decline
from cvdist.shortcuts.base import Shortcut


class FeatureScores(Shortcut):
    label = "feature scores"
    serves = {"sklearn.SelectKBest", "sklearn.SelectPercentile"}
    varies = {"k", "percentile"}
    scored: Any = None

    def covers(self, model: Any) -> bool:
        wanted = getattr(model, "k", "all")
        if wanted != "all" and wanted > np.shape(self.X)[1]:
            raise Decline("k is more than the number of columns")  # its own fit warns
        return self.scored is not None

    def prepare(self, model: Any) -> None:
        self.scored = self.fit_plainly(model)

    def fit(self, model: Any) -> Any:
        return self.relabel(self.scored, model)
