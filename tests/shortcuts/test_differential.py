import pytest
from sklearn import model_selection
from sklearn.linear_model import Ridge
from sklearn.pipeline import FeatureUnion, Pipeline
from xgboost import XGBRegressor

import cvdist
from tests.catboost_cases import catboost_models
from tests.differential import Case, agree, fault_in, passing_steps
from tests.random_inputs import Remembering, library


@pytest.mark.parametrize("seeds", [range(45), pytest.param(range(45, 300), marks=pytest.mark.slow)], ids=str)
def test_random_searches_agree_with_scikit_learn(seeds):
    found = list(map(fault_in, seeds))
    assert [fault for fault, _ in found if fault] == []
    assert sum(scored for _, scored in found) > len(seeds) / 3  # the others end in errors, which must agree too


@pytest.mark.slow
def test_steps_that_are_packed_and_fetched_give_the_same_scores():
    with passing_steps() as fetched:
        assert [fault for fault, _ in map(fault_in, range(2, 700, 5)) if fault] == []
    assert sum(fetched) > 40


def test_the_seeds_reach_every_estimator():
    assert 5 * max(map(len, library())) < 1500


@pytest.mark.parametrize("step", [Remembering(), FeatureUnion([("inner", Remembering())])])
def test_a_step_that_knows_its_own_training_rows_gives_scikit_learns_train_scores(step, data):
    model = Pipeline([("keep", step), ("last", Ridge())])
    ours, theirs = (
        module.GridSearchCV(model, {"last__alpha": [1, 2]}, return_train_score=True).fit(*data).cv_results_
        for module in (cvdist, model_selection)
    )
    assert ours["mean_train_score"] == pytest.approx(theirs["mean_train_score"], abs=1e-9)


UNCUT = catboost_models("Regressor", learning_rate=0.3, grow_policy="Depthwise")


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        pytest.param(
            XGBRegressor(n_estimators=8, tree_method="approx", n_jobs=1),
            {"subsample": [1, 0.5, 0.8]},
            id="bins that depend on the fit",
        ),
        *(pytest.param(model, {"iterations": [2, 5]}, id="trees that cannot be cut") for model in UNCUT),
    ],
)
def test_cases_that_longer_runs_have_found(model, grid):
    case = Case(model, grid, [], {"refit": False}, weighted="", seed=0)
    assert agree(case.run(cvdist), case.run(model_selection))
