"""Everything that is settled, and checked, before the first fit."""

import math
import unicodedata
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import get_tags

from cvdist.compat import fitting
from cvdist.compat.scorers import may_score_labels, sees_only_responses
from cvdist.errors import InputError, listing, nearest
from cvdist.pairs import Candidate, Fold, SearchData
from cvdist.search import bayes, hyperband
from cvdist.search.rounds import check_size
from cvdist.search.space import ModelSpace
from cvdist.workflow.choosing.one_se import directions
from cvdist.workflow.config import Messages, Outputs, RowMetadata, SplitRule, Strategy
from cvdist.workflow.scoring import scorers
from cvdist.workflow.scoring.cached_predictor import CachedPredictor, Responses
from cvdist.workflow.scoring.inspection import Inspector, has_columns
from cvdist.workflow.scoring.metrics import Metrics
from cvdist.workflow.scoring.threshold import ThresholdTuner
from cvdist.workflow.splitting import splits

MAX_VOLUNTEERED_VALUES = 20_000_000  # beyond this, the winner's folds are fitted again for their predictions
SMALL_TABLE, MAX_INSPECTED_FOLDS = 5000, 10
_NEED_BOTH_CLASSES = ("roc_auc", "average_precision", "neg_log_loss")


@dataclass(eq=False)
class Experiment:
    """Owns the rows, folds, models and metrics of one run, and refuses those that cannot work together."""

    X: Any
    rows: RowMetadata
    train: np.ndarray
    test: np.ndarray
    split: SplitRule
    spaces: list[ModelSpace]
    strategy: Strategy
    messages: Messages
    metric_names: Any
    positive: Any = None
    positions: Any = None  # of each row in its file
    outputs: Outputs = field(default_factory=Outputs)

    def __post_init__(self) -> None:
        self.positions = np.arange(self.rows.count) if self.positions is None else self.positions
        # From here on the search sees the training rows only: the test rows never reach a worker.
        self.training = self.rows[self.train]
        self.X_train = fitting.split_rows(self.spaces[0].estimator, self.X, self.train)
        self.folds = splits.make_folds(self.training, self.split, self.X_train)
        self.outer_folds = splits.outer_folds(self.training, self.split)
        self.inner_folds = [
            splits.make_folds(self.training, self.split, within=fold.train) for fold in self.outer_folds
        ]
        self._check_size()
        self.messages.caveats += splits.caveats(self.training, self.split)
        self.classes = None if self.training.labels is None else np.unique(self.training.labels)
        self.positive = positive_label(self.training, self.positive)
        found = scorers.resolve(self.metric_names, self.training, self.positive, self.messages)
        self.metrics = Metrics(found, self.rows.is_classification, pooled=self.split.leaves_one_out)
        self._check_metrics()
        self.threshold_tuner = self._threshold_tuner()
        self._check_strategy()

    def _lists_all_of(self, space: ModelSpace) -> bool:
        return self.strategy.method == "grid" or (self.strategy.method == "halving" and space.is_finite)

    def candidates_in(self, space: ModelSpace) -> int:
        return space.grid_size() if self._lists_all_of(space) else self.strategy.candidates

    def proposals(self, space: ModelSpace) -> list[Candidate]:
        return space.whole_grid() if self._lists_all_of(space) else space.sample(self.strategy.candidates)

    def _check_size(self) -> None:
        check_size(sum(map(self.candidates_in, self.spaces)), len(self.folds) + sum(map(len, self.inner_folds)))

    @cached_property
    def data(self) -> SearchData:
        values = sum(len(fold.test) for fold in self.folds) * sum(map(self.candidates_in, self.spaces))
        values *= (1 + len(self.outer_folds)) * (1 if self.classes is None else 2 + len(self.classes))
        rows = self.training
        score_params = {} if rows.weights is None else {"sample_weight": rows.weights}
        keep = values < MAX_VOLUNTEERED_VALUES
        return SearchData(
            self.X_train,
            rows.y,
            self.metrics,
            {},
            score_params,
            rows.weights,
            keep_responses=keep,
            inspect=self._inspector(),
        )

    @cached_property
    def inspected_folds(self) -> list[Fold]:
        """Those on which the winner is fitted again, for its details. On a large table, one says enough."""
        if getattr(self.X, "is_streamed", False):
            return []
        return self.folds[-1:] if len(self.train) > SMALL_TABLE else self.folds[:MAX_INSPECTED_FOLDS]

    @cached_property
    def has_importance(self) -> bool:
        pairwise = (
            hasattr(self.spaces[0].estimator, "__sklearn_tags__")
            and get_tags(self.spaces[0].estimator).input_tags.pairwise
        )
        return self.outputs.importance and has_columns(self.X_train) and not (self.metrics.pooled or pairwise)

    def _inspector(self) -> Inspector:
        folds = max(1, len(self.inspected_folds))
        pairs = min(3, sum(map(self.candidates_in, self.spaces))) * len(self.folds)  # more may be shared or dropped
        return Inspector(
            self.metrics, self.split.seed, math.ceil(3 / folds) if self.has_importance else 0, 0.1 * pairs / folds
        )

    @cached_property
    def X_test(self) -> Any:
        return fitting.split_rows(self.spaces[0].estimator, self.X, self.test, self.train)

    @cached_property
    def all_training_rows(self) -> Fold:
        return Fold(np.arange(len(self.train)), np.arange(0))

    def labels_only_in_test(self) -> list[Any]:
        labels = self.rows[self.test].labels
        return [] if labels is None or self.classes is None else np.setdiff1d(labels, self.classes).tolist()

    def baseline(self, fitted_on: RowMetadata, count: int) -> Responses:
        """What a model that ignores the features would answer."""
        dummy = DummyClassifier() if self.rows.is_classification else DummyRegressor()
        dummy.fit(np.empty((fitted_on.count, 1)), fitted_on.y, fitted_on.weights)
        return self.metrics.responses_to_keep(self.metrics.predictor_of(dummy), np.empty((count, 1)))

    def _check_metrics(self) -> None:
        if self.training.y is None:
            return
        sample = np.arange(min(200, len(self.train)))
        if self.training.labels is not None:
            sample = np.r_[sample, np.unique(self.training.labels, return_index=True)[1]]
        rows = self.training[sample]
        for name, scorer in self.metrics.scorers.items():
            try:
                if sees_only_responses(scorer):
                    with warnings.catch_warnings(action="ignore"):
                        self.metrics.score_one(
                            name, CachedPredictor(self.baseline(rows, rows.count)), rows.y, rows.weights
                        )
                elif self.metrics.pooled:
                    raise TypeError(
                        "leave-one-out scores pooled predictions, so it needs a function of (actual, predicted)"
                    )
            except Exception as error:
                several = self.classes is not None and len(self.classes) > 2
                hint = (
                    " For several classes, use such as f1_macro, roc_auc_ovr or balanced_accuracy." if several else ""
                )
                raise InputError(f"The metric {name} does not suit this target: {error}{hint}") from error
        if self.metrics.first.startswith(_NEED_BOTH_CLASSES) and self.classes is not None and not self.metrics.pooled:
            scored = {f"Fold {number}": self.train[fold.test] for number, fold in enumerate(self.folds, start=1)}
            for where, positions in (scored | ({"The test set": self.test} if len(self.test) else {})).items():
                if absent := np.setdiff1d(self.classes, np.asarray(self.rows.y)[positions]).tolist():
                    raise InputError(
                        f"{where} has no row of the class {listing(list(map(repr, absent)))}, so {self.metrics.first} "
                        "is undefined there. Use fewer folds, a larger test set or another metric."
                    )

    def _threshold_tuner(self) -> ThresholdTuner | None:
        if self.strategy.threshold is None:
            return None
        if self.positive is None:
            raise InputError("threshold is for a target with two labels. Remove it.")
        [(name, scorer)] = scorers.resolve(self.strategy.threshold, self.training, self.positive, self.messages).items()
        if not may_score_labels(scorer):
            raise InputError(f"No threshold changes {self.strategy.threshold}. Use a metric of labels, such as f1.")
        return ThresholdTuner(name, scorer, self.positive, self.training, self.X_train)

    def _check_strategy(self) -> None:
        strategy = self.strategy
        if self.metrics.pooled and (
            strategy.race or strategy.rule == "one_se" or strategy.method in ("halving", "hyperband")
        ):
            raise InputError(
                "Racing, halving, Hyperband and the one-standard-error rule need a score for each fold, which "
                "leave-one-out does not give. Use a number of folds."
            )
        for space in self.spaces:
            if self.rows.weights is not None and not fitting.fit_takes_weights(space.estimator):
                raise InputError(f"The model {space.name} cannot be fitted with weights. Remove it, or the weights.")
            if strategy.method == "bayes":
                bayes.check(space)
            if strategy.method == "hyperband":
                hyperband.check(space, weighted=self.rows.weights is not None)
            if strategy.rule == "one_se" or space.simpler:
                directions(space.simpler, space.names, space.name)


def positive_label(training: RowMetadata, given: Any) -> Any:
    """Which of two labels is the positive one: the one given, or else the rarer. None for any other target."""
    labels = [] if training.labels is None else np.unique(training.labels).tolist()
    if len(labels) == 1:
        raise InputError(f"All training rows have the label {labels[0]!r}; there is nothing to learn.")
    if len(labels) != 2:
        if given is not None:
            raise InputError("positive is for a target with two labels. Remove it.")
        return None
    if given is None:
        return labels[0 if 2 * np.count_nonzero(training.y == labels[0]) < training.count else 1]
    spelling = unicodedata.normalize("NFC", str(given)).strip().casefold()
    matches = [each for each in labels if each == given] or [
        each for each in labels if str(each).casefold() == spelling
    ]
    if not matches:
        raise InputError(f"The target has no label {given!r}. {nearest(str(given), labels)}")
    return matches[0]
