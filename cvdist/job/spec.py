"""The job file, validated. It imports nothing heavy, so that workers can start before the driver's libraries load."""

import tomllib
import typing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from cvdist.cluster.spec import ClusterSpec, Seconds, Section
from cvdist.errors import InputError, nearest
from cvdist.settings import Options
from cvdist.table.options import ReadOptions, as_list
from cvdist.workflow.config import Method, Rule, SplitRule, Strategy

MAX_JOB_BYTES = 1_000_000

Names = Annotated[list[str], BeforeValidator(as_list)]


class DataSpec(ReadOptions):
    path: str
    target: str | None = None  # bundled sets have their own
    task: Literal["classification", "regression"] | None = None
    positive: Any = None
    drop: Names = []
    features: Names | None = None
    weight: str | None = None


class SplitSpec(Section):
    test: float | str = SplitRule.test
    folds: int | Literal["loo"] = SplitRule.folds
    repeats: int = Field(default=SplitRule.repeats, ge=1)
    shuffle: bool = SplitRule.shuffle
    stratify: bool = SplitRule.stratify
    group: Names = []
    time: str | None = None
    gap: float | str | None = None
    nested: int | None = None


class SelectSpec(Section):
    metrics: Names | None = None
    rule: Rule = Strategy.rule
    threshold: str | None = None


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
    preprocess: Literal["auto", "none"] = "auto"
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


def read_job(path: Path, data_folder: Path | None = None) -> Job:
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
    return Job(validate(parse_toml(text, str(path), hint), str(path)), text, folder, data_folder or folder, path)


def parse_toml(text: str, source: str, hint: str = "") -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        if "\\" in text and ("scape" in str(error) or "hex" in str(error)):
            hint += " Write paths with / or inside 'single quotes'."
        raise InputError(f"{source} is not valid TOML: {error}.{hint}") from error


M = typing.TypeVar("M", bound=BaseModel)


def validate(table: dict[str, Any], source: str, model: type[M] = JobSpec) -> M:  # type: ignore[assignment]
    try:
        return model.model_validate(table)
    except ValidationError as error:
        problems: dict[str, list[str]] = {}
        for problem in error.errors():
            key, text = _explain(model, problem)
            problems.setdefault(key, []).append(text)
        lines = [f"{key}: {', or '.join(texts)}" for key, texts in list(problems.items())[:10]]
        raise InputError(
            f"{source} has {'problems' if len(lines) > 1 else 'a problem'}:\n  " + "\n  ".join(lines)
        ) from None


def _explain(model: Any, problem: Any) -> tuple[str, str]:
    path: list[str] = []
    known: dict[str, Any] = {}
    for part in problem["loc"]:
        if isinstance(model, type) and issubclass(model, BaseModel):
            known = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
            model = known.get(part)
        elif typing.get_origin(model) in (dict, list):
            model = typing.get_args(model)[-1]
        else:
            break  # the rest names a branch of a union
        path.append(str(part))
    if problem["type"] == "extra_forbidden":
        return ".".join(path), f"unknown key. {_home_of(path[-1]) or nearest(path[-1], known)}"
    if problem["type"] == "missing":
        return ".".join(path), "this key is required"
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    got = f" (got {problem['input']!r})" if problem["type"] != "value_error" else ""
    return ".".join(path), f"{message.split(' or instance of')[0]}{got}"[:400]


def _home_of(key: str) -> str:
    for name, field in JobSpec.model_fields.items():
        if key in getattr(field.annotation, "model_fields", ()):
            return f"It belongs in [{name}]."
    return "It belongs at the top of the file, above the first [table]." if key == "seed" else ""
