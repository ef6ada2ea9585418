"""Iterative solvers: a `max_iter` that is never reached changes nothing."""

from typing import Any

import numpy as np

from cvdist.shortcuts.base import Shortcut, is_count


class UnreachedLimit(Shortcut):
    label = "converged fit"
    serves = {
        f"sklearn.{name}"
        for name in (
            "LogisticRegression",
            "LinearSVC",
            "SGDClassifier",
            "SGDRegressor",
            "MLPClassifier",
            "MLPRegressor",
        )
    }
    varies = {"max_iter"}

    longest: Any = None

    @classmethod
    def accepts(cls, model: Any) -> bool:
        solver = getattr(model, "solver", "")
        # These also use max_iter for an inner loop, or for a second solver.
        has_l1 = getattr(model, "l1_ratio", 0) != 0 or getattr(model, "penalty", "") in ("l1", "elasticnet")
        nested = solver in ("newton-cholesky", "newton-cd", "newton-cd-gram") or (
            solver in ("liblinear", "auto") and has_l1
        )
        return is_count(model.max_iter) and not model.verbose and not nested

    @classmethod
    def order(cls, model: Any) -> tuple[float, ...]:
        return (-model.max_iter,)

    def covers(self, model: Any) -> bool:
        # MLP reports at most its limit, and L-BFGS may stop one iteration after the one that it reports.
        longest = self.longest
        return longest is not None and bool(np.max(longest.n_iter_) + 1 < min(model.max_iter, longest.max_iter))

    def prepare(self, model: Any) -> None:
        self.latest = self.fit_plainly(model)
        if self.longest is None or model.max_iter > self.longest.max_iter:
            self.longest = self.latest

    def fit(self, model: Any) -> Any:
        return self.relabel(self.longest, model) if self.covers(model) else self.latest
