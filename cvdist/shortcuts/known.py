"""The estimators that are known to be safe to share rows with. All others get copies, and are watched.

A known estimator writes into nothing that it is given, and its `transform` keeps no state. It is of an exact type
that is listed here, and its parameters are plain values, listed functions or known estimators. The differential test
checks the list against every transformer in scikit-learn.
"""

import operator
from typing import Any

import numpy as np

_TRANSFORMERS = {
    "Binarizer", "ColumnTransformer", "CountVectorizer", "FeatureUnion", "FunctionTransformer",
    "GaussianRandomProjection", "HashingVectorizer", "KBinsDiscretizer", "KNNImputer", "MaxAbsScaler", "MinMaxScaler",
    "MissingIndicator", "Normalizer", "Nystroem", "OneHotEncoder", "OrdinalEncoder", "PCA", "Pipeline",
    "PolynomialFeatures", "PowerTransformer", "QuantileTransformer", "RBFSampler", "RFE", "RobustScaler",
    "SelectFromModel", "SelectKBest", "SelectPercentile", "SimpleImputer", "SplineTransformer", "StandardScaler",
    "TargetEncoder", "TfidfTransformer", "TfidfVectorizer", "TruncatedSVD", "VarianceThreshold",
}  # fmt: skip
_PREDICTORS = {
    "AdaBoostClassifier", "AdaBoostRegressor", "BernoulliNB", "CalibratedClassifierCV", "ComplementNB",
    "DecisionTreeClassifier", "DecisionTreeRegressor", "ElasticNet", "ExtraTreesClassifier", "ExtraTreesRegressor",
    "GaussianNB", "GradientBoostingClassifier", "GradientBoostingRegressor", "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor", "KNeighborsClassifier", "KNeighborsRegressor", "Lasso",
    "LinearDiscriminantAnalysis", "LinearRegression", "LinearSVC", "LinearSVR", "LogisticRegression", "MLPClassifier",
    "MLPRegressor", "MultiOutputClassifier", "MultiOutputRegressor", "MultinomialNB", "OneVsRestClassifier",
    "Perceptron", "RandomForestClassifier", "RandomForestRegressor", "Ridge", "RidgeClassifier", "SGDClassifier",
    "SGDRegressor", "SVC", "SVR", "TransformedTargetRegressor", "VotingClassifier",
}  # fmt: skip
_KNOWN = {f"sklearn.{name}" for name in _TRANSFORMERS | _PREDICTORS} | {
    "xgboost.XGBClassifier", "xgboost.XGBRegressor", "lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor",
}  # fmt: skip
_HARMLESS = {
    "sklearn.chi2", "sklearn.f_classif", "sklearn.f_regression", "sklearn.make_column_selector", "sklearn.KFold",
    "sklearn.StratifiedKFold", "pandas.to_datetime",
}  # fmt: skip
# These read column names, or hand the frame to an inner model.
_READ_NAMES = ("Hist", "Calibrated", "MultiOutput", "OneVsRest", "AdaBoost", "Transformed", "Voting")
_PLAIN = (type(None), bool, int, float, str, slice, range, np.generic, np.dtype, np.ndarray)


def type_name(value: Any) -> str:
    """Such as "sklearn.Ridge". Types are told by name, so that no library is imported just to ask."""
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{(getattr(named, '__module__', None) or '').partition('.')[0]}.{named.__qualname__}"


def is_known(estimator: Any) -> bool:
    if isinstance(estimator, type) or type_name(estimator) not in _KNOWN:
        return False
    params = {name: value for name, value in vars(estimator).items() if name[0] != "_" and name[-1] != "_"}
    in_place = any(name.startswith("copy") and not value for name, value in params.items())
    return not (in_place or params.get("kw_args")) and _is_harmless(params)


def _is_harmless(value: Any) -> bool:
    if isinstance(value, _PLAIN):
        return True
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_is_harmless, value))
    if isinstance(value, dict):
        return all(map(_is_harmless, value.values()))
    if isinstance(value, type):
        return issubclass(value, _PLAIN)  # a dtype
    if isinstance(value, operator.methodcaller):  # as in automatic preprocessing
        maker, arguments = value.__reduce__()[:2]  # type: ignore[str-unpack]
        return (
            maker is operator.methodcaller
            and arguments[0] in ("apply", "fillna", "astype")
            and _is_harmless(arguments[1:])
        )
    return isinstance(value, np.ufunc | operator.attrgetter) or type_name(value) in _HARMLESS or is_known(value)


def as_array(X: Any) -> Any:
    """A frame of plain numbers as the array that scikit-learn would make of it on each call. Otherwise `X`."""
    if type_name(X) != "pandas.DataFrame":
        return X
    plain_names = X.columns.is_unique and set(map(type, X.columns)) in ({str}, {int})
    kinds = set(X.dtypes)
    if plain_names and np.dtype(float) in kinds and kinds <= {np.dtype(float), np.dtype(np.int64)}:
        return np.asarray(X) if len(kinds) == 1 or np.abs(X.select_dtypes(np.int64)).max(axis=None) < 2**53 else X
    return X


def ignores_column_names(model: Any) -> bool:
    package, _, name = type_name(model).partition(".")
    by_name = not isinstance(getattr(model, "categorical_features", None), str | None)
    return package == "sklearn" and name in _PREDICTORS and not (by_name or name.startswith(_READ_NAMES))
