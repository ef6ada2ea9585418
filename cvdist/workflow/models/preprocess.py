"""`preprocess = "auto"` and `"native"`. Made of library parts only, so that the saved model needs no cvdist."""

import math
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.utils import get_tags

from cvdist.compat.boosters import library_of
from cvdist.engine.remote_table import RemoteTable
from cvdist.errors import InputError

MAX_ONE_HOT = 40  # more categories than this are encoded by their mean target instead
MAX_HISTOGRAM_CATEGORIES = 250  # rarer ones share a code
MOST_CELLS_IN_ONE_BLOCK, BLOCKS = 5_000_000, 10
TEXT_BUCKETS = 2**14
TEXT_COMPONENTS = 40
_TREES = (
    "sklearn.tree",
    "sklearn.ensemble._forest",
    "sklearn.ensemble._gb",
    "sklearn.ensemble._hist",
    "xgboost",
    "lightgbm",
    "catboost",
)
_LIKE_SPARSE_TEXT = ("sklearn.linear_model", "sklearn.svm", "sklearn.naive_bayes")
_DATE_PARTS = ("year", "month", "day", "day_of_week", "day_of_year", "hour")


@dataclass(frozen=True)
class Features:
    """What preprocessing needs to know of the training rows."""

    kinds: dict[Any, str]  # "number", "category", "date" or "text", by column
    levels: dict[Any, int]  # how many categories each such column has
    rows: int
    is_classification: bool
    seed: int

    @classmethod
    def of(cls, X: Any, train: Any, is_classification: bool, seed: int, kinds: Any = None) -> Features:
        """Without `kinds`, the columns' types decide."""
        if isinstance(X, RemoteTable):
            return X[train].apply(
                partial(
                    cls.of, train=np.arange(len(train)), is_classification=is_classification, seed=seed, kinds=kinds
                )
            )
        if not hasattr(X, "columns"):
            if len(getattr(X, "shape", ())) != 2 or sparse.issparse(X) or X.dtype.kind not in "biuf":
                raise InputError("preprocess needs X as a DataFrame, or as a dense array of numbers.")
            return cls(dict.fromkeys(range(X.shape[1]), "number"), {}, len(train), is_classification, seed)
        kinds = kinds or {name: _kind_of(X[name], train) for name in X.columns}
        levels = {name: X[name].iloc[train].nunique() for name in kinds if kinds[name] == "category"}
        return cls(kinds, levels, len(train), is_classification, seed)

    def named(self, kind: str) -> list[Any]:
        """Sorted, so that the order of the file's columns cannot change a result."""
        names = [name for name in self.kinds if self.kinds[name] == kind]
        return sorted(names, key=lambda name: name.casefold() if isinstance(name, str) else name)


def _kind_of(column: pd.Series, train: Any) -> str:
    if column.dtype.kind in "biufM":
        return "date" if column.dtype.kind == "M" else "number"
    return (
        "text" if isinstance(column.dtype, pd.StringDtype) and is_free_text(column.iloc[train[:4000]]) else "category"
    )


def is_free_text(values: pd.Series) -> bool:
    texts = values.dropna()
    return len(texts) > 0 and texts.nunique() > max(20, 0.3 * len(texts)) and texts.str.count(r"\s+").mean() >= 2


def _blocks_of(names: list[Any], rows: int) -> dict[str, list[Any]]:
    """Finding medians takes five times the memory of the columns, so a large table's are taken a few at a time."""
    if rows * len(names) <= MOST_CELLS_IN_ONE_BLOCK:
        return {"numbers": names}
    width = math.ceil(len(names) / BLOCKS)
    return {f"numbers_{start // width}": names[start : start + width] for start in range(0, len(names), width)}


def automatic(features: Features, model: Any, has_steps: bool, in_blocks: bool) -> Any:
    module = type(model).__module__
    tags = get_tags(model).input_tags if hasattr(model, "__sklearn_tags__") else None
    positive = bool(tags and tags.positive_only)

    def scaling() -> list[Any]:
        if positive:
            return [MinMaxScaler(clip=True)]
        return [] if module.startswith(_TREES) and not has_steps else [StandardScaler()]

    def filling() -> list[Any]:
        return [SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True), *scaling()]

    of = {kind: features.named(kind) for kind in set(features.kinds.values())}
    many = [name for name in of.get("category", ()) if features.levels[name] > MAX_ONE_HOT]
    few = [name for name in of.get("category", ()) if name not in many]
    keep_sparse = bool("text" in of and tags and tags.sparse and module.startswith(_LIKE_SPARSE_TEXT) and not has_steps)
    by_target = TargetEncoder(
        target_type="auto" if features.is_classification else "continuous",
        cv=KFold(min(5, features.rows // 10 + 2), shuffle=True, random_state=features.seed),
    )
    numbers = _blocks_of(of.get("number", []), features.rows) if in_blocks else {"numbers": of.get("number")}
    parts = [
        *((name, make_pipeline(*filling()), columns) for name, columns in numbers.items()),
        ("categories", OneHotEncoder(handle_unknown="ignore", sparse_output=keep_sparse), few),
        ("many_categories", make_pipeline(by_target, *scaling()), many),
        ("dates", make_pipeline(*_date_parts(), *filling()), of.get("date")),
        *((f"text_{number}", _text(keep_sparse or positive), name) for number, name in enumerate(of.get("text", ()))),
    ]
    return ColumnTransformer([part for part in parts if part[2]], sparse_threshold=1.0 if keep_sparse else 0.0)


def native(features: Features, model: Any) -> tuple[Any, dict[str, Any]]:
    """A step that leaves gaps and categories to the model, and the parameters that tell it which columns those are.

    A category that the fit has not seen becomes a gap.
    """
    library = library_of(model)
    categories, numbers, dates, texts = map(features.named, ("category", "number", "date", "text"))
    if not library:
        return FunctionTransformer(methodcaller("astype", dict.fromkeys(categories, "category"))), {}
    gap = -1 if library == "catboost" else np.nan
    most = MAX_HISTOGRAM_CATEGORIES if library == "sklearn" else None
    codes = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=gap, encoded_missing_value=gap, max_categories=most
    )
    parts = [
        ("categories", codes, categories),
        ("numbers", FunctionTransformer(methodcaller("astype", float)), numbers),
        ("dates", make_pipeline(*_date_parts()), dates),
        *((f"text_{number}", _text(whole=False), name) for number, name in enumerate(texts)),
    ]
    step = ColumnTransformer([part for part in parts if part[2] != []], sparse_threshold=0.0)
    first, made = list(range(len(categories))), len(dates) * len(_DATE_PARTS) + len(texts) * TEXT_COMPONENTS
    if not categories:
        return step, {}
    if library == "catboost":  # it takes categories only as whole numbers or text, and so only in a frame
        frame = partial(
            pd.DataFrame, columns=[*map(str, categories + numbers), *(f"derived {at}" for at in range(made))]
        )
        as_codes = methodcaller("astype", dict.fromkeys(map(str, categories), int))
        steps = make_pipeline(step, FunctionTransformer(frame), FunctionTransformer(as_codes))
        return steps, {"cat_features": tuple(map(str, categories))}
    if library == "xgboost":
        return step, {"enable_categorical": True, "feature_types": ["c"] * len(first) + ["q"] * (len(numbers) + made)}
    return step, {"categorical_column" if library == "lightgbm" else "categorical_features": first}


def _date_parts() -> list[Any]:
    parts = [FunctionTransformer(methodcaller("apply", attrgetter(f"dt.{part}"))) for part in _DATE_PARTS]
    return [FunctionTransformer(methodcaller("apply", pd.to_datetime)), make_union(*parts)]


def _text(whole: bool) -> Any:
    counts = HashingVectorizer(n_features=TEXT_BUCKETS, alternate_sign=False, norm=None)  # no vocabulary to be empty
    steps = [FunctionTransformer(methodcaller("fillna", "")), counts, TfidfTransformer(sublinear_tf=True)]
    return make_pipeline(*steps, *([] if whole else [TruncatedSVD(TEXT_COMPONENTS, n_iter=2)]))
