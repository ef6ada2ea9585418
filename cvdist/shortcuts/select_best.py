"""SelectKBest and SelectPercentile: the columns are scored once, however many are kept."""

from typing import Any

import numpy as np

from cvdist.shortcuts.base import Decline, Shortcut


class FeatureScores(Shortcut):
    label = "feature scores"
    serves = {"sklearn.SelectKBest", "sklearn.SelectPercentile"}
    varies = {"k", "percentile"}
    scored: Any = None

    def prepare(self, model: Any) -> bool:
        wanted = getattr(model, "k", "all")
        if wanted != "all" and wanted > np.shape(self.X)[1]:
            raise Decline  # its own fit warns
        if self.scored is not None:
            return False
        self.scored = self.fit_plainly(model)
        return True

    def fit(self, model: Any) -> Any:
        return self.relabel(self.scored, model)
