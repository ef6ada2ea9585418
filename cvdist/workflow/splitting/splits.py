"""The hold-out and the folds, from one declaration. An impossible split is explained before any fit."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from sklearn import model_selection as ms
from sklearn.utils import resample

from cvdist.errors import InputError, listing
from cvdist.pairs import Fold
from cvdist.search.rounds import check_size
from cvdist.workflow.config import RowMetadata, SplitRule
from cvdist.workflow.splitting import time_splits

MAX_GROUPS_TO_STRATIFY = 3000  # the search is slow beyond this, and so many groups balance by themselves

Split = tuple[np.ndarray, np.ndarray]


def hold_out(rows: RowMetadata, rule: SplitRule) -> Split:
    """Positions of the training rows and of the test rows."""
    _check_rule(rows, rule)
    everything = np.arange(rows.count)
    if isinstance(rule.test, np.ndarray):
        train, test = np.setdiff1d(everything, rule.test), rule.test
        if rows.times is not None:
            train = time_splits.before(rows, train, test, rule, "the test file")
        elif rows.groups is not None and (both := np.intersect1d(rows.groups[train], rows.groups[test])).size:
            raise InputError(f"{both.size:,} groups are in both the data and the test file. Remove them from one.")
    elif rule.test == 0:
        train, test = everything, everything[:0]
    elif rows.times is not None:
        train, test = time_splits.hold_out(rows, rule)
    else:
        train, test = map(np.sort, _hold_out_share(rows, rule, float(rule.test)))
    if rows.times is not None:
        train = train[np.argsort(rows.times[train], kind="stable")]
    return train, test


def _check_rule(rows: RowMetadata, rule: SplitRule) -> None:
    timed = rows.times is not None
    if isinstance(rule.test, str) and not timed:
        raise InputError(f"test = {rule.test!r} is neither a share of rows nor a table; a duration needs `time`.")
    if not isinstance(rule.test, str | np.ndarray) and not 0 <= rule.test < 1:
        raise InputError(f"test must be a share of the rows, from 0 up to 1, such as 0.2; got {rule.test}.")
    if rule.gap is not None and not timed:
        raise InputError("gap needs `time`, the column that orders the rows.")
    if rule.repeats > 1 and (timed or not rule.shuffle or not isinstance(rule.folds, int)):
        raise InputError(
            "repeats needs a number of shuffled folds. Time order, leave-one-out and splitters set their own."
        )
    if timed and not isinstance(rule.folds, int):
        raise InputError("With `time`, folds must be a number: other splits would train on rows from the future.")
    for name, count in (("folds", rule.folds), ("nested", rule.nested)):
        if isinstance(count, int) and count < 2:
            raise InputError(f"{name} must be at least 2; got {count}.")
    if rows.count < 3:
        raise InputError(f"There are only {rows.count} rows, which is too few to split.")


def _hold_out_share(rows: RowMetadata, rule: SplitRule, share: float) -> Split:
    labels, everything = _strata(rows, rule), np.arange(rows.count)
    if rule.groups_are_copies and rows.groups is not None:
        return _with_copies(rows, lambda firsts: [_hold_out_share(firsts, rule, share)])[0]
    if rows.groups is not None:
        fraction = max(Fraction(share).limit_denominator(20), Fraction(1, 20))
        parts = min(fraction.denominator, len(np.unique(rows.groups)))
        if parts < 2:
            raise InputError("All rows are in one group, so none can be held out. Choose another group column.")
        taken = min(parts - 1, max(1, round(share * parts)))
        splits = list(_k_folds(rows, rule, parts, "the hold-out"))
        test = np.concatenate([scored for _, scored in splits[-taken:]])
        return np.setdiff1d(everything, test), test
    singles = everything[:0]
    if labels is not None and rule.shuffle:  # a class of one row cannot be on both sides, so it is trained on
        _, first, counts = np.unique(labels, return_index=True, return_counts=True)
        singles = first[counts == 1]
        everything = np.setdiff1d(everything, singles)
        labels = labels[everything] if min(share, 1 - share) * len(everything) > (counts > 1).sum() - 1 else None
    try:
        stratify, seed = (labels, rule.seed) if rule.shuffle else (None, None)
        train, test = ms.train_test_split(
            everything, test_size=share, shuffle=rule.shuffle, stratify=stratify, random_state=seed
        )
    except ValueError as error:
        raise InputError(f"Cannot hold out {share:g} of {rows.count} rows: {error} Change test in [split].") from error
    return np.r_[train, singles], test


def make_folds(rows: RowMetadata, rule: SplitRule, X: Any = None, within: np.ndarray | None = None) -> list[Fold]:
    """Folds over `rows`, or over the part of them at the positions `within`."""
    if within is None:
        return [Fold(train, test) for train, test in _splits(rows, rule, X)]
    return [Fold(within[train], within[test]) for train, test in _splits(rows[within], rule, None)]


def outer_folds(rows: RowMetadata, rule: SplitRule) -> list[Fold]:
    if rule.nested and not (isinstance(rule.folds, int | str) or hasattr(rule.folds, "split")):
        raise InputError("Nested CV needs a number of folds or a splitter, not a list of splits.")
    return make_folds(rows, replace(rule, folds=rule.nested, repeats=1)) if rule.nested else []


def _splits(rows: RowMetadata, rule: SplitRule, X: Any) -> Any:
    if rows.times is not None:
        yield from time_splits.folds(rows, rule)
    elif rule.leaves_one_out:
        splitter = ms.LeaveOneOut() if rows.groups is None else ms.LeaveOneGroupOut()
        check_size(1, splitter.get_n_splits(np.empty(rows.count), groups=rows.groups))
        yield from splitter.split(np.empty(rows.count), groups=rows.groups)
    elif isinstance(rule.folds, int):
        check_size(1, rule.folds * rule.repeats)
        random = np.random.RandomState(rule.seed)  # one stream, as in scikit-learn's repeated splitters
        for _ in range(rule.repeats):
            yield from _k_folds(rows, rule, rule.folds, f"{rule.folds} folds", random)
    else:
        yield from _users_splits(rows, rule, np.empty(rows.count) if X is None else X)


def _k_folds(rows: RowMetadata, rule: SplitRule, count: int, what: str, random: Any = None) -> Any:
    if rule.groups_are_copies and rows.groups is not None:
        return _with_copies(rows, lambda firsts: _k_folds(firsts, rule, count, what, random))
    labels = _strata(rows, rule)
    units, unit = (rows.count, "rows") if rows.groups is None else (len(np.unique(rows.groups)), "groups")
    if units < count:
        raise InputError(
            f"Cannot make {what} from {units} {unit} of training data. Use fewer folds, or a smaller test."
        )
    if labels is not None and np.unique(labels, return_counts=True)[1].max() < count:
        labels = None
    if rows.groups is None:
        kind = ms.KFold if labels is None else ms.StratifiedKFold
    else:
        kind = ms.GroupKFold if labels is None or units > MAX_GROUPS_TO_STRATIFY else ms.StratifiedGroupKFold
    random = (random or rule.seed) if rule.shuffle else None
    with warnings.catch_warnings(action="ignore"):
        splits = list(
            kind(count, shuffle=rule.shuffle, random_state=random).split(np.empty(rows.count), labels, rows.groups)
        )
    if not all(len(scored) for _, scored in splits):  # stratifying few groups can leave a fold empty
        return _k_folds(rows, replace(rule, stratify=False), count, what)
    return splits


def _with_copies(rows: RowMetadata, split: Callable[[RowMetadata], list[Split]]) -> list[Split]:
    _, firsts, record_of = np.unique(np.asarray(rows.groups), return_index=True, return_inverse=True)
    sides = (np.isin(record_of, scored) for _, scored in split(replace(rows[firsts], groups=None)))
    return [(np.flatnonzero(~is_scored), np.flatnonzero(is_scored)) for is_scored in sides]


def _users_splits(rows: RowMetadata, rule: SplitRule, X: Any) -> list[Split]:
    if isinstance(rule.folds, str):
        raise InputError(f'folds must be a number or "loo"; got {rule.folds!r}.')
    if (not hasattr(rule.folds, "split") or isinstance(rule.folds, ms.PredefinedSplit)) and np.any(rule.test != 0):
        raise InputError("Predefined splits number all rows, so they need test=0. Or pass a splitter such as KFold.")
    splitter = ms.check_cv(rule.folds)
    if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
        splitter = _copy_with_seed(splitter, rule.seed)
    try:
        splits = list(splitter.split(X, rows.y, rows.groups))
    except ValueError as error:
        raise InputError(f"{splitter} cannot split the training rows: {error}") from error
    if rows.groups is not None and any(np.intersect1d(rows.groups[a], rows.groups[b]).size for a, b in splits):
        raise InputError(f"{splitter} puts a group on both sides of a split. Pass a number of folds, or GroupKFold.")
    return splits


def _copy_with_seed(splitter: Any, seed: int | None) -> Any:
    seeded = object.__new__(type(splitter))
    vars(seeded).update(vars(splitter), random_state=seed)
    return seeded


def _strata(rows: RowMetadata, rule: SplitRule) -> np.ndarray | None:
    return rows.labels if rule.stratify else None


def caveats(rows: RowMetadata, rule: SplitRule) -> list[str]:
    return _rare_classes(rows, rule) + _order_caveats(rows, rule)


def _rare_classes(rows: RowMetadata, rule: SplitRule) -> list[str]:
    if rows.labels is None:
        return []
    needed = rule.folds if isinstance(rule.folds, int) else 2
    counted = zip(*(each.tolist() for each in np.unique(rows.labels, return_counts=True)))
    if rare := [f"{label!r} ({count})" for label, count in counted if count < needed]:
        return [
            f"These classes have too few training rows to be in every fold, so little is known of how well they are "
            f"predicted: {listing(rare)}. Consider merging them with others."
        ]
    return []


def _order_caveats(rows: RowMetadata, rule: SplitRule) -> list[str]:
    if rule.shuffle or rows.times is not None or rows.y is None or rows.y.ndim != 1:
        return []
    ranks = np.unique(rows.y, return_inverse=True)[1]
    if ranks.std() and abs(np.corrcoef(ranks, np.arange(rows.count))[0, 1]) > 0.5:
        return ["The rows are sorted by the target and shuffle is off, so each split sees a different range of it."]
    return []


def subsample(rows: RowMetadata, rule: SplitRule, positions: np.ndarray, count: int) -> np.ndarray:
    """Fewer training rows: the latest ones in time, or else a stratified sample."""
    if rows.times is not None:
        return positions[-count:]
    labels = None if rows.labels is None else rows.labels[positions]
    return np.sort(resample(positions, replace=False, n_samples=count, stratify=labels, random_state=rule.seed))


def describe(rows: RowMetadata, rule: SplitRule, folds: list[Fold]) -> str:
    if rule.leaves_one_out:
        name = "leave-one-out" if rows.groups is None else "leave-one-group-out"
        return f"{name} ({len(folds):,} folds, scored together)"
    if not isinstance(rule.folds, int):
        return f"{len(folds)} folds from {type(rule.folds).__name__}"
    ways = ["time-ordered"] if rows.times is not None else ["shuffled" if rule.shuffle else "unshuffled"]
    if rows.times is None and _strata(rows, rule) is not None:
        ways.append("stratified")
    if rows.groups is not None and not rule.groups_are_copies:
        ways.append("grouped")
    repeats = f", {rule.repeats} times" if rule.repeats > 1 else ""
    copies = ", with duplicate rows kept together" if rule.groups_are_copies else ""
    gap = f", with a gap of {rule.gap}" if rule.gap else ""
    return f"{rule.folds} {', '.join(ways)} folds{repeats}{gap}{copies}"
