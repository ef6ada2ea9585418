"""Early stopping, native categories, text labels and fit parameters, for each boosting library."""

import functools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import cvdist
from cvdist.compat.fitting import innermost
from cvdist.workflow.models.early_stopping import most_rounds
from tests.catboost_cases import HAS_CATBOOST, QUIET, catboost_models

CAT = {"iterations": 150, "learning_rate": 0.3, **QUIET}
MODELS = {
    "xgboost": (XGBClassifier, XGBRegressor, {"n_estimators": 150, "n_jobs": 1}, "max_depth"),
    "lightgbm": (
        LGBMClassifier,
        LGBMRegressor,
        {"n_estimators": 150, "learning_rate": 0.3, "verbose": -1, "n_jobs": 1},
        "max_depth",
    ),
    "histogram": (
        HistGradientBoostingClassifier,
        HistGradientBoostingRegressor,
        {"max_iter": 150, "learning_rate": 0.3},
        "max_depth",
    ),
}
if HAS_CATBOOST:
    MODELS["catboost"] = (*map(type, catboost_models("Classifier", "Regressor")), CAT, "depth")
each_library = pytest.mark.parametrize("library", MODELS)


def table(count=600):
    rng = np.random.default_rng(0)
    kind, x = rng.integers(12, size=count), rng.normal(size=count)
    X = pd.DataFrame({"kind [a<b]": [f"k{each}" for each in kind], "x": np.where(rng.random(count) < 0.1, np.nan, x)})
    return X.assign(noise=rng.normal(size=count)), 3 * (kind % 2) + x + rng.normal(size=count)


@each_library
@pytest.mark.slow
def test_text_labels_native_categories_and_early_stopping_give_a_model_that_needs_no_cvdist(library, tmp_path):
    kind, _, params, depth = MODELS[library]
    X, amounts = table()
    y = np.array(["low", "mid", "top"])[np.digitize(amounts, [0.5, 2.5])]
    settings = {"cv": 3, "n_jobs": 1, "preprocess": "native", "early_stopping": 5, "sample_weight": 1 + X.index % 2}
    result = cvdist.tune(kind(**params), {depth: [2, 4]}, X, y, out=tmp_path / "out", **settings)
    rounds = result.summary["best"]["rounds"]
    assert result.test_score > 0.55 and 1 < rounds < 140 and most_rounds(innermost(result.model)[0])[1] == rounds
    assert result.importance["column"].tolist() == ["kind [a<b]", "x", "noise"]
    again = cvdist.tune(kind(**params), {depth: [2, 4]}, X, y, out=tmp_path / "out", **settings)
    assert again.summary["pairs"]["computed"] == 0 and again.candidates["rounds"].equals(result.candidates["rounds"])
    with cvdist.options(share=False):
        alone = cvdist.tune(kind(**params), {depth: [2, 4]}, X, y, **settings)
    assert alone.pairs["score"].tolist() == result.pairs["score"].tolist()
    new = X.iloc[result.test_rows]
    pd.concat([new, new[:2].assign(**{"kind [a<b]": ["never seen", None]})]).to_pickle(tmp_path / "new.pkl")
    program = (
        "import sys, joblib, pandas; sys.modules['cvdist'] = None; "
        "print(*joblib.load('out/model.joblib').predict(pandas.read_pickle('new.pkl')).ravel())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split()
    assert printed[:-2] == result.test_predictions["prediction"].tolist() and set(printed[-2:]) <= set(y)


@each_library
def test_the_scored_fold_never_decides_when_to_stop(library):
    _, kind, params, _ = MODELS[library]
    X, y = table()
    y, fold = np.exp(y / 3), [(np.arange(400), np.arange(400, 600))]
    settings = {
        "test": 0,
        "cv": fold,
        "n_jobs": 1,
        "preprocess": "native",
        "early_stopping": 5,
        "target_transform": "log",
    }
    first, second = (
        cvdist.tune(kind(**params), {}, X, np.r_[y[:400], tail], **settings) for tail in (y[400:], y[:200])
    )
    assert first.cv_predictions["prediction"].equals(second.cv_predictions["prediction"]) and first.best_score > 0.3


@pytest.mark.parametrize("share", [True, False])
@pytest.mark.parametrize("by", ["groups", "time"])
def test_stopping_rows_respect_the_split_and_are_kept_from_preprocessing(by, share, monkeypatch):
    seen, fit = [], LGBMRegressor.fit

    def spy(self, X, y, **keywords):
        if "eval_set" in keywords:
            seen.append((X, keywords["eval_set"][0][0]))
        return fit(self, X, y, **keywords)

    monkeypatch.setattr(LGBMRegressor, "fit", functools.wraps(fit)(spy))
    X = np.repeat(np.arange(60.0), 5)[:, None]
    model = make_pipeline(FunctionTransformer(), StandardScaler(), LGBMRegressor(verbose=-1))
    with cvdist.options(share=share):
        grid = {"lgbmregressor__max_depth": [2, 3]}
        cvdist.tune(model, grid, X, X[:, 0] % 7, cv=2, early_stopping=3, n_jobs=1, **{by: X[:, 0]})
    assert len(seen) >= 4
    for fitted, stopping in seen:
        assert fitted.mean() == pytest.approx(0) and not np.isin(stopping, fitted).any()
        assert by == "groups" or stopping.min() > fitted.max()


def test_fit_parameters_reach_the_fit_and_are_split_like_the_rows(data):
    X, y = data
    weights = np.arange(120.0)
    result = cvdist.tune(
        make_pipeline(StandardScaler(), Ridge()), {}, X, y, fit_params={"sample_weight": weights}, n_jobs=1
    )
    train = np.setdiff1d(np.arange(120), result.test_rows)
    expected = make_pipeline(StandardScaler(), Ridge()).fit(X[train], y[train], ridge__sample_weight=weights[train])
    assert result.model[-1].coef_ == pytest.approx(expected[-1].coef_)


def test_settings_that_cannot_work_are_explained(data):
    for settings, message in [
        ({"early_stopping": 5}, "is a Ridge"),
        ({"target_transform": "log"}, "needs targets above 0"),
        ({"preprocess": "nativ"}, "'native'"),
        ({"refit": True}, '"train" or "all"'),
    ]:
        with pytest.raises(cvdist.InputError, match=message):
            cvdist.tune(Ridge(), {}, *data, n_jobs=1, **settings)
