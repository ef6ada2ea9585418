import pytest
from sklearn import model_selection
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline

import cvdist
from tests.differential import Remembering, fault_in, library


@pytest.mark.parametrize("first", [0, pytest.param(150, marks=pytest.mark.slow)])
def test_random_searches_agree_with_scikit_learn(first):
    found = [fault_in(seed) for seed in range(first, first + 150)]
    assert [fault for fault, _ in found if fault] == []
    assert sum(scored for _, scored in found) > 50  # the others end in errors, which must agree too


def test_the_seeds_reach_every_estimator():
    assert 5 * max(map(len, library())) < 1500


def test_a_step_that_knows_its_own_training_rows_gives_scikit_learns_train_scores(data):
    model = Pipeline([("keep", Remembering()), ("last", Ridge())])
    ours, theirs = (
        module.GridSearchCV(model, {"last__alpha": [1, 2]}, return_train_score=True).fit(*data).cv_results_
        for module in (cvdist, model_selection)
    )
    assert ours["mean_train_score"] == pytest.approx(theirs["mean_train_score"], abs=1e-9)
