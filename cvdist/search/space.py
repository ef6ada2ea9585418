"""A model family and the parameter values to try for it."""

import inspect
import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid, ParameterSampler

from cvdist.compat.boosters import library_of
from cvdist.errors import InputError, nearest
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import Candidate, describe

RANGE_KINDS = ("uniform", "log", "int", "log_int")
MAX_COUNT = 1_000_000
DEFAULT_COUNT = 5


@dataclass(frozen=True)
class Range:
    """`count` points for a grid, and a distribution for the sampling methods."""

    kind: str
    low: float
    high: float
    count: int | None = None

    @classmethod
    def from_table(cls, name: str, table: dict[str, Any]) -> Range:
        table = {{"integer": "int", "linear": "uniform"}.get(key, key): value for key, value in table.items()}
        for key in table.keys() - {*RANGE_KINDS, "count"}:
            raise InputError(
                f"The range for {name} has an unknown key {key!r}. {nearest(key, [*RANGE_KINDS, 'count'])}"
            )
        kinds, count = [kind for kind in RANGE_KINDS if kind in table], table.get("count")
        ends = table[kinds[0]] if len(kinds) == 1 else None
        types = (int,) if kinds and kinds[0].endswith("int") else (int, float)
        two_numbers = isinstance(ends, list | tuple) and len(ends) == 2 and all(isinstance(end, types) for end in ends)
        if (
            ends is None
            or not two_numbers
            or not (0 if "log" in kinds[0] else -math.inf) < ends[0] < ends[1] < math.inf
        ):
            raise InputError(
                f"Write the range for {name} like {{ log = [0.01, 10], count = 5 }}: one of {', '.join(RANGE_KINDS)}, "
                "with the lower end first, above zero for log, and whole numbers for int."
            )
        if count is not None and not (type(count) is int and 1 <= count <= MAX_COUNT):
            raise InputError(f"count for {name} must be a whole number from 1 to the limit of {MAX_COUNT:,}.")
        return cls(kinds[0], ends[0], ends[1], count)

    def points(self) -> list[Any]:
        few_whole = self.kind == "int" and self.high - self.low < 20
        count = self.count or (int(self.high - self.low) + 1 if few_whole else DEFAULT_COUNT)
        points = (np.geomspace if "log" in self.kind else np.linspace)(self.low, self.high, count)
        if self.kind.endswith("int"):
            return np.unique(points.round().astype(int)).tolist()
        return [float(f"{point:.15g}") for point in points]

    def ppf(self, quantile: float) -> Any:
        whole = self.kind.endswith("int")
        low, high = self.low, self.high + whole
        value = stats.loguniform.ppf(quantile, low, high) if "log" in self.kind else low + quantile * (high - low)
        return min(math.floor(value), int(self.high)) if whole else float(value)

    def rvs(self, random_state: Any) -> Any:
        return self.ppf(random_state.uniform())


@dataclass(eq=False)
class ModelSpace:
    """Owns one model's estimator and grids, and the candidates that have been made from them."""

    name: str
    estimator: Any
    grids: list[dict[str, Any]]  # values are lists, Ranges or SciPy distributions, under the user's spelling
    seed: int | None
    paths: dict[str, str] = field(default_factory=dict)  # of the spelled names in `estimator`, where they differ
    simpler: list[str] = field(default_factory=list)
    stopping: Any = None  # these two are for each `Candidate`
    fit_params: dict[str, Any] | None = None
    preprocess: str = "none"  # what its first step is, for the report

    def __post_init__(self) -> None:
        self.estimator = _seeded(self.estimator, self.seed)
        self.grids = [{name: _axis(name, values) for name, values in grid.items()} for grid in self.grids]
        self._candidates: dict[str, Candidate] = {}
        self._fingerprint = Fingerprinter()
        self.params_of: dict[Candidate, dict[str, Any]] = {}
        for grid in self.grids:
            check_names(self.name, self.estimator, grid, self.paths)

    def candidate(self, params: dict[str, Any]) -> Candidate:
        """Always the same object for the same values, so that rounds and outer folds can share work."""
        names = next(grid for grid in self.grids if grid.keys() == params.keys())
        params = {name: params[name].item() if isinstance(params[name], np.generic) else params[name] for name in names}
        key = self._fingerprint(params)
        if key not in self._candidates:
            real = {self.paths.get(name, name): _seeded(value, self.seed) for name, value in params.items()}
            label = f"{self.name} {describe(params)}".strip()
            self._candidates[key] = Candidate(
                self.estimator, real, label, stopping=self.stopping, fit_params=self.fit_params
            )
            self.params_of[self._candidates[key]] = params
        return self._candidates[key]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for grid in self.grids for name in grid))

    @property
    def is_finite(self) -> bool:
        axes = [values for grid in self.grids for values in grid.values()]
        return all(isinstance(values, list) or getattr(values, "count", None) for values in axes)

    def _points(self) -> list[dict[str, list[Any]]]:
        for name in (name for grid in self.grids for name in grid if not isinstance(grid[name], list | Range)):
            raise InputError(f'{name} is a distribution, which a grid cannot list. Use method="random" or "bayes".')
        return [{name: v.points() if isinstance(v, Range) else v for name, v in grid.items()} for grid in self.grids]

    def grid_size(self) -> int:
        return sum(math.prod(map(len, grid.values())) for grid in self._points())

    def whole_grid(self) -> list[Candidate]:
        return list(dict.fromkeys(map(self.candidate, ParameterGrid(self._points()))))

    def sample(self, count: int) -> list[Candidate]:
        if all(isinstance(values, list) for grid in self.grids for values in grid.values()):
            if (size := self.grid_size()) <= count:
                return self.whole_grid()
            if size >= 2**62:  # too many for scikit-learn to number, and for a repeat to be likely
                rng, grid = np.random.default_rng(self.seed), self.grids[0]
                return [self.candidate({n: v[rng.integers(len(v))] for n, v in grid.items()}) for _ in range(count)]
        return list(dict.fromkeys(map(self.candidate, ParameterSampler(self.grids, count, random_state=self.seed))))


def takes_any_keyword(estimator: Any) -> bool:
    return type(estimator).__module__.partition(".")[0] in ("xgboost", "lightgbm")


def _axis(name: str, values: Any) -> Any:
    if isinstance(values, dict):
        return Range.from_table(name, values)
    if hasattr(values, "rvs"):
        return values
    if isinstance(values, str) or not hasattr(values, "__len__") or not 0 < len(values) <= MAX_COUNT:
        raise InputError(f"The values for {name} must be a list of 1 to {MAX_COUNT:,} items, or a range.")
    return list(values)


def _seeded(value: Any, seed: int | None) -> Any:
    """A copy of an estimator in which every unset random_state is the seed."""
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return value
    unset = [
        name for name, each in value.get_params().items() if each is None and name.split("__")[-1] == "random_state"
    ]
    return clone(value).set_params(**dict.fromkeys(unset, seed)) if unset else clone(value)


def check_names(model: str, estimator: Any, grid: Collection[str], paths: dict[str, str]) -> None:
    known = estimator.get_params()
    for name in grid:
        step, _, own = (path := paths.get(name, name)).rpartition("__")
        owner = known.get(step, estimator)
        swapped = any(name.startswith(f"{other}__") for other in grid)  # its owner is itself in the grid
        accepted = inspect.signature(type(owner)).parameters if library_of(owner) == "catboost" else ()
        if path not in known and own not in accepted and not swapped and not takes_any_keyword(owner):
            spelled = [*(each.removeprefix(path.removesuffix(name)) for each in known), *accepted]
            raise InputError(f"The model {model} has no parameter {name!r}. {nearest(name, spelled)}")
