"""The job file, validated. It imports nothing heavy, so that workers can start before the driver's libraries load."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cvdist.cluster.spec import ClusterSpec, Seconds, Section
from cvdist.errors import InputError
from cvdist.job.toml_text import parse_toml, validate, with_overrides
from cvdist.settings import Options
from cvdist.table.options import ReadOptions, Word, as_list
from cvdist.workflow.config import Method, Outputs, Refit, Rule, SplitRule, Strategy

MAX_JOB_BYTES = 1_000_000


def _names(value: Any) -> list[Any]:
    return [str(each) if type(each) is int else each for each in as_list(value)]  # without a header, names are numbers


Names = Annotated[list[str], BeforeValidator(_names)]


def _columns_or_false(value: Any) -> Any:
    if value is True:
        raise ValueError("should name a column, or be false. Leave it out to have the split chosen")
    return value if value is False else _names(value)


ColumnsOrFalse = Annotated[list[str] | Literal[False], BeforeValidator(_columns_or_false)]


class DataSpec(ReadOptions):
    path: str
    target: Word | None = None  # bundled sets have their own
    task: Literal["classification", "regression"] | None = None
    positive: Any = None
    drop: Names = []
    features: Names | None = None
    weight: Word | None = None
    keep: Names = []
    target_transform: Literal["log", "log1p"] | None = None


class SplitSpec(Section):
    test: float | str = SplitRule.test
    folds: int | Literal["loo"] = SplitRule.folds
    repeats: int = Field(default=SplitRule.repeats, ge=1)
    shuffle: bool = SplitRule.shuffle
    stratify: bool = SplitRule.stratify
    group: ColumnsOrFalse = []
    time: ColumnsOrFalse = []
    gap: float | str | None = None
    nested: int | None = None


class SelectSpec(Section):
    metrics: Names | None = None
    rule: Rule = Strategy.rule
    threshold: str | None = None
    refit: Refit = Outputs.refit
    importance: bool = Outputs.importance


class SearchSpec(Section):
    method: Method = Strategy.method
    candidates: int = Field(default=Strategy.candidates, ge=1)
    batch: int = Field(default=Strategy.batch, ge=1)
    race: bool = Strategy.race
    fast: bool | None = None


class StepSpec(Section):
    name: str
    class_: str = Field(alias="class")
    params: dict[str, Any] = {}


class ModelSpec(Section):
    class_: str = Field(alias="class")
    preprocess: Literal["auto", "native", "none"] = "auto"
    early_stopping: int | None = Field(default=None, ge=1)
    fit_params: dict[str, Any] = {}
    steps: list[StepSpec] = []
    params: dict[str, Any] = {}
    grid: dict[str, Any] | list[dict[str, Any]] = {}
    simpler: Names = []


class RunSpec(Section):
    fit_timeout: Seconds | None = None
    time_budget: Seconds | None = None
    share: bool = Options.share


class JobSpec(Section):
    seed: int = Field(default=SplitRule.seed, ge=0, lt=2**32)
    data: DataSpec
    split: SplitSpec = Field(default_factory=SplitSpec)
    select: SelectSpec = Field(default_factory=SelectSpec)
    search: SearchSpec = Field(default_factory=SearchSpec)
    models: dict[str, ModelSpec] = {}
    run: RunSpec = Field(default_factory=RunSpec)
    cluster: ClusterSpec = Field(default_factory=ClusterSpec)


@dataclass(frozen=True)
class Job:
    """A validated job, with its text and the folders that its paths start from."""

    spec: JobSpec
    text: str
    folder: Path  # where its modules are
    data_folder: Path  # what its data paths are relative to
    file: Path | None = None

    def locate(self, path: str) -> str:
        return path if "://" in path or path.startswith("sklearn:") else str(self.data_folder / Path(path).expanduser())


def read_job(path: Path, data_folder: Path | None = None, overrides: Sequence[str] = ()) -> Job:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_JOB_BYTES + 1)
        if len(content) > MAX_JOB_BYTES:
            raise InputError(f"{path} is over the limit of 1 MB for a job file. To run a table, add --target COLUMN.")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"The job file {path} is not UTF-8 text. To run a table, add --target COLUMN.") from error
    hint = "" if path.suffix.lower() == ".toml" else " To run a table, add --target COLUMN."
    folder = path.parent.absolute()
    keys = parse_toml(text, str(path), hint)
    if overrides:
        text = with_overrides(text, overrides)
        keys = parse_toml(text, "--set")
    return Job(validate(keys, str(path), JobSpec, text), text, folder, data_folder or folder, path)
