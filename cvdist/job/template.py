"""The job for a bare table, and that job written out with its reasons."""

import textwrap
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomlkit

from cvdist.errors import InputError
from cvdist.job.spec import DataSpec, Job, JobSpec
from cvdist.job.toml_text import assignment, inline, parse_toml, section_of, validate, with_overrides

if TYPE_CHECKING:
    from cvdist.job.table import JobTable


def data_keys(assignments: list[str]) -> dict[str, Any]:
    """Read `--data KEY=VALUE` options."""
    keys: dict[str, Any] = {}
    for text in assignments:
        key, value = assignment(text, "--data", "KEY=VALUE, such as day_first=true")
        key, _, column = key.partition(".")
        keys[key] = keys.get(key, {}) | {column.strip("\"'"): value} if column else value
    return keys


def job_for_table(
    table: str, target: str | None, data: list[str], group: list[str], time: list[str], overrides: Sequence[str] = ()
) -> Job:
    # An absolute path, so that the printed job works wherever it is saved.
    path = table if "://" in table or table.startswith("sklearn:") else str(Path(table).expanduser().absolute())
    named = {key: names for key, names in (("group", group), ("time", time)) if names}
    content: dict[str, Any] = {
        "data": {"path": path} | ({"target": target} if target else {}),
        "split": {key: False if names == ["false"] else names for key, names in named.items()},
    }
    for key, value in data_keys(data).items():  # advice may name a key of another section
        section = "data" if key in DataSpec.model_fields else section_of(JobSpec, key) or "data"
        content.setdefault(section, {})[key] = inline(value)
    text = with_overrides(tomlkit.dumps(content), overrides)
    return Job(
        validate(parse_toml(text, "The command line"), "The command line", JobSpec), text, Path.cwd(), Path.cwd()
    )


def written_out(job: Job, table: JobTable) -> str:
    from cvdist.job import defaults
    from cvdist.workflow.running.experiment import positive_label

    spec, training = job.spec, table.dataset.rows[table.train]
    given = spec.model_dump(exclude_unset=True, by_alias=True)
    data = given["data"] | {"task": "classification" if training.is_classification else "regression"}
    with suppress(InputError):  # it has been noted as a caution
        data |= {} if (positive := positive_label(training, spec.data.positive)) is None else {"positive": positive}
    split = spec.split.model_dump(include={"test", "folds", *spec.split.model_fields_set})
    split |= {key: names for key, names in (("group", table.choice.group), ("time", table.choice.time)) if names}
    split = {key: value[0] if isinstance(value, list) and len(value) == 1 else value for key, value in split.items()}
    unset = []
    if "group" not in split:
        unset.append('# group = "COLUMN"   # keeps each group, such as a customer, on one side of every split\n')
    if "time" not in split:
        unset.append('# time = "COLUMN"    # trains on earlier rows and scores later ones\n')
    drop = "" if spec.data.drop else '# drop = ["COLUMN"]  # columns that must not be used'
    messages = [f"Caution: {each}" for each in table.messages.caveats] + table.messages.notes
    found = "\n".join(_comment(remark) for remark in messages if not remark.startswith("The models are"))
    select = {"metrics": defaults.default_metrics(training, table.rule)[0]} | given.get("select", {})
    search = given.get("search", {}) if spec.models else defaults.DEFAULT_SEARCH | given.get("search", {})
    others = {"search": search, **{name: given.get(name) for name in ("run", "cluster")}}
    tables = "".join(f"[{name}]\n{_lines(keys)}\n" for name, keys in others.items() if keys)
    own_models = "\n".join(
        f"[models.{tomlkit.key(name).as_string()}]\n{_lines(keys)}" for name, keys in given.get("models", {}).items()
    )
    return f"""# Run with: cvdist run JOB.toml --out DIR
#
{found}

seed = {spec.seed}  # splits, sampling, and every random_state left unset

[data]
{_lines(data)}{drop}

[split]  # one declaration drives the hold-out and the folds
{_lines(split)}{"".join(unset)}
[select]  # the first metric decides
{_lines(select)}# rule = "one_se"    # the simplest candidate that is nearly the best

{tables}# Every model competes on the same folds. Imputing, encoding and scaling happen inside each fold.
{own_models or defaults.default_models(table)}"""


def _comment(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.fill(printable, 110, initial_indent="# ", subsequent_indent="#   ")


def _lines(table: dict[str, Any]) -> str:
    return tomlkit.dumps({key: inline(value) for key, value in table.items() if value is not None})
