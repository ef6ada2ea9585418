"""Finding the work that candidates have in common. Pure: it needs no data and no cluster."""

import logging
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from cvdist.compat import estimators
from cvdist.compat.scorers import sees_only_responses
from cvdist.compat.steps import Step, check_pipelines, steps_of
from cvdist.errors import Decline
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import Candidate, Fold, PairRef, StepKey, StepKeys
from cvdist.shortcuts import shortcut_for
from cvdist.shortcuts.equivalents import simplest_form
from cvdist.shortcuts.known import is_known

logger = logging.getLogger(__name__)

ONLY_ROWS = "rows"  # the root of models that share nothing but their fold's slice of the data


class _Outline(NamedTuple):
    key: str  # empty for a last step of which nothing is known
    family: str = ""
    order: tuple[float, ...] = ()
    pays_alone: bool = False


class Plan:
    """Owns, for one round, the keys of each candidate's steps and the order that keeps equal keys together."""

    def __init__(self, candidates: dict[int, Candidate], fingerprint: Fingerprinter, scorer: Any, eager: bool) -> None:
        """With `eager`, even the slicing and the checking of a fold are worth sharing."""
        self.step_keys: dict[int, StepKeys] = {}
        self._roots: dict[int, str] = {}
        self._ranks: dict[int, list[tuple[Any, ...]]] = {}
        self._fingerprint, self._eager, self._sees_only_responses = fingerprint, eager, sees_only_responses(scorer)
        self._transformers: dict[Any, tuple[_Outline, Candidate]] = {}
        self._refusals: Counter[str] = Counter()
        self._find_common_work({number: self._outline(each) for number, each in candidates.items()})
        for reason, count in self._refusals.items():
            logger.info("Not shared, for %d candidates: %s.", count, reason)

    def _outline(self, candidate: Candidate) -> list[_Outline]:
        base = candidate.estimator
        if candidate.callback_keywords or not (type(base) is Pipeline or shortcut_for(base) or is_known(base)):
            self._refusals[f"there is no shortcut for {type(base).__name__}"] += 1
            return []
        outline = []
        before = (
            self._fingerprint(bool(candidate.stopping), id(candidate.fit_params))
            if candidate.stopping or candidate.fit_params
            else ""
        )
        try:
            (*transformers, last), pipelines = steps_of(candidate, {})
            check_pipelines(pipelines)
            for step in transformers:
                outline.append(self._transformer(step, before))
                before = outline[-1].key
            final = self._last_step(last, before)
            if candidate.stopping or candidate.fit_params:
                return [*outline, _Outline("")]
            return [*outline, final._replace(pays_alone=True) if candidate.cut_from else final]
        except (Decline, Exception) as error:  # its own fit will say what is wrong, if anything is
            self._refusals[str(error) if isinstance(error, Decline) else repr(error)] += 1
            return []

    def _transformer(self, step: Step, before: str) -> _Outline:
        """Steps recur in many candidates, and building one only to describe it is slow."""
        recipe = before, step.path, id(step.candidate.estimator), self._fingerprint(step.candidate.params)
        if recipe not in self._transformers:  # holding the candidate keeps that id unique
            model = step.candidate.preview()
            family = self._family(model, before, step.path) if _is_valid(model) else ()
            self._transformers[recipe] = _Outline(self._fingerprint(before, step.path, model), *family), step.candidate
        return self._transformers[recipe][0]

    def _last_step(self, step: Step, before: str) -> _Outline:
        model, key = step.candidate.preview(), ""
        if not ((known := is_known(model)) or shortcut_for(model)) or not _is_valid(model):
            return _Outline("")
        if known:
            model = simplest_form(model) if self._sees_only_responses else model
            key = self._fingerprint(before, step.path, type(model), sorted(vars(model)), _values_of(model))
        return _Outline(key, *self._family(model, before, step.path))

    def _family(self, model: Any, before: str, path: str) -> tuple[Any, ...]:
        if (shortcut := shortcut_for(model)) is None:
            return ()
        with suppress(TypeError, ValueError):  # an invalid parameter
            if shortcut.accepts(model):
                settings = estimators.settings_of(model) if type(model).__module__.startswith("sklearn.") else None
                family = self._fingerprint(before, path, shortcut.family(model), settings)
                return family, tuple(map(float, shortcut.order(model))), self._eager and shortcut.pays_alone(model)
        self._refusals[f"{type(model).__name__}'s shortcut does not suit these settings"] += 1
        return ()

    def _find_common_work(self, outlines: dict[int, list[_Outline]]) -> None:
        users = Counter(step.key for steps in outlines.values() for step in steps if step.key)
        members: dict[str, dict[str, tuple[float, ...]]] = defaultdict(dict)
        first_seen: dict[str, int] = {}
        for number, steps in outlines.items():
            for step in steps:
                members[step.family][step.key or str(number)] = step.order
                first_seen.setdefault(step.key, len(first_seen))
                first_seen.setdefault(step.family, len(first_seen))
        siblings = {family: tuple(orders.values()) if family else () for family, orders in members.items()}
        for number, steps in outlines.items():
            keys = tuple(
                StepKey(step.key, step.family, siblings[step.family], users[step.key] > 1)
                if len(siblings[step.family]) > 1 or step.pays_alone
                else StepKey(step.key, is_shared=users[step.key] > 1)
                for step in steps
            )
            if keys and (keys[0].family or users[keys[0].key] > 1):
                self._roots[number] = keys[0].family or keys[0].key
            elif keys and (keys[-1].family or (self._eager and len(outlines) > 1 and keys[-1].key)):
                self._roots[number] = ONLY_ROWS
            else:
                continue
            self.step_keys[number] = keys
            self._ranks[number] = [(first_seen[s.family], s.order, first_seen[s.key]) for s in steps]

    def arrange(self, items: list[PairRef], folds: dict[int, Fold]) -> tuple[list[list[PairRef]], list[PairRef]]:
        """Groups of pairs that start with the same work on the same fold, and the pairs that share nothing.

        Within a group, pairs that agree for more steps stand closer together.
        """
        groups: dict[tuple[str, int], list[PairRef]] = defaultdict(list)
        loose = []
        for item in items:
            if item.want in ("scores", "responses") and item.candidate in self._roots:
                groups[self._roots[item.candidate], item.fold].append(item)
            else:
                loose.append(item)
        # The first fold measures every candidate. If it is the largest, a time budget errs on the safe side.
        by_fold = sorted(groups.values(), key=lambda group: (-folds[group[0].fold].train_size, group[0].fold))
        return [sorted(group, key=lambda item: self._ranks[item.candidate]) for group in by_fold], loose


def _is_valid(model: Any) -> bool:
    """Checked here, once, because a shortcut may never call the `fit` that would check."""
    try:
        if shortcut_for(model) or is_known(model):
            estimators.check_params(model)
    except TypeError, ValueError:
        return False
    return True


def _values_of(model: Any) -> list[Any]:
    return [value for _, value in sorted(vars(model).items())]
