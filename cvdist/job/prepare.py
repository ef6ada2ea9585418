"""From a job to an experiment that is ready to run. All bad input is found here, before any fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cvdist.engine.journal import Journal
from cvdist.errors import InputError
from cvdist.job import defaults, earlier_split, models
from cvdist.job.modules import install_modules
from cvdist.job.spec import Job, ModelSpec
from cvdist.job.table import JobTable, read_job_table
from cvdist.job.template import written_out
from cvdist.job.toml_text import parse_toml
from cvdist.results import folder
from cvdist.table.options import ReadOptions
from cvdist.usercode import Sources
from cvdist.workflow.config import Messages, Outputs, Strategy
from cvdist.workflow.running.experiment import Experiment
from cvdist.workflow.scoring.scorers import spoken_name


@dataclass
class Prepared:
    """A job with its table read and its experiment checked."""

    job: Job
    table: JobTable
    experiment: Experiment
    sources: Sources

    def details(self) -> dict[str, Any]:
        """The entries of result.json that only a job has."""
        dataset, choice = self.table.dataset, self.table.choice
        declared = self.job.spec.split.model_dump(include={"group", "time"})
        used = {name: column.kind for name, column in self.table.columns.items()}
        reading = self.job.spec.data.model_dump(include=ReadOptions.model_fields.keys() - {"types"})
        return {
            "columns": {"target": dataset.target, "used": used, "left_out": dataset.left_out},
            "reading": reading | ({} if self.table.has_header else {"header": False}),
            "chosen_split": vars(choice) if choice else None,
            "declared_split": " and ".join(f"{key} ({', '.join(names)})" for key, names in declared.items() if names),
            "job": self.job.text if self.job.file else written_out(self.job, self.table),
        }

    def column_types(self) -> dict[str, Any]:
        """What `predict` needs in order to read new rows as these were read, and to see where they differ."""
        X = self.experiment.X if self.job.spec.select.refit == "all" else self.experiment.X_train
        return folder.facts_of(X, {name: (each.kind, each.style) for name, each in self.table.columns.items()})


def prepare(
    job: Job, journal: Journal | None = None, on_workers: Callable[..., JobTable | None] | None = None
) -> Prepared:
    """`journal` is that of an earlier attempt in the same folder. `on_workers` may read the table there."""
    sources = install_modules(job)
    read = partial(read_job_table, job, models.task_of(models.checked_estimators(job), job.spec.data.task))
    as_noted = partial(read, earlier_split.noted_choices(journal))
    table = (on_workers and on_workers(job, as_noted)) or as_noted()
    if journal and table.choice and earlier_split.is_of_format_1(journal):
        as_before = read({earlier_split.ANY_TABLE: {"evidence": table.choice.evidence}})
        if earlier_split.has_scores_for(journal, experiment_for(job, replace(as_before, messages=Messages())).data):
            table = as_before
    if table.choice.evidence and not table.choice:
        table.messages.caveats.append(
            f"This run keeps the random split that it began with, which flatters the scores: {table.choice.evidence}. "
            "Run the job into a new folder to get a safe split."
        )
    in_blocks = not earlier_split.began_in_format_1(journal)  # its scores are saved under the steps that it had
    return Prepared(job, table, experiment_for(job, table, in_blocks), sources)


def experiment_for(job: Job, table: JobTable, in_blocks: bool = True) -> Experiment:
    spec, dataset, messages = job.spec, table.dataset, table.messages
    training, metrics, model_specs = dataset.rows[table.train], spec.select.metrics, spec.models
    if metrics is None:
        metrics, reason = defaults.default_metrics(training, table.rule)
        messages.notes.append(f"The metric is {spoken_name(metrics[0])}: {reason}.")
    if not model_specs:
        tables = parse_toml(defaults.default_models(table), "the default models")["models"]
        model_specs = {name: ModelSpec.model_validate(each) for name, each in tables.items()}
        messages.notes.append(f"The models are the default ones: {', '.join(model_specs)}.")
    spaces = models.spaces(model_specs, table, spec, in_blocks)
    strategy = Strategy(
        **spec.search.model_dump(exclude={"fast"}), rule=spec.select.rule, threshold=spec.select.threshold
    )
    outputs = Outputs(spec.select.refit, spec.select.importance, table.kept)
    with table.choice.explaining_errors():
        experiment = Experiment(
            table.X, dataset.rows, table.train, table.test, table.rule, spaces, strategy, messages, metrics,
            spec.data.positive, dataset.positions, outputs,
        )  # fmt: skip
    if experiment.positive is not None and spec.data.positive is None:
        messages.notes.append(f"The positive label is {experiment.positive!r}, the rarer one.")
    return experiment


def job_text_for(job: Job) -> str:
    """What `cvdist init` prints. A split or metric that cannot work is a caution, to be mended in that text."""
    table = read_job_table(job, models.task_of(models.checked_estimators(job), job.spec.data.task), {})
    try:
        experiment_for(job, table)
    except InputError as error:
        table.messages.caveats.append(f"This job will not run as it stands. {error}")
    return written_out(job, table)
