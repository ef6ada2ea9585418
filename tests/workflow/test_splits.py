import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold

from cvdist import InputError
from cvdist.workflow.config import Messages, RowMetadata, SplitRule
from cvdist.workflow.splitting import splits
from cvdist.workflow.splitting.groups import group_codes

DAY = np.timedelta64(1, "D")


def every_split(rows, rule):
    """(training rows, scored rows) of the hold-out, the folds, and the folds inside each outer fold."""
    train, test = splits.hold_out(rows, rule)
    training = rows[train]
    outer = splits.outer_folds(training, rule)
    inner = [fold for each in outer for fold in splits.make_folds(training, rule, within=each.train)]
    folds = [*splits.make_folds(training, rule), *outer, *inner]
    return [(train, test), *((train[fold.train], train[fold.test]) for fold in folds)]


@given(st.integers(0, 1000), st.booleans(), st.booleans(), st.booleans(), st.sampled_from([0.1, 0.2, 0.3]))
def test_every_guarantee_holds_in_every_split(seed, classes, grouped, timed, share):
    rng = np.random.default_rng(seed)
    days = rng.integers(200, size=600)
    groups = (days + rng.integers(3, size=600)) // 4 if grouped else None
    times = np.datetime64("2024-01-01") + days * DAY if timed else None
    rows = RowMetadata(600, rng.random(600) < 0.3, classes, groups, times)
    found = every_split(rows, SplitRule(share, 3, gap="2d" if timed else None, nested=2, seed=seed))
    assert abs(len(found[0][1]) / 600 - share) < 0.08
    assert not any(np.isin(np.r_[train, test], found[0][1]).any() for train, test in found[1:])
    for train, test in found:
        assert len(train) and len(test) and not np.intersect1d(train, test).size
        assert not grouped or not np.intersect1d(groups[train], groups[test]).size
        assert not timed or times[test].min() - times[train].max() > 2 * DAY
        assert timed or not classes or abs(rows.y[test].mean() - rows.y.mean()) < (0.15 if grouped else 0.02)


def test_a_test_period_is_a_duration():
    times = np.datetime64("2024-01-01") + np.random.default_rng(0).permutation(np.arange(900) // 3) * DAY
    train, test = splits.hold_out(RowMetadata(900, np.zeros(900), False, times=times), SplitRule("4w", gap="14d"))
    assert (len(test), len(train)) == (28 * 3, 900 - 42 * 3)


def test_several_group_columns_are_linked_where_they_can_be_and_combined_where_not():
    customer, remarks = np.arange(200) // 2, Messages()
    linked = group_codes(np.c_[customer, (np.arange(200) + 1) // 2 + np.arange(200) // 4], remarks)
    assert len(set(linked)) == 50 and not remarks.caveats
    assert (
        len(set(group_codes(np.c_[customer % 4, customer // 4], remarks))) == 100
        and "combination" in remarks.caveats[0]
    )


@pytest.mark.parametrize(
    ("rows", "rule", "message"),
    [
        ({"groups": np.arange(60) % 4}, {}, "5 folds from 3 groups"),
        ({"groups": np.arange(60) % 3, "times": np.arange(60)}, {}, "cannot both hold"),
        ({"times": np.datetime64("2024-01-01") + np.arange(60) * DAY}, {"gap": 7}, "duration"),
        ({"times": np.datetime64("2024-01-01") + np.arange(60) * DAY}, {"gap": "3m"}, "duration"),
        ({"times": np.datetime64("2024-01-01") + np.arange(60) * DAY}, {"gap": "1y"}, "shorter gap"),
        ({"times": np.arange(60)}, {"folds": "loo"}, "future"),
        ({"groups": np.arange(60) % 10}, {"folds": KFold(3)}, "both sides"),
        ({}, {"gap": "1d"}, "needs `time`"),
    ],
)
def test_an_impossible_split_is_explained(rows, rule, message):
    with pytest.raises(InputError, match=message):
        every_split(
            RowMetadata(**{"count": 60, "y": np.zeros(60), "is_classification": False, **rows}), SplitRule(**rule)
        )
