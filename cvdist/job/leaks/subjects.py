"""Telling a subject that is measured several times from an ordinary category.

Both make rows alike in the target. A subject also has one of these marks: each comes once for each visit; all have
about as many rows; other columns never change within one; or the target hardly does.
"""

import re
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from cvdist.job.data_checks import is_named_as_subject
from cvdist.job.leaks.likeness import group_means, repeats, within_groups
from cvdist.table.column_reader import Column

LEAST_SUBJECTS, MANY_SUBJECTS = 8, 15
SMALL_GROUP = 30  # rows; larger groups need more evidence
LEAST_LIKENESS, STRONG_LIKENESS = 0.08, 0.75
LEVEL = 0.001
LEVELS = 16  # into which a column is binned
MAX_CANDIDATES, MAX_EXAMINED, MAX_OTHERS = 200, 5, 30
_PLACE = re.compile(r"state|province|region|count[r]?y|city|town|district|neighbou?rhood|zip|post(al)?.?code", re.I)


class Subject(NamedTuple):
    """A column that names subjects, and what showed it."""

    name: str
    codes: np.ndarray
    fixes_the_target: bool
    evidence: str


def find_subject(columns: dict[str, Column], target: np.ndarray, not_these: set[str]) -> Subject | None:
    coded = ((name, _codes(column)) for name, column in columns.items() if name not in not_these)
    possible = list(islice(((name, codes) for name, codes in coded if codes is not None), MAX_CANDIDATES))
    if not possible:
        return None
    others = {
        name: pd.factorize(each.values, sort=each.kind != "category")[0] + 1
        for name, each in islice(columns.items(), MAX_OTHERS)
    }
    strongest, adjusted = _without_strongest_effect(others, target)
    candidates = [
        _Candidate(name, columns[name], codes, [target] if name == strongest else [target, adjusted])
        for name, codes in possible
    ]
    alike = sorted((each for each in candidates if each.is_alike), key=lambda each: -each.own_likeness)
    for each in alike[:MAX_EXAMINED]:
        if mark := each.mark({name: codes for name, codes in others.items() if name != each.name}):
            evidence = (
                f"{each.name} has {len(each.sizes):,} values, whose rows are alike in the target "
                f"(correlation {each.likeness:.2f}), and {mark}"
            )
            return Subject(each.name, each.codes, each.likeness > 0.95, evidence)
    return None


def _without_strongest_effect(columns: dict[str, np.ndarray], target: np.ndarray) -> tuple[str, np.ndarray]:
    """Growth from visit to visit would hide how alike a subject's rows are."""
    binned = {name: codes * LEVELS // (codes.max() + 1) for name, codes in columns.items()}
    name = max(
        binned, key=lambda name: float((group_means(binned[name], target) ** 2).sum(axis=1) @ np.bincount(binned[name]))
    )
    return name, target - group_means(binned[name], target)[binned[name]]


def _codes(column: Column) -> np.ndarray | None:
    values = column.values
    whole = column.kind == "number" and not np.any(values.to_numpy()[:200] % 1 > 0)
    if not (whole or column.kind == "category") or values.isna().mean() > 0.1:
        return None
    codes = pd.factorize(values)[0]
    codes[codes < 0] = codes.max() + 1 + np.arange((codes < 0).sum())
    return codes if LEAST_SUBJECTS <= codes.max() + 1 <= len(codes) / 1.1 else None


class _Candidate:
    def __init__(self, name: str, column: Column, codes: np.ndarray, targets: list[np.ndarray]) -> None:
        self.name, self.column, self.codes, self.sizes = name, column, codes, np.bincount(codes)
        found = [within_groups(codes, target) for target in targets]
        (self.likeness, self.chance), self.target = max(found), targets[found.index(max(found))]
        self.is_alike = self.likeness >= LEAST_LIKENESS and self.chance < 10 * LEVEL

    @cached_property
    def own_likeness(self) -> float:
        """The part that a value does not share with those next to it, as an amount such as an age would."""
        if self.column.kind != "number" or is_named_as_subject(self.name):
            return self.likeness
        order = np.argsort(self.column.values.to_numpy(float)[np.unique(self.codes, return_index=True)[1]])
        means = group_means(self.codes, self.target)
        noise = ((self.target - means[self.codes]) ** 2).sum() / (len(self.codes) - len(means))
        own = (np.diff(means[order], axis=0) ** 2).sum(axis=1).mean() / 2 - noise * (1 / self.sizes).mean()
        return min(self.likeness, max(0, own) / (self.target.var(axis=0).sum()))

    def mark(self, others: dict[str, np.ndarray]) -> str:
        sizes, count = self.sizes, len(self.sizes)
        is_amount = self.own_likeness < max(LEAST_LIKENESS, self.likeness / 3)
        if is_amount and sizes.mean() > SMALL_GROUP / 3:
            return ""
        if visit := next((name for name, codes in others.items() if self._comes_once_for_each(codes)), None):
            return f"each comes once for each {visit}"
        if _PLACE.search(self.name) or self.chance > LEVEL:
            return ""
        if is_named_as_subject(self.name) and count >= MANY_SUBJECTS:
            return "it is named like a subject"
        small = count >= MANY_SUBJECTS and sizes.mean() <= max(SMALL_GROUP, count / 2)
        if small and self._has_even_sizes():
            return "all have about as many rows"
        if is_amount:
            return ""
        similar_sizes = sizes.std() < 0.8 * sizes.mean()
        fixed = [name for name, codes in others.items() if self._never_changes(codes)]
        if fixed and similar_sizes and (small or (self.likeness > STRONG_LIKENESS and count >= MANY_SUBJECTS)):
            return f"{fixed[0]} never changes within one"
        is_steady = self.likeness > (STRONG_LIKENESS if small and similar_sizes else 0.95)
        if is_steady and count >= MANY_SUBJECTS and (small or sizes.std() < 0.5 * sizes.mean()):
            return "the target hardly changes within one"
        return ""

    def _has_even_sizes(self) -> bool:
        mean, freedom = self.sizes.mean(), len(self.sizes) - 1
        spread = self.sizes.var(ddof=1) / mean / (1 - mean**-1.5)  # about 1 where rows fall into groups at random
        return bool(mean > 1.4 and spread < 0.55 and stats.chi2.cdf(spread * freedom, freedom) < 10 * LEVEL)

    def _comes_once_for_each(self, visits: np.ndarray) -> bool:
        by_chance = repeats(self.codes, np.random.default_rng(0).permutation(visits))
        return by_chance >= max(8, 0.02 * len(visits)) and repeats(self.codes, visits) <= 0.05 * by_chance

    def _never_changes(self, codes: np.ndarray) -> bool:
        most = len(codes) - len(self.sizes)
        by_chance = repeats(self.codes, np.random.default_rng(0).permutation(codes))
        is_synonym = codes.max() + 1 == len(self.sizes) and self.column.kind == "category"
        return repeats(self.codes, codes) == most and most - by_chance >= 8 and not (is_synonym and self.likeness < 0.5)
