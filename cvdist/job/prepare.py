"""From a job to an experiment that is ready to run. All bad input is found here, before any fit."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cvdist.job import defaults, models, preprocess
from cvdist.job.data_checks import duplicate_caveats
from cvdist.job.dataset import Dataset, load_dataset
from cvdist.job.features import read_features
from cvdist.job.modules import install_modules
from cvdist.job.spec import Job, ModelSpec, parse_toml
from cvdist.job.template import written_out
from cvdist.table.columns import Column
from cvdist.table.options import ReadOptions
from cvdist.usercode import Sources
from cvdist.workflow.config import Messages, SplitRule, Strategy
from cvdist.workflow.running.experiment import Experiment
from cvdist.workflow.scoring.scorers import spoken_name
from cvdist.workflow.splitting import splits


@dataclass
class Prepared:
    """A job with its table read and its experiment checked."""

    job: Job
    experiment: Experiment
    dataset: Dataset
    features: dict[str, Column]
    sources: Sources

    def details(self) -> dict[str, Any]:
        """The entries of result.json that only a job has."""
        used = {name: column.kind for name, column in self.features.items()}
        return {
            "columns": {"target": self.dataset.target, "used": used, "left_out": self.dataset.left_out},
            "reading": self.job.spec.data.model_dump(include=ReadOptions.model_fields.keys() - {"types"}),
            "job": self.job.text if self.job.file else written_out(self),
        }

    def column_types(self) -> dict[str, Any]:
        """What `predict` needs in order to read new rows as these were read."""
        found: dict[str, Any] = {}
        for name, column in self.features.items():
            found[name] = {"kind": column.kind, "style": column.style}
            if column.kind == "category":
                found[name]["labels"] = self.experiment.X_train[name].dropna().unique().tolist()
        return found


def prepare(job: Job) -> Prepared:
    spec, messages = job.spec, Messages()
    sources = install_modules(job)
    estimators = models.final_estimators(spec.models)
    dataset = load_dataset(job, models.task_of(estimators, spec.data.task), messages)
    declared = spec.split.model_dump(exclude={"group", "time"})
    if dataset.test_file_rows is not None:
        declared["test"] = dataset.test_file_rows
    rule = SplitRule(**declared, seed=spec.seed)
    train, test = splits.hold_out(dataset.rows, rule)
    features = read_features(dataset, train, spec, messages)
    X = pd.DataFrame({name: column.values for name, column in features.items()}, copy=False)
    messages.caveats += duplicate_caveats(dataset, X, train, test)
    training, metrics, model_specs = dataset.rows[train], spec.select.metrics, spec.models
    if metrics is None:
        metrics, reason = defaults.default_metrics(training)
        messages.notes.append(f"The metric is {spoken_name(metrics[0])}: {reason}.")
    if not model_specs:
        tables = parse_toml(defaults.default_models(training), "the default models")["models"]
        model_specs = {name: ModelSpec.model_validate(table) for name, table in tables.items()}
        estimators = models.final_estimators(model_specs)
        messages.notes.append(f"The models are the default ones: {', '.join(model_specs)}.")
    kinds = {name: column.kind for name, column in features.items()}
    categories = X[[name for name in X if kinds[name] == "category"]].iloc[train]
    target_type = "auto" if training.is_classification else "continuous"

    def automatic(model: Any, has_steps: bool) -> Any:
        return preprocess.automatic(categories, kinds, model, has_steps, target_type, spec.seed)

    spaces = [models.space(name, each, estimators[name], automatic, spec.seed) for name, each in model_specs.items()]
    strategy = Strategy(
        **spec.search.model_dump(exclude={"fast"}), rule=spec.select.rule, threshold=spec.select.threshold
    )
    experiment = Experiment(
        X, dataset.rows, train, test, rule, spaces, strategy, messages, metrics, spec.data.positive, dataset.positions
    )
    if experiment.positive is not None and spec.data.positive is None:
        messages.notes.append(f"The positive label is {experiment.positive!r}, the rarer one.")
    return Prepared(job, experiment, dataset, features, sources)
