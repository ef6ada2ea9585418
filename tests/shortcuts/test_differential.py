import pytest

from tests.differential import fault_in, library


@pytest.mark.parametrize("first", [0, pytest.param(150, marks=pytest.mark.slow)])
def test_random_searches_agree_with_scikit_learn(first):
    found = [fault_in(seed) for seed in range(first, first + 150)]
    assert [fault for fault, _ in found if fault] == []
    assert sum(scored for _, scored in found) > 50  # the others end in errors, which must agree too


def test_the_seeds_reach_every_estimator():
    assert 5 * max(map(len, library())) < 1500
