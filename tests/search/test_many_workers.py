"""Every entry point and method on 12 workers, with fewer pairs than workers and with more, against one process."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import cvdist
from tests.commands import command, outcome, write_job
from tests.parity import scores

X, y = make_classification(600, n_informative=6, random_state=0)
TREE = DecisionTreeClassifier(random_state=0)
sizes = pytest.mark.parametrize("size", [2, 14])


@sizes
@pytest.mark.parametrize("name", ["GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"])
def test_searches(name, size, quiet):
    forest, seed = RandomForestClassifier(4, random_state=0), {} if name == "GridSearchCV" else {"random_state": 0}
    for model, race in ((TREE, False), (TREE, True), (forest, False)):
        with cvdist.options(race=race):
            search = getattr(cvdist, name)(model, {"max_depth": range(1, size + 1)}, cv=4, **seed)
            one, many = (scores(search.set_params(n_jobs=n_jobs).fit(X, y)) for n_jobs in (1, 12))
        np.testing.assert_array_equal(many, one)


@sizes
def test_functions(size):
    calls = [
        lambda **given: cvdist.cross_val_score(TREE, X, y, cv=size, **given),
        lambda **given: cvdist.cross_validate(TREE, X, y, cv=size, **given)["test_score"],
        lambda **given: cvdist.cross_val_predict(TREE, X, y, cv=size, **given),
        lambda **given: cvdist.learning_curve(TREE, X, y, cv=size, **given)[2],
        lambda **given: cvdist.validation_curve(
            TREE, X, y, param_name="max_depth", param_range=[1, 4], cv=size, **given
        ),
    ]
    for call in calls:
        np.testing.assert_array_equal(call(n_jobs=12), call(n_jobs=1))


@sizes
@pytest.mark.parametrize(
    "keywords",
    [
        *({"method": method} for method in ("grid", "random", "halving", "bayes", "hyperband")),
        {"race": True},
        {"nested": 2, "threshold": "f1"},
    ],
    ids=str,
)
def test_tune(keywords, size, quiet):
    model = make_pipeline(StandardScaler(), SGDClassifier(max_iter=20))
    grid = {"sgdclassifier__alpha": np.logspace(-4, 2, size)}
    one, many = (cvdist.tune(model, grid, X, y, cv=4, candidates=size, n_jobs=n, **keywords) for n in (1, 12))
    np.testing.assert_array_equal(many.pairs["score"], one.pairs["score"])
    assert (many.best_params, many.test_score, many.nested_score) == (one.best_params, one.test_score, one.nested_score)


def test_the_command(tmp_path, undisturbed):
    command("run", write_job(tmp_path), "--out", tmp_path / "out", "--workers", 12)
    assert outcome(tmp_path / "out") == undisturbed
