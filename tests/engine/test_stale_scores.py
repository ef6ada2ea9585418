"""A saved score is reused only while the code that produced it, and what that code read, are unchanged."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import cvdist
from tests.estimators import Model, notes

SCORER = "def score(model, X, y):\n    return "
# For each way of reaching a value: the files, with LEVEL in the one that is edited.
PROJECTS = {
    "a submodule": {"entry.py": f"import src.part\n{SCORER}src.part.get()", "src/part.py": "def get(): return LEVEL"},
    "a cycle": {
        "entry.py": f"import first\n{SCORER}first.get()",
        "first.py": "import second\ndef get(): return second.get()\ndef base(): return LEVEL",
        "second.py": "import first\ndef get(): return first.base()",
    },
    "an inner import": {
        "entry.py": "def score(*_):\n    from part import VALUE\n    return VALUE",
        "part.py": "VALUE = LEVEL",
    },
    "a library": {
        "entry.py": f"import library\n{SCORER}library.VALUE",
        "site-packages/library/__init__.py": "from library._inner import VALUE",
        "site-packages/library/_inner.py": "VALUE = LEVEL",
    },
    "a file read in a fit": {
        "entry.py": f"import pathlib\n{SCORER}int(pathlib.Path(__file__).with_name('level.txt').read_text())",
        "level.txt": "LEVEL",
    },
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files, and imports them as a new interpreter would."""
    for folder in (tmp_path, tmp_path / "site-packages"):
        monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in ("entry", "src", "src.part", "first", "second", "part", "library", "library._inner"):
            sys.modules.pop(name, None)

    def write(files, level=0, reload=True):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text.replace("LEVEL", str(level)))
        if reload:
            forget()
        importlib.invalidate_caches()
        return importlib.import_module("entry")

    yield write
    forget()


@pytest.fixture
def search(data, tmp_path):
    """The score, and how many fits there have been."""

    def run(module, n_jobs=None):
        with cvdist.options(checkpoint=tmp_path / "saved"):
            found = cvdist.cross_val_score(
                Model(log=tmp_path / "log"), *data, cv=2, scoring=module.score, n_jobs=n_jobs
            )
        return found.mean(), len(notes(tmp_path / "log"))

    return run


@pytest.mark.parametrize("way", PROJECTS)
def test_an_edit_is_noticed_and_nothing_else_is(way, project, search):
    assert [search(project(PROJECTS[way], level)) for level in (1, 1, 22)] == [(1, 2), (1, 2), (22, 4)]


def test_kept_workers_import_an_edited_module_again(project, search):
    assert [search(project(PROJECTS["an inner import"], level), 2) for level in (1, 22)] == [(1, 2), (22, 4)]


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_the_code_that_this_process_holds_is_what_runs_and_what_is_saved(n_jobs, project, search):
    files = {"entry.py": f"KEEP = [LEVEL]\nCALLS = []\n{SCORER}CALLS.append(1) or KEEP[0]"}
    module = project(files, 1)
    assert search(project(files, 22, reload=False), n_jobs) == search(module, n_jobs) == (1, 2)
    module.KEEP[0] = 5
    assert search(module, n_jobs) == (5, 4)
    assert search(project(files, 22), n_jobs) == (22, 6)


def test_a_model_of_an_edited_class_comes_back_as_the_drivers_own(project, data):
    files = {"entry.py": "from sklearn.linear_model import Ridge\nclass Mine(Ridge):\n    def score(*_): return LEVEL"}
    method = (module := project(files, 1)).Mine.score
    project(files, 22, reload=False)
    result = cvdist.tune(module.Mine(), {}, *data, n_jobs=2)
    assert result.best_score == 1 and type(result.model) is module.Mine and module.Mine.score is method


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_an_environment_variable(n_jobs, project, search, monkeypatch):
    module, found = project({"entry.py": f"import os\n{SCORER}int(os.environ['GRADE'])"}), []
    for grade, other in (("1", "a"), ("1", "b"), ("7", "b")):
        monkeypatch.setenv("GRADE", grade)
        monkeypatch.setenv("UNREAD", other)
        found.append(search(module, n_jobs))
    assert found == [(1, 2), (1, 2), (7, 4)]


@pytest.mark.parametrize(
    ("model", "old", "new"),
    [
        (DecisionTreeRegressor(), {"max_depth": [2, 3]}, {"min_samples_leaf": np.array([1, 5])}),
        (make_pipeline(StandardScaler(), Ridge()), {"ridge__fit_intercept": [True, False]}, {"ridge__alpha": [1, 5]}),
        (LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1), {"max_depth": [2, 3]}, {"min_child_samples": [20, 9]}),
        (XGBRegressor(n_estimators=3, n_jobs=1), {"subsample": [0.5, 0.7]}, {"max_depth": [6, 2]}),
    ],
)
def test_naming_a_default_throws_nothing_away(model, old, new, data, tmp_path):
    with cvdist.options(checkpoint=tmp_path):
        found = [cvdist.tune(model, grid, *data, cv=3, n_jobs=1).summary["pairs"] for grid in (old, old | new)]
    assert (found[1]["resumed"], found[1]["computed"]) == (6, 6)


def test_a_count_is_not_taken_for_the_same_number_as_a_share(data, tmp_path):
    with cvdist.options(checkpoint=tmp_path):
        cvdist.tune(RandomForestRegressor(2), {}, *data, n_jobs=1)
        assert not cvdist.tune(RandomForestRegressor(2), {"max_features": [1]}, *data, n_jobs=1).pairs["resumed"].any()


def test_the_journal_stays_in_proportion_to_a_table_of_many_classes(tmp_path, quiet):
    X, y = np.random.default_rng(0).normal(size=(4000, 1)), np.arange(4000) % 200
    for model in (RidgeClassifier(), GaussianNB()):
        with cvdist.options(checkpoint=tmp_path):
            cvdist.tune(model, {}, X, y, cv=2, n_jobs=1)
    assert sum(path.stat().st_size for path in (tmp_path / "journal").iterdir()) < 500_000
    with pytest.raises(cvdist.InputError, match="is a checkpoint"):
        cvdist.load(tmp_path)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports came with Python 3.15")
def test_a_script_with_lazy_imports_runs_on_workers_resumes_and_notices_an_edit(tmp_path):
    (tmp_path / "script.py").write_text("""
lazy from part import VALUE
import cvdist, numpy, sklearn.dummy

def score(*_):
    open("log", "a").write("scored\\n")
    return VALUE

with cvdist.options(checkpoint="saved"):
    print(cvdist.cross_val_score(sklearn.dummy.DummyRegressor(), numpy.eye(4), range(4), cv=2, scoring=score, n_jobs=2))
""")
    for value, scored in ((1, 2), (1, 2), (22, 4)):
        (tmp_path / "part.py").write_text(f"VALUE = {value}")
        printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
        assert (printed, len(notes(tmp_path / "log"))) == (f"[{value} {value}]\n", scored)
