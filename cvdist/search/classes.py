"""scikit-learn's search classes, evaluated by cvdist's engine."""

import inspect
import math
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from operator import length_hint
from typing import Any

import numpy as np
from sklearn import model_selection

from cvdist import settings
from cvdist.compat.patch_parallel import (
    BaseSearchCV,
    ScikitHalvingGrid,
    ScikitHalvingRandom,
    WithoutIdleCallbacks,
    rebind,
    refitting,
)
from cvdist.engine.dask_inputs import brought, left_on_cluster
from cvdist.search.checkpoint import checkpointed
from cvdist.search.parallel import EngineParallel
from cvdist.search.refit import refit_for
from cvdist.search.rounds import check_size

_fit = rebind(BaseSearchCV.fit, Parallel=EngineParallel)


class _OnEngine(BaseSearchCV):
    """Listed last among a class's bases, so that it replaces only `BaseSearchCV.fit`."""

    def fit(self, X: Any, y: Any = None, **params: Any) -> Any:
        check_size(self._count_candidates(), self.cv if type(self.cv) is int else getattr(self.cv, "n_splits", 1) or 1)
        options, X = settings.current.get(), left_on_cluster(X, y, [self.estimator], params)
        y, params = brought(y), brought(params)
        with checkpointed(), ExitStack() as stack:
            stack.callback(refitting.reset, refitting.set(refit_for(self.estimator, X, self.n_jobs)))
            if options.race or options.fast or options.time_budget:  # skipped pairs are NaN by design
                stack.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", "One or more of the (test|train) scores are non-finite")
            _fit(self, X, y, **params)
        if notes := self.__dict__.pop("_notes", None):
            self.cv_results_["note"] = np.array(notes, dtype=object)
        return self

    fit.__doc__ = BaseSearchCV.fit.__doc__

    def _count_candidates(self) -> int:
        """By arithmetic, and leaving it to scikit-learn to complain about a malformed grid."""
        grid = getattr(self, "param_grid", [])
        grids = [each for each in (grid if isinstance(grid, list) else [grid]) if isinstance(each, Mapping)]
        return sum(math.prod(map(length_hint, each.values())) for each in grids)


class GridSearchCV(WithoutIdleCallbacks, model_selection.GridSearchCV, _OnEngine):
    _may_skip_candidates = True


class RandomizedSearchCV(WithoutIdleCallbacks, model_selection.RandomizedSearchCV, _OnEngine):
    _may_skip_candidates = True


class HalvingGridSearchCV(WithoutIdleCallbacks, ScikitHalvingGrid, _OnEngine):
    pass


class HalvingRandomSearchCV(WithoutIdleCallbacks, ScikitHalvingRandom, _OnEngine):
    pass


for _class in _OnEngine.__subclasses__():
    _class.__doc__ = inspect.getdoc(_class.__bases__[1])
