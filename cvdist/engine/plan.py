"""Finding the work that candidates have in common. Pure: it needs no data and no cluster."""

from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from cvdist.bridge.steps import leaves_input_alone, steps_of
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import ONLY_ROWS, Candidate, Item, Route, Stage
from cvdist.shortcuts import shortcut_for_type


class _Outline(NamedTuple):
    key: str
    family: str
    order: tuple[float, ...]


class Plan:
    def __init__(self, candidates: dict[int, Candidate], fingerprint: Fingerprinter, share: bool, large: bool) -> None:
        """With `large` data, even the slicing of a fold is worth sharing."""
        self.routes: dict[int, Route] = dict.fromkeys(candidates, ())
        self._roots: dict[int, str] = {}
        self._ranks: dict[int, list[tuple[Any, ...]]] = {}
        if share and len(candidates) > 1:
            self._find_common_work({number: _outline(each, fingerprint) for number, each in candidates.items()})
            if large:
                self._share_slices({number: each for number, each in candidates.items() if not self.routes[number]})

    def _share_slices(self, candidates: dict[int, Candidate]) -> None:
        for number, candidate in candidates.items():
            with suppress(Exception):
                model = candidate.preview()
                plain = not (
                    candidate.callback_keywords or isinstance(model, Pipeline) or get_tags(model).input_tags.pairwise
                )
                if plain and leaves_input_alone(model):
                    self.routes[number], self._roots[number], self._ranks[number] = (ONLY_ROWS,), ONLY_ROWS.key, []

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
            route = tuple(Stage(step.key, step.family if size > 1 else "", size) for step, size in zip(steps, sizes))
            if route and (route[0].family or users[route[0].key] > 1):
                self.routes[number] = route
                self._roots[number] = route[0].family or route[0].key
                self._ranks[number] = [(first_seen[s.family], s.order, first_seen[s.key]) for s in steps]

    def arrange(self, items: list[Item]) -> tuple[list[list[Item]], list[Item]]:
        """Lanes of pairs that start with the same work on the same fold, and the pairs that share nothing.

        Within a lane, pairs that agree for more steps stand closer together.
        """
        lanes: dict[tuple[str, int], list[Item]] = defaultdict(list)
        loose = []
        for item in items:
            if item.want != "model" and item.candidate in self._roots:
                lanes[self._roots[item.candidate], item.fold].append(item)
            else:
                loose.append(item)
        by_fold = sorted(lanes.values(), key=lambda lane: lane[0].fold)  # the first fold measures every candidate
        return [sorted(lane, key=lambda item: self._ranks[item.candidate]) for lane in by_fold], loose


def _outline(candidate: Candidate, fingerprint: Fingerprinter) -> list[_Outline]:
    base = candidate.estimator
    if candidate.callback_keywords or not (type(base) is Pipeline or shortcut_for_type(base)):
        return []
    try:
        steps = steps_of(candidate.preview(), {})
    except Exception:
        return []  # its own fit will say what is wrong, if anything is
    outline, before = [], ""
    for step in steps:
        family, order = "", ()
        if shortcut := shortcut_for_type(step.estimator):
            with suppress(TypeError, ValueError, AttributeError):  # an invalid parameter
                if shortcut.accepts(step.estimator):
                    order = tuple(map(float, shortcut.order(step.estimator)))  # type: ignore[assignment]
                    requests = getattr(step.estimator, "_metadata_request", None)
                    family = fingerprint(before, step.path, shortcut.family(step.estimator), requests)
        before = "" if step is steps[-1] else fingerprint(before, step.path, step.estimator)
        outline.append(_Outline(before, family, order))
    return outline
