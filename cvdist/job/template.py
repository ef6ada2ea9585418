"""The job for a bare table, and that job written out with its reasons."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomlkit

from cvdist.errors import InputError
from cvdist.job.spec import Job, parse_toml, validate

if TYPE_CHECKING:
    from cvdist.job.prepare import Prepared


def data_keys(assignments: list[str]) -> dict[str, Any]:
    """Read `--data KEY=VALUE` options. A value that is not TOML is plain text."""
    keys: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"Write --data as KEY=VALUE, such as day_first=true; got {assignment!r}.")
        try:
            keys |= parse_toml(assignment, "--data")
        except InputError:
            keys[key.strip()] = value
    return keys


def job_for_table(table: str, target: str, data: list[str], group: list[str], time: str | None) -> Job:
    # An absolute path, so that the printed job works wherever it is saved.
    path = table if "://" in table or table.startswith("sklearn:") else str(Path(table).expanduser().absolute())
    split = {key: value for key, value in (("group", group), ("time", time)) if value}
    content = {"data": {"path": path, "target": target, **data_keys(data)}, "split": split}
    return Job(validate(content, "The command line"), tomlkit.dumps(content), Path.cwd(), Path.cwd())


def written_out(prepared: "Prepared") -> str:
    from cvdist.job.defaults import default_models

    spec, experiment = prepared.job.spec, prepared.experiment
    data = spec.data.model_dump(exclude_unset=True)
    data["task"] = "classification" if experiment.rows.is_classification else "regression"
    if experiment.positive is not None:
        data["positive"] = experiment.positive
    split = spec.split.model_dump(include={"test", "folds", *spec.split.model_fields_set})
    unset = []
    if not spec.split.group:
        unset.append('# group = "COLUMN"   # keeps each group, such as a customer, on one side of every split\n')
    if not spec.split.time:
        unset.append('# time = "COLUMN"    # trains on earlier rows and scores later ones\n')
    drop = "" if spec.data.drop else '# drop = ["COLUMN"]  # columns that must not be used'
    messages = [f"Caution: {each}" for each in experiment.messages.caveats] + experiment.messages.notes
    found = "\n".join(_comment(remark) for remark in messages if not remark.startswith("The models are"))
    metrics = _lines({"metrics": list(experiment.metrics.scorers)})
    return f"""# Run with: cvdist run JOB.toml --out DIR
#
{found}

seed = {spec.seed}  # splits, sampling, and every random_state left unset

[data]
{_lines(data)}{drop}

[split]  # one declaration drives the hold-out and the folds
{_lines(split)}{"".join(unset)}
[select]  # the first metric decides
{metrics}# rule = "one_se"    # the simplest candidate that is nearly the best

# Every model competes on the same folds. Imputing, encoding and scaling happen inside each fold.
{default_models(experiment.training)}"""


def _comment(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.fill(printable, 110, initial_indent="# ", subsequent_indent="#   ")


def _lines(table: dict[str, Any]) -> str:
    def inline(value: dict[str, Any]) -> Any:
        made = tomlkit.inline_table()
        made.update(value)
        return made

    return tomlkit.dumps({key: inline(value) if isinstance(value, dict) else value for key, value in table.items()})
