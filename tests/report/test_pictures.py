"""Pictures and running commentary that must not mislead."""

import re

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import cvdist
from cvdist.engine.progress import Progress
from cvdist.pairs import Candidate, Fold, Outcome, Pair
from cvdist.report.search_plots import ParameterPictures, useful_range
from cvdist.report.verdict import Verdict, say
from tests.estimators import Model


def ticks(plot):
    return re.findall(r">([^<>]+)</text>", plot.svg)


def test_a_heat_maps_labels_cover_the_values_behind_each_cell(data):
    result = cvdist.tune(Ridge(), {"alpha": list(range(1, 55)), "fit_intercept": [True, False]}, *data, n_jobs=1)
    [grid] = ParameterPictures(Verdict(result)).heat_maps()
    assert [label for label, _ in grid.rows] == ["1–9", "10–18", "19–27", "28–36", "37–45", "46–54"]
    cell = result.candidates.query("10 <= param_alpha <= 18 and param_fit_intercept")["mean"].max()
    assert grid.rows[1][1][grid.columns.index("True")][0] == say("r2", cell)


@pytest.mark.parametrize("dropping", [{"race": True}, {"method": "halving"}, {"fast": True}])
def test_dropped_candidates_keep_their_part_of_the_range(dropping):
    X = np.random.default_rng(0).normal(size=(400, 3))
    result = cvdist.tune(Ridge(), {"alpha": np.logspace(0, 6, 9)}, X, X[:, 0], n_jobs=1, **dropping)
    [plot] = ParameterPictures(Verdict(result)).plots()
    assert {"1e+06", "100000"} & set(ticks(plot)) and "dropped" in str(plot.key)
    assert {"raced out", "halved out", "stopped early"} & {row["mark"] for row in Verdict(result).leaders(9)}


def test_a_diverged_candidate_stays_at_the_edge_and_millions_are_named(data):
    result = cvdist.tune(
        Model(), {"shrink": [-0.9999999, 0, 0.1, 0.3]}, data[0], data[1] * 1.7e6, scoring="rmse", n_jobs=1
    )
    [plot] = ParameterPictures(Verdict(result)).plots()
    millions = [float(tick[:-1]) for tick in ticks(plot) if tick.endswith("M")]
    assert len(millions) > 2 and 1 < min(millions) < max(millions) < 3.5 and "off the scale" in str(plot.key)
    assert useful_range(np.array([0.9, 0.8, 0.1, -0.4])) == (-0.4, 0.9)


def test_the_plots_left_out_are_named_and_matter_least(data):
    models = {f"m{number}": Ridge() for number in range(7)}
    result = cvdist.tune(
        models, {name: {"tol": [0.1, 0.2], "alpha": [1, 500]} for name in models}, *data, cv=2, n_jobs=1
    )
    assert ParameterPictures(Verdict(result)).left_out == ["m5: tol", "m6: tol"]


class Peaked(Model):
    def __init__(self, size=0, max_features=1.0):
        super().__init__()
        self.size, self.max_features = size, max_features

    def fit(self, X, y):
        self.shrink = abs(np.log(self.size / 34)) / 3 + (1 - self.max_features)
        return super().fit(X, y)


def test_the_edge_of_a_sampled_range_is_judged_by_its_leaders_and_not_at_a_natural_end(data):
    grid = {"size": {"log_int": [30, 600]}, "max_features": {"uniform": [0.9, 1]}}
    said = cvdist.tune(Peaked(), grid, *data, method="random", candidates=200, cv=2, n_jobs=1).summary["caveats"]
    assert len(said) == 1 and "size near the lower edge" in said[0]


def test_progress_compares_like_with_like():
    folds = [Fold(np.arange(2), np.arange(2, 4)) for _ in range(2)]
    quick, slow = [Candidate(Ridge, {"n": n}) for n in range(12)], Candidate(Model, name="slow")
    progress = Progress(False)
    progress.expect([Pair(each, fold) for each in [*quick, slow] for fold in folds])
    for each in quick:
        progress.count(Pair(each, folds[0]), Outcome("ok", 0.86))
    assert "0.86" not in progress.line() and "after 1 of 2 folds" in progress.line()
    for each in quick:
        progress.count(Pair(each, folds[1]), Outcome("ok", 0.82))
    progress.count(Pair(slow, folds[0]), Outcome("ok", 0.87))
    assert "best so far 0.84 " in progress.line()
    assert progress.leaders(10)[:2] == [(0.87, 1, slow), (0.86, 1, quick[0])]
