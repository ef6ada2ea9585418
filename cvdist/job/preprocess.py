"""`preprocess = "auto"`. Made of library parts only, so that the saved model needs no cvdist."""

from operator import attrgetter, methodcaller
from typing import Any

import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.utils import get_tags

from cvdist.table.options import Kind

MAX_ONE_HOT = 40  # more categories than this are encoded by their mean target instead
TEXT_BUCKETS = 2**14
TEXT_COMPONENTS = 40
_TREES = (
    "sklearn.tree",
    "sklearn.ensemble._forest",
    "sklearn.ensemble._gb",
    "sklearn.ensemble._hist",
    "xgboost",
    "lightgbm",
)
_LIKE_SPARSE_TEXT = ("sklearn.linear_model", "sklearn.svm", "sklearn.naive_bayes")
_DATE_PARTS = ("year", "month", "day", "dayofweek", "dayofyear", "hour")


def automatic(
    training: pd.DataFrame, kinds: dict[str, Kind], model: Any, has_steps: bool, target_type: str, seed: int
) -> Any:
    module = type(model).__module__
    tags = get_tags(model).input_tags if hasattr(model, "__sklearn_tags__") else None
    positive = bool(tags and tags.positive_only)

    def scaling() -> list[Any]:
        if positive:
            return [MinMaxScaler(clip=True)]
        return [] if module.startswith(_TREES) and not has_steps else [StandardScaler()]

    def filling() -> list[Any]:
        return [SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True), *scaling()]

    # Sorted, so that the order of the file's columns cannot change a result.
    of = {
        kind: sorted((name for name in kinds if kinds[name] == kind), key=str.casefold) for kind in set(kinds.values())
    }
    many = [name for name in of.get("category", ()) if training[name].nunique() > MAX_ONE_HOT]
    few = [name for name in of.get("category", ()) if name not in many]
    keep_sparse = bool("text" in of and tags and tags.sparse and module.startswith(_LIKE_SPARSE_TEXT) and not has_steps)
    by_target = TargetEncoder(
        target_type=target_type, cv=KFold(min(5, len(training) // 10 + 2), shuffle=True, random_state=seed)
    )
    parts = [
        ("numbers", make_pipeline(*filling()), of.get("number")),
        ("categories", OneHotEncoder(handle_unknown="ignore", sparse_output=keep_sparse), few),
        ("many_categories", make_pipeline(by_target, *scaling()), many),
        ("dates", make_pipeline(*_date_parts(), *filling()), of.get("date")),
        *((f"text_{number}", _text(keep_sparse or positive), name) for number, name in enumerate(of.get("text", ()))),
    ]
    return ColumnTransformer([part for part in parts if part[2]], sparse_threshold=1.0 if keep_sparse else 0.0)


def _date_parts() -> list[Any]:
    parts = [FunctionTransformer(methodcaller("apply", attrgetter(f"dt.{part}"))) for part in _DATE_PARTS]
    return [FunctionTransformer(methodcaller("apply", pd.to_datetime)), make_union(*parts)]


def _text(whole: bool) -> Any:
    counts = HashingVectorizer(n_features=TEXT_BUCKETS, alternate_sign=False, norm=None)  # no vocabulary to be empty
    steps = [FunctionTransformer(methodcaller("fillna", "")), counts, TfidfTransformer(sublinear_tf=True)]
    return make_pipeline(*steps, *([] if whole else [TruncatedSVD(TEXT_COMPONENTS, n_iter=2)]))
