import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from sklearn.model_selection import KFold

import cvdist
from tests.commands import family_of, living, wait_until
from tests.estimators import Model, notes
from tests.parity import scores

SCRIPT = """
import sys, time, numpy as np, cvdist
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
import helper

OFFSET = {offset}

class Mine(BaseEstimator):  # no main guard, on purpose
    def __init__(self, c=0):
        self.c = c
    def fit(self, X, y):
        with open("fits.log", "a") as log:
            print(self.c, file=log)
        time.sleep({seconds})
        self.mean_ = X.mean()
        return self
    def score(self, X, y):
        return self.c + OFFSET + self.mean_

X = np.ones((20, 2))
model = make_pipeline(FunctionTransformer(helper.scale), Mine())
with cvdist.options(checkpoint="saved"):
    search = cvdist.GridSearchCV(model, {{"mine__c": {grid}}}, n_jobs={n_jobs}, refit=False).fit(X, X[:, 0])
print(search.cv_results_["mean_test_score"].tolist())
"""


def script(folder, offset=0, factor=1, grid=(0, 1), seconds=0, n_jobs=None):
    (folder / "script.py").write_text(SCRIPT.format(offset=offset, grid=grid, seconds=seconds, n_jobs=n_jobs))
    (folder / "helper.py").write_text("def scale(X):\n    import deeper\n    return X * deeper.FACTOR\n")
    (folder / "deeper.py").write_text(f"FACTOR = {factor}\n")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-B", "script.py"], cwd=folder, **pipes)


@pytest.mark.slow
def test_another_process_resumes_but_never_across_an_edit(tmp_path):
    for changes, means, fits in (
        ({"n_jobs": 2}, [1.0, 2.0], 10),
        ({"grid": (2, 1, 0)}, [3.0, 2.0, 1.0], 15),
        ({"offset": 10}, [11.0, 12.0], 25),
        ({"factor": 5}, [5.0, 6.0], 35),
    ):
        assert script(tmp_path, **changes).communicate() == (f"{means}\n", "")
        assert len(notes(tmp_path / "fits.log")) == fits


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.slow
def test_a_script_that_is_stopped_resumes_and_leaves_no_process(how, tmp_path):
    settings = {"grid": (0, 1, 2, 3), "seconds": 0.25, "n_jobs": 2}
    process = script(tmp_path, **settings)
    wait_until(lambda: len(notes(tmp_path / "fits.log")) >= 10)
    family = family_of(process.pid)
    os.kill(process.pid, how)
    _, said = process.communicate()
    assert how == signal.SIGKILL or (process.returncode == 75 and "resume" in said)
    wait_until(lambda: not living(family), 10)
    assert script(tmp_path, **settings).communicate()[0] == "[1.0, 2.0, 3.0, 4.0]\n"
    assert len(notes(tmp_path / "fits.log")) <= 20 + 4


@pytest.mark.parametrize("name", ["RandomizedSearchCV", "HalvingRandomSearchCV"])
def test_unseeded_folds_and_candidates_are_kept(name, data, tmp_path):
    found = []
    for _ in range(2):
        halving = "Halving" in name
        cv = 3 if halving else KFold(3, shuffle=True)
        search = getattr(cvdist, name)(Model(log=tmp_path / "log"), {"shrink": stats.uniform()}, cv=cv, refit=halving)
        with cvdist.options(checkpoint=tmp_path / "saved"):
            found.append((scores(search.fit(*data)).tolist(), len(notes(tmp_path / "log"))))
        np.random.rand()
    assert found[0][0] == found[1][0] and found[1][1] == found[0][1] + halving


def test_other_data_folds_or_metric_reuse_nothing(data, tmp_path):
    (X, y), log = data, tmp_path / "log"
    nudged = X.copy()
    nudged[7, 1] += 1e-12
    calls = [(X, y, {}), (nudged, y, {}), (X, -y, {}), (X, y, {"cv": KFold(5, shuffle=True, random_state=0)})]
    with cvdist.options(checkpoint=tmp_path / "saved"):
        for features, target, keywords in [*calls, (X, y, {"scoring": "neg_max_error"})] * 2:
            cvdist.cross_val_score(Model(log=log), features, target, **keywords)
        assert len(notes(log)) == 25
        first, again = (cvdist.cross_val_predict(Model(log=log), X, y) for _ in range(2))
    assert len(notes(log)) == 30 and (first == again).all()


def test_reused_workers_do_not_run_stale_code(data, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for number in (1, 22):
        (tmp_path / "edited.py").write_text(f"def scorer(model, X, y):\n    return {number}\n")
        sys.modules.pop("edited", None)
        import edited

        assert set(cvdist.cross_val_score(Model(), *data, scoring=edited.scorer, n_jobs=2)) == {number}


def test_a_setting_changed_in_a_loaded_module_and_an_explicit_seed_are_heeded(data, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "adjustable.py").write_text("LEVEL = 1\ndef scorer(model, X, y):\n    return LEVEL + X.sum()\n")
    import adjustable

    def scores_with(seed):
        np.random.seed(seed)
        return cvdist.cross_val_score(Model(), *data, cv=KFold(2, shuffle=True), scoring=adjustable.scorer).tolist()

    for adjustable.LEVEL, seed in ((1, 0), (5, 0), (5, 1)):
        with cvdist.options(checkpoint=tmp_path / "saved"):
            saved = scores_with(seed)
        assert saved == scores_with(seed)
