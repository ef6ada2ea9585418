"""`fast`: the winner for less work, with results that say what was left out."""

import numpy as np
import pytest
from sklearn import datasets, model_selection
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.svm import SVR

import cvdist
from tests.commands import command, summary, write_job
from tests.estimators import Model
from tests.parity import scores

X, y = datasets.make_friedman1(300, noise=1, random_state=0)
SEARCHES = {
    "forest": (
        RandomForestRegressor(random_state=0),
        {"n_estimators": [20, 40], "max_depth": [1, 3, None], "min_samples_split": [2, 30]},
    ),
    "boosting": (
        GradientBoostingRegressor(n_estimators=60, random_state=0),
        {"learning_rate": [0.003, 0.03, 0.1], "max_depth": [1, 3]},
    ),
}


@pytest.mark.parametrize("folds", [2, 3, 10])
@pytest.mark.parametrize("name", SEARCHES)
def test_the_winner_is_near_the_best_and_every_score_that_is_not_exact_says_so(name, folds):
    exact = cvdist.GridSearchCV(*SEARCHES[name], cv=folds, refit=False).fit(X, y)
    with cvdist.options(fast=True):
        fast = cvdist.GridSearchCV(*SEARCHES[name], cv=folds).fit(X, y)
    best, results = scores(exact)[:, exact.best_index_], fast.cv_results_
    assert scores(exact)[:, fast.best_index_].mean() >= best.mean() - best.std(ddof=1) / folds**0.5
    for found, expected, note in zip(scores(fast).T, scores(exact).T, results["note"]):
        assert "approximate" in note or np.array_equal(found[~np.isnan(found)], expected[~np.isnan(found)])
    stopped = np.isnan(results["mean_test_score"])
    assert not stopped[fast.best_index_]
    assert stopped.sum() >= len(stopped) - 4 and results["rank_test_score"][stopped].min() > (~stopped).sum()
    assert all("no score" in note and "approximate" in note for note in results["note"][stopped])
    plain = model_selection.GridSearchCV(SEARCHES[name][0], {k: [v] for k, v in fast.best_params_.items()}, cv=2).fit(
        X, y
    )
    assert fast.predict(X).tolist() == plain.predict(X).tolist()


@pytest.mark.parametrize("name", SEARCHES)
def test_the_winner_of_tune_has_its_exact_scores(name):
    fast, exact = (cvdist.tune(*SEARCHES[name], X, y, cv=3, fast=each, n_jobs=1) for each in (True, False))
    winner = fast.pairs["candidate"] == fast.summary["best"]["candidate"]
    assert fast.pairs["score"][winner].tolist() == exact.pairs["score"][winner].tolist()


def test_rivals_that_rough_fits_cannot_tell_apart_are_decided_by_exact_ones():
    search = RandomForestRegressor(60), {"random_state": [0, 1, 2]}
    exact = cvdist.GridSearchCV(*search, cv=3, refit=False).fit(X, y)
    with cvdist.options(fast=True):
        fast = cvdist.GridSearchCV(*search, cv=3, refit=False).fit(X, y)
    finished = ~np.isnan(fast.cv_results_["mean_test_score"])
    assert finished.sum() > 1 and scores(fast)[:, finished].tolist() == scores(exact)[:, finished].tolist()


def test_a_slow_solver_is_screened_at_a_looser_tolerance_and_refitted_at_its_own():
    with cvdist.options(fast=True):
        search = cvdist.GridSearchCV(SVR(kernel="linear"), {"C": [1e-4, 1e-3, 10]}).fit(X, y)
    assert "a tolerance of 0.02" in search.cv_results_["note"][2] and search.best_params_ == {"C": 10}
    assert search.predict(X).tolist() == SVR(kernel="linear", C=10).fit(X, y).predict(X).tolist()


def test_workers_and_a_resume_change_nothing_and_an_exact_run_gets_no_rough_score(tmp_path):
    def tuned(**settings):
        return cvdist.tune(*SEARCHES["forest"], X, y, cv=3, **settings)

    expected = tuned(fast=True, n_jobs=1)
    assert "cut back" in " ".join(expected.pairs["approximation"]) and "stopped early" in str(expected)
    assert tuned(fast=True, n_jobs=12, out=tmp_path).pairs["score"].equals(expected.pairs["score"])
    [segment] = (tmp_path / "journal").glob("*.jsonl")
    lines = segment.read_bytes().splitlines(keepends=True)
    segment.write_bytes(b"".join(line for number, line in enumerate(lines) if number % 2 or b"outcomes" not in line))
    assert tuned(fast=True, n_jobs=1, out=tmp_path).pairs["score"].equals(expected.pairs["score"])
    assert tuned(n_jobs=1, out=tmp_path).pairs["score"].equals(tuned(n_jobs=1).pairs["score"])


class FailsLate(Model):
    def fit(self, X, y):
        if self.shrink == 0 and len(X) < 200:
            raise ValueError("asked to fail")
        return super().fit(X, y)


def test_a_leader_that_fails_on_a_later_fold_gives_way(quiet):
    rows = np.arange(300)
    with cvdist.options(fast=True):
        search = cvdist.GridSearchCV(
            FailsLate(), {"shrink": [0, 0.3, 0.9]}, cv=[(rows[:250], rows[250:]), (rows[:150], rows[150:])]
        )
        assert search.fit(X, y - y.mean()).best_params_ == {"shrink": 0.3}


def test_the_command(tmp_path):
    assert "Fast:" in command("run", write_job(tmp_path), "--out", tmp_path / "out", "--fast").stdout
    assert summary(tmp_path / "out")["pairs"]["skipped"] > 15 and summary(tmp_path / "out")["best"]["params"] == {
        "shrink": 0
    }


def test_close_candidates_of_one_model_do_not_crowd_out_a_model_that_is_better_on_most_folds():
    def score(model, X, y):
        on_first_fold = X[0, 0] == 0
        return 0.5 - model.alpha / 1000 if isinstance(model, Ridge) else 0.4 if on_first_fold else 0.9

    X, models = np.arange(100.0)[:, None], {"ridge": Ridge(), "plain": LinearRegression()}
    grids = {"ridge": {"alpha": list(range(1, 11))}}
    result = cvdist.tune(models, grids, X, X[:, 0], scoring=score, cv=KFold(5), test=0, fast=True)
    assert result.best_model == "plain"


def test_a_model_with_a_rough_form_is_not_beaten_by_what_that_form_loses():
    def score(model, X, y):
        level = X[0, 0] / 1000  # the folds differ
        return level + (0.5 if isinstance(model, Ridge) else 0.503 if model.n_estimators == 100 else 0.498)

    X, models = np.arange(100.0)[:, None], {"ridge": Ridge(), "forest": RandomForestRegressor()}
    result = cvdist.tune(models, {}, X, X[:, 0], scoring=score, cv=KFold(5), test=0, fast=True, importance=False)
    assert result.best_model == "forest"


def search_with_scores(by_fold):
    """Candidate `alpha` scores `by_fold[alpha][fold]`."""
    folds, rows = len(by_fold[0]), np.arange(100.0)[:, None]

    def score(model, X, y):
        return by_fold[model.alpha][int(X[0, 0]) * folds // 100]

    with cvdist.options(fast=True):
        search = cvdist.GridSearchCV(Ridge(), {"alpha": list(range(len(by_fold)))}, scoring=score, cv=KFold(folds))
        return search.fit(rows, rows[:, 0])


def test_a_fold_that_has_no_score_for_anyone_ends_the_search_as_in_scikit_learn(quiet):
    assert np.isnan(search_with_scores([[0.5, np.nan, 0.5, 0.5], [0.6, np.nan, 0.6, 0.6]]).best_score_)


def test_a_leader_with_no_score_on_a_later_fold_gives_way(quiet):
    assert search_with_scores([[0.9, 0.9, 0.9, np.nan], [0.5] * 4]).best_params_ == {"alpha": 1}


def test_a_tie_on_the_first_folds_decides_nothing():
    assert search_with_scores([[1, 0.9, 0.5, 0.5, 0.5], [1, 0.9, 0.9, 0.9, 0.9]]).best_params_ == {"alpha": 1}


def test_a_loser_keeps_exact_scores_that_it_has_on_every_fold():
    assert search_with_scores([[0.9, 0.5], [0.8, 0.5]]).cv_results_["mean_test_score"].tolist() == [0.7, 0.65]
