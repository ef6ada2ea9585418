"""Finding the work that candidates have in common. Pure: it needs no data and no cluster."""

import logging
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from cvdist.compat import estimators
from cvdist.compat.steps import steps_of
from cvdist.errors import Decline
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import Candidate, Fold, PairRef, StepKey, StepKeys
from cvdist.shortcuts import shortcut_for
from cvdist.shortcuts.known import is_known

logger = logging.getLogger(__name__)

ONLY_ROWS = StepKey("rows")  # a model that shares nothing but its fold's slice of the data


class _Outline(NamedTuple):
    key: str
    family: str
    order: tuple[float, ...]


class Plan:
    """Owns, for one round, the keys of each candidate's steps and the order that keeps equal keys together."""

    def __init__(self, candidates: dict[int, Candidate], fingerprint: Fingerprinter, share: bool, large: bool) -> None:
        """With `large` data, even the slicing of a fold is worth sharing."""
        self.step_keys: dict[int, StepKeys] = dict.fromkeys(candidates, ())
        self._roots: dict[int, str] = {}
        self._ranks: dict[int, list[tuple[Any, ...]]] = {}
        self._fingerprint, self._keys = fingerprint, dict[Any, tuple[str, Candidate]]()
        self._refusals: Counter[str] = Counter()
        if share and len(candidates) > 1:
            self._find_common_work({number: self._outline(each) for number, each in candidates.items()})
            if large:
                self._share_slices({n: each for n, each in candidates.items() if not self.step_keys[n]})
        for reason, count in self._refusals.items():
            logger.info("Not shared, for %d candidates: %s.", count, reason)

    def _share_slices(self, candidates: dict[int, Candidate]) -> None:
        for number, candidate in candidates.items():
            base = candidate.estimator
            if is_known(base) and type(base) is not Pipeline and not candidate.callback_keywords:
                self.step_keys[number], self._roots[number], self._ranks[number] = (ONLY_ROWS,), ONLY_ROWS.key, []

    def _outline(self, candidate: Candidate) -> list[_Outline]:
        base = candidate.estimator
        if candidate.callback_keywords or not (type(base) is Pipeline or shortcut_for(base)):
            self._refusals[f"there is no shortcut for {type(base).__name__}"] += 1
            return []
        outline, before = [], ""
        try:
            steps, _ = steps_of(candidate, {})
            for step in steps:
                inner, family, order = step.candidate, "", ()
                if shortcut_for(inner.estimator):
                    family, order = self._family(inner.preview(), before, step.path)
                before = "" if step is steps[-1] else self._key(inner, before, step.path)
                outline.append(_Outline(before, family, order))
        except (Decline, Exception) as error:  # its own fit will say what is wrong, if anything is
            self._refusals[str(error) if isinstance(error, Decline) else repr(error)] += 1
            return []
        return outline

    def _key(self, step: Candidate, before: str, path: str) -> str:
        """Steps recur in many candidates, and building one only to describe it is slow."""
        recipe = before, path, id(step.estimator), self._fingerprint(step.params)
        if recipe not in self._keys:  # holding the step keeps its id unique
            self._keys[recipe] = self._fingerprint(before, path, step.preview()), step
        return self._keys[recipe][0]

    def _family(self, model: Any, before: str, path: str) -> tuple[str, Any]:
        shortcut = shortcut_for(model)
        with suppress(TypeError, ValueError):  # an invalid parameter
            if shortcut and shortcut.accepts(model):
                settings = estimators.settings_of(model) if type(model).__module__.startswith("sklearn.") else None
                order = tuple(map(float, shortcut.order(model)))
                return self._fingerprint(before, path, shortcut.family(model), settings), order
        self._refusals[f"{type(model).__name__}'s shortcut does not suit these settings"] += 1
        return "", ()

    def _find_common_work(self, outlines: dict[int, list[_Outline]]) -> None:
        users = Counter(step.key for steps in outlines.values() for step in steps[:-1])
        members: dict[str, set[str]] = defaultdict(set)
        first_seen: dict[str, int] = {}
        for number, steps in outlines.items():
            for step in steps:
                members[step.family].add(step.key or str(number))
                first_seen.setdefault(step.key, len(first_seen))
                first_seen.setdefault(step.family, len(first_seen))
        members[""].clear()
        for number, steps in outlines.items():
            sizes = [len(members[step.family]) for step in steps]
            keys = tuple(StepKey(step.key, step.family if size > 1 else "", size) for step, size in zip(steps, sizes))
            if keys and (keys[0].family or users[keys[0].key] > 1):
                self.step_keys[number] = keys
                self._roots[number] = keys[0].family or keys[0].key
                self._ranks[number] = [(first_seen[s.family], s.order, first_seen[s.key]) for s in steps]

    def arrange(self, items: list[PairRef], folds: dict[int, Fold]) -> tuple[list[list[PairRef]], list[PairRef]]:
        """Groups of pairs that start with the same work on the same fold, and the pairs that share nothing.

        Within a group, pairs that agree for more steps stand closer together.
        """
        groups: dict[tuple[str, int], list[PairRef]] = defaultdict(list)
        loose = []
        for item in items:
            if item.want != "model" and item.candidate in self._roots:
                groups[self._roots[item.candidate], item.fold].append(item)
            else:
                loose.append(item)
        # The first fold measures every candidate. If it is the largest, a time budget errs on the safe side.
        by_fold = sorted(groups.values(), key=lambda group: (-folds[group[0].fold].train_size, group[0].fold))
        return [sorted(group, key=lambda item: self._ranks[item.candidate]) for group in by_fold], loose
