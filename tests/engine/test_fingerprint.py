import dataclasses
import os
import subprocess
import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import Candidate

PROGRAM = """
import numpy as np, pandas as pd
from sklearn import config_context, linear_model, metrics, pipeline, preprocessing
from cvdist.fingerprint import Fingerprinter
def double(X): return X * 2 if "a" in {"a", "b", "c"} else X
with config_context(enable_metadata_routing=True):
    model = pipeline.make_pipeline(
        preprocessing.FunctionTransformer(double, np.log1p),
        preprocessing.StandardScaler().set_output(transform="pandas"),
        linear_model.Ridge(random_state=np.random.RandomState(1)).set_fit_request(sample_weight=True))
frame = pd.DataFrame({"a": ["x", None], "b": pd.Categorical(["u", "v"]), "d": [1, "1"]})
frame["c"] = pd.to_datetime(["2020-01-01", None])
print(Fingerprinter()(model, metrics.get_scorer("f1"), frame, {"p", "q", "r"}))
"""


def test_a_fingerprint_is_the_same_in_every_interpreter():
    found = {
        subprocess.check_output([sys.executable, "-c", PROGRAM], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(found) == 1


def test_a_class_keeps_its_fingerprint_when_its_annotations_are_read_or_its_counter_goes_up():
    class Counting:
        calls: int = 0

        def fit(self, X: list) -> None:
            type(self).calls += 1

    @dataclasses.dataclass
    class Settings:
        size: float = 1.0

    before = Fingerprinter()(Counting, Settings)
    assert Counting.__annotations__ and Counting.fit.__annotations__ and Settings.__annotations__
    Counting().fit([])
    assert Fingerprinter()(Counting, Settings) == before
    Settings.size = 2.0
    assert Fingerprinter()(Counting, Settings) != before


def test_lookalikes_differ():
    def closure(value):
        return lambda: value

    values = [
        1, 1.0, True, "1", np.float32(1), [1], (1,), np.array([1]), np.array([[1]]), np.array([1.0]), None, "None",
        np.arange(5000), np.r_[np.arange(2500), 0, np.arange(2501, 5000)], sparse.eye(2), sparse.eye(2) * 2,
        pd.Series([1, "2"]), pd.Series(["1", "2"]), pd.Series(["1", "2"], dtype="category"), pd.Series(["1", None]),
        pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]}), pd.DataFrame({"a": [1]}, index=[4]),
        closure(1), closure(2), lambda: 1, lambda: 2, np.log, np.exp,
    ]  # fmt: skip
    assert len(set(map(Fingerprinter(), values))) == len(values)


def test_a_pipelines_preview_is_the_model_that_would_be_built():
    inner = Pipeline([("scale", StandardScaler()), ("skip", "passthrough")])
    base = clone(Pipeline([("inner", inner), ("pca", PCA()), ("last", LGBMRegressor())]))
    before = Fingerprinter()(base)
    for params in (
        {"last__max_depth": 3},
        {"inner__scale__with_std": False, "pca__n_components": 2},
        {"pca": "passthrough", "last__max_bin": 9},
        {"inner__skip": StandardScaler(), "inner__skip__with_mean": False},
    ):
        candidate = Candidate(base, params)
        assert Fingerprinter()(candidate.preview()) == Fingerprinter()(candidate.build()) != before
    assert Fingerprinter()(base) == before
    in_tuple = Candidate(Pipeline((("scale", StandardScaler()), ("pca", PCA()))), {"pca__n_components": 2})
    assert Fingerprinter()(in_tuple.preview()) == Fingerprinter()(in_tuple.build())
