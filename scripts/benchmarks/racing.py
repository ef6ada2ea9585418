"""Racing on 64 candidates that share nothing, with 10 folds."""

import numpy as np
from sklearn import datasets, model_selection
from sklearn.tree import DecisionTreeClassifier

import cvdist

from .timing import best_times

GRID = {"min_samples_leaf": [1, 2, 4, 8, 16, 32, 64, 128], "max_features": [1, 2, 3, 5, 8, 11, 15, 20]}
TRIALS = 20


def trial(seed):
    X, y = datasets.make_classification(4000, 20, n_informative=8, flip_y=0.05, random_state=seed)
    folds = model_selection.StratifiedKFold(10, shuffle=True, random_state=seed)

    def search(library):
        with cvdist.options(race=True, progress=False):
            return library.GridSearchCV(DecisionTreeClassifier(random_state=seed), GRID, cv=folds, n_jobs=2).fit(X, y)

    times, found = best_times({"raced": lambda: search(cvdist), "all": lambda: search(model_selection)}, 1)
    raced, exhaustive = (
        np.array([each.cv_results_[f"split{n}_test_score"] for n in range(10)]) for each in found.values()
    )
    best, winner = exhaustive[:, found["all"].best_index_], exhaustive[:, found["raced"].best_index_]
    close = best.mean() - winner.mean() <= best.std(ddof=1) / np.sqrt(10)
    return np.isfinite(raced).mean(), times["all"] / times["raced"], close


def main(arguments):
    trial(TRIALS)  # starts the workers
    fits, speed, close = np.array([trial(seed) for seed in range(TRIALS)]).T
    print(f"Share of the fits: mean {fits.mean():.0%}, most {fits.max():.0%} (target: at most 45%)")
    print(f"Against scikit-learn: median {np.median(speed):.2f}x, least {speed.min():.2f}x (target: 2x)")
    print(f"Winner within one standard error of the exhaustive one: {close.sum():.0f} of {TRIALS} (target: 19)")
