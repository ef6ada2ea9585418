"""The estimator that dask-ml's Hyperband trains: one of our candidates, on a split of our choosing."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from cvdist.worker import parcel
from cvdist.worker.bench import Context

FAILED = -1e300  # finite, because dask-ml does arithmetic on scores


@dataclass(frozen=True, eq=False)
class Validation:
    """Packed, so that only the workers need the user's modules."""

    context: Context
    frames: parcel.Frames

    @classmethod
    def pack(cls, context: Context, *contents: Any) -> "Validation":
        return cls(context, list(map(bytes, parcel.pack(contents))))


class Contestant(BaseEstimator):
    model_: parcel.Frames

    def __init__(self, number: int = 0) -> None:
        self.number = number

    def partial_fit(self, *_: Any, data: Validation) -> "Contestant":
        importer = data.context.enter()
        try:
            models, X, y, X_valid, y_valid, classes, scorer, metric = parcel.unpack(data.frames)
            model = parcel.unpack(self.model_) if hasattr(self, "model_") else models[self.number]
            with warnings.catch_warnings(action="ignore"):  # a finalist's own fits will raise them
                model.partial_fit(X, y, **({} if classes is None else {"classes": classes}))
                score = scorer.recording(False)(model, X_valid, y_valid)[metric]
            self.model_ = list(map(bytearray, parcel.pack(model)))
        except Exception as error:
            score, self.error_ = np.nan, repr(error)  # one bad candidate must not end the search
        finally:
            if importer:
                importer.release()
        self.score_ = score if np.isfinite(score) else FAILED
        return self

    fit = partial_fit

    def score(self, *_: Any) -> float:
        return self.score_
