"""scikit-learn's cross-validation functions, evaluated by cvdist's engine."""

import functools
import inspect
from contextlib import ExitStack
from typing import Any

from sklearn import model_selection

from cvdist.compat.patch_parallel import rebind, refitting
from cvdist.engine.dask_inputs import brought, holds_collection, left_on_cluster
from cvdist.search.checkpoint import checkpointed
from cvdist.search.parallel import EngineParallel


def _on_engine(original: Any, **names: Any) -> Any:
    rebound = rebind(original, Parallel=EngineParallel, **names)

    @functools.wraps(original)
    def function(*arguments: Any, **keywords: Any) -> Any:
        if holds_collection([arguments, keywords]):
            given = inspect.signature(original).bind(*arguments, **keywords).arguments
            X = left_on_cluster(given.pop("X"), given.get("y"), [given["estimator"]], given.get("params") or {})
            arguments, keywords = (), brought(dict(given)) | {"X": X}
        with checkpointed(), ExitStack() as stack:
            stack.callback(refitting.reset, refitting.set(None))  # that of a search around this call
            return rebound(*arguments, **keywords)

    function.__module__ = __name__  # so that pickle finds this one
    return function


cross_validate = _on_engine(model_selection.cross_validate)
cross_val_score = _on_engine(model_selection.cross_val_score, cross_validate=cross_validate)
cross_val_predict = _on_engine(model_selection.cross_val_predict)
learning_curve = _on_engine(model_selection.learning_curve)
validation_curve = _on_engine(model_selection.validation_curve)
