"""The vocabulary of the engine: a pair is one (candidate, fold), and an outcome is what became of it."""

import copy
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

Status = Literal["ok", "error", "crashed", "timeout", "skipped"]
OUT_OF_TIME = "the time budget ran out"  # the error of a pair that was skipped for that reason
# "details" are the training score and the importances, with the scores. An "inspection" is for those alone.
Want = Literal["scores", "responses", "details", "inspection", "model"]
LARGE_CELLS = 1_000_000
UNSCORED = ("inspection", "model")  # such pairs are no part of the search


@dataclass(frozen=True, eq=False)
class Candidate:
    """An estimator, and the parameter values to set on it."""

    estimator: Any
    params: dict[str, Any] | None = None
    name: str = ""
    callback_keywords: dict[str, Any] | None = None  # such a candidate is neither shared nor journalled
    approximation: str = ""  # how it differs from the candidate that it is fitted in place of
    cut_from: tuple[tuple[float, ...], ...] = ()  # the relatives from whose common forest it is cut back
    stopping: Any = None  # an `EarlyStopping`
    fit_params: dict[str, Any] | None = None  # for the last step, unless a name says which

    def build(self) -> Any:
        """A new estimator, made as scikit-learn makes it."""
        model = clone(self.estimator)
        return model.set_params(**clone(self.params, safe=False)) if self.params else model

    def preview(self) -> Any:
        """The estimator, to look at but not to fit. Much cheaper than `build` for a flat grid."""
        setter = getattr(type(self.estimator), "set_params", None)
        plain = setter is BaseEstimator.set_params or getattr(setter, "__module__", "") == "xgboost.sklearn"
        if plain and self.params and all(name in vars(self.estimator) for name in self.params):
            model = copy.copy(self.estimator)
            vars(model).update(clone(self.params, safe=False))
            return model
        return self.build() if (pipeline := self._pipeline_preview()) is None else pipeline

    def _pipeline_preview(self) -> Pipeline | None:
        """Where the grid only sets parameters of steps, the other steps need no copy."""
        if type(self.estimator) is not Pipeline or not self.params:
            return None
        if type(self.estimator.steps) is not list or any(type(each) is not tuple for each in self.estimator.steps):
            return None  # the copy would hold them in other containers, and so have another fingerprint
        own, by_step = params_by_step(self.params)
        if own or not by_step.keys() <= {name for name, step in self.estimator.steps if hasattr(step, "set_params")}:
            return None
        model = copy.copy(self.estimator)
        model.steps = [
            (name, Candidate(step, by_step[name]).preview() if name in by_step else step) for name, step in model.steps
        ]
        return model

    def __str__(self) -> str:
        return self.name or describe(self.params or {}) or type(self.estimator).__name__


def params_by_step(params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """A pipeline's own parameters, and those that belong to each step."""
    own, by_step = {}, dict[str, dict[str, Any]]()
    for name, value in params.items():
        step, _, rest = name.partition("__")
        if rest:
            by_step.setdefault(step, {})[rest] = value
        else:
            own[name] = value
    return own, by_step


def describe(params: dict[str, Any]) -> str:
    texts = (f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}" for name, value in params.items())
    return ", ".join(" ".join(text.split()) for text in texts)


class Fold:
    """Training and scored rows. The training rows are not stored where they are simply all the others."""

    def __init__(self, train: Any, test: Any) -> None:
        self.test = test
        self._rows = len(train) + len(test)
        self._train = train
        if _are_positions(train, self._rows) and _are_positions(test, self._rows):
            self._train = None
            if not np.array_equal(self.train, train):
                self._train = train

    @property
    def train(self) -> Any:
        if self._train is not None:
            return self._train
        others = np.ones(self._rows, dtype=bool)
        others[self.test] = False
        return np.flatnonzero(others)

    @property
    def train_size(self) -> int:
        return self._rows - len(self.test)

    @property
    def test_to_train_ratio(self) -> float:
        return len(self.test) / max(1, self.train_size)

    def fingerprint_parts(self) -> Any:
        return self._rows, self._train, self.test


def _are_positions(rows: Any, count: int) -> bool:
    if not (isinstance(rows, np.ndarray) and rows.dtype.kind == "i" and rows.ndim == 1):
        return False
    return not rows.size or bool(rows.min() >= 0 and rows.max() < count)


class Pair(NamedTuple):
    """One candidate on one fold, and what is wanted of it."""

    candidate: Candidate
    fold: Fold
    want: Want = "scores"
    optional: bool = False  # a time budget may skip it, unless its candidate has begun


class Rows(NamedTuple):
    """Some rows of the data."""

    X: Any
    y: Any
    weights: Any = None


class Call(NamedTuple):
    """The scikit-learn function that a drop-in would call for each pair. Only `cvdist.compat` reads it."""

    function: str
    keywords: dict[str, Any]


@dataclass(frozen=True, eq=False)
class SearchData:
    """What all the pairs of a search have in common. It reaches each worker once."""

    X: Any
    y: Any
    scorer: Any = None
    fit_params: dict[str, Any] | None = None
    score_params: dict[str, Any] | None = None
    weights: Any = None  # for each model's last step, whatever that step is called
    train_scores: bool = False
    keep_responses: bool = False  # send predictions along with scores that are computed anyway
    call: Call | None = None
    inspect: Any = None  # gives a fitted model's details

    @property
    def is_large(self) -> bool:
        return getattr(self.X, "size", 0) > LARGE_CELLS


class CapturedWarning(NamedTuple):
    """A warning raised by a fit."""

    category: type[Warning]
    message: str
    filename: str
    line: int
    module: str


@dataclass(slots=True)
class Outcome:
    """What became of a pair. It keeps this form from the worker to the journal and the result."""

    status: Status
    scores: Any = None  # a number, or numbers by metric
    train_scores: Any = None
    fit_time: float = 0.0
    score_time: float = 0.0
    value: Any = None  # the fitted model or the predictions, where those were asked for
    error: str = ""
    responses: dict[str, Any] | None = None  # predictions for the scored rows, by method
    warnings: tuple[CapturedWarning, ...] = ()
    worker: str = ""
    started: float = 0.0
    seconds: float = 0.0  # all the time that this pair took
    shared_seconds: float = 0.0  # the part of it spent on work that others reuse
    reused_seconds: float = 0.0  # what the work that it reused had taken
    stored_seconds: float = 0.0  # the part of its shared and reused work that another slot could fetch
    reused: tuple[str, ...] = ()  # one label for each fit that it did not have to repeat
    declined: str = ""  # why work was not shared
    sharing_error: str = ""  # the traceback of shared work that failed where the plain fit succeeded
    opened_files: dict[str, bool] | None = None  # the paths that the user's code opened, and whether to write
    rounds: int | None = None  # that early stopping kept
    details: dict[str, Any] | None = None
    resumed: bool = False
    approximation: str = ""  # why the score is not the candidate's exact one

    def score(self, metric: str | None = None) -> float:
        """The named test score, or the first; NaN unless the pair succeeded."""
        if self.status != "ok" or self.scores is None:
            return float("nan")
        if isinstance(self.scores, dict):
            return float(self.scores.get(metric, next(iter(self.scores.values()), np.nan)))
        return float(self.scores)


class StepKey(NamedTuple):
    """Says which other candidates have the same work at one step of a candidate."""

    key: str  # equal for candidates that agree up to and including this step
    family: str = ""  # equal for candidates that one shortcut serves together here
    siblings: tuple[tuple[float, ...], ...] = ()  # the shortcut's `order` of each of them
    is_shared: bool = False  # several candidates have this key


StepKeys = tuple[StepKey, ...]  # empty for a candidate that shares nothing
StepOnFold = tuple[int, str]  # the fold's number, and the step's key


class Holder(NamedTuple):
    """Where other workers can fetch the rows that leave a fitted step."""

    address: str
    store: str
    seconds: float  # that fitting it takes
    size: int  # in bytes


class PairRef(NamedTuple):
    """A pair as it travels: numbers for things that the worker already has."""

    position: int
    candidate: int
    fold: int
    want: Want


@dataclass(frozen=True)
class RoundInputs:
    """What one round adds to the things that workers have, by number."""

    candidates: dict[int, Candidate] = field(default_factory=dict)
    folds: dict[int, Fold] = field(default_factory=dict)
    step_keys: dict[int, StepKeys] = field(default_factory=dict)


@dataclass(eq=False)
class Batch:
    """The pairs of one Dask task."""

    items: list[PairRef]
    slot: int = 0
    isolated: bool = False  # run in a child process, which may be killed
    alone: bool = False  # share nothing, so that a fault can be pinned on the pair
    timeout: float | None = None
    notes_files: bool = False
    takes_turns: bool = False  # it waits for its slot's earlier batch, whose shared work or child it needs
    holders: dict[StepOnFold, Holder] = field(default_factory=dict)  # of its pairs' slow steps


class Fault(NamedTuple):
    """Why a child process ended at the first unfinished pair of its batch."""

    status: Status
    cause: str
    certain: bool  # the pair would have met the same end by itself
    in_shared_work: bool


@dataclass
class Reply:
    """Outcomes for the first pairs of a batch. The others were not reached."""

    outcomes: list[Outcome] = field(default_factory=list)
    fault: Fault | None = None
    raised: BaseException | None = None
    traceback: dict[str, Any] | None = None
    stored: dict[StepOnFold, Holder | None] = field(default_factory=dict)  # None: it could not be fetched
