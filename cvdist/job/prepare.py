"""From a job to an experiment that is ready to run. All bad input is found here, before any fit."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cvdist.job import defaults, models, preprocess
from cvdist.job.dataset import Dataset, load_dataset
from cvdist.job.modules import install_modules
from cvdist.job.review import review
from cvdist.job.spec import Job, ModelSpec, parse_toml
from cvdist.usercode import Sources
from cvdist.workflow import splits
from cvdist.workflow.experiment import Experiment
from cvdist.workflow.problem import Remarks, SplitRule, Strategy
from cvdist.workflow.scorers import spoken_name


@dataclass
class Prepared:
    job: Job
    experiment: Experiment
    dataset: Dataset
    sources: Sources

    def column_types(self) -> dict[str, Any]:
        """What `predict` needs in order to read new rows as these were read."""
        found: dict[str, Any] = {}
        for name, column in self.dataset.features.items():
            found[name] = {"kind": column.kind, "style": column.style}
            if column.kind == "category":
                found[name]["labels"] = self.experiment.X_train[name].dropna().unique().tolist()
        return found


def prepare(job: Job) -> Prepared:
    spec, remarks = job.spec, Remarks()
    sources = install_modules(job)
    estimators = models.final_estimators(spec.models)
    dataset = load_dataset(job, models.task_of(estimators, spec.data.task), remarks)
    declared = spec.split.model_dump(exclude={"group", "time"})
    if dataset.test is not None:
        declared["test"] = dataset.test
    rule = SplitRule(**declared, seed=spec.seed)
    train, test = splits.hold_out(dataset.rows, rule)
    review(dataset, train, test, spec, remarks)
    X = pd.DataFrame({name: column.values for name, column in dataset.features.items()}, copy=False)
    training, metrics, model_specs = dataset.rows[train], spec.select.metrics, spec.models
    if metrics is None:
        metrics, reason = defaults.default_metrics(training)
        remarks.notes.append(f"The metric is {spoken_name(metrics[0])}: {reason}.")
    if not model_specs:
        tables = parse_toml(defaults.default_models(training), "the default models")["models"]
        model_specs = {name: ModelSpec.model_validate(table) for name, table in tables.items()}
        estimators = models.final_estimators(model_specs)
        remarks.notes.append(f"The models are the default ones: {', '.join(model_specs)}.")
    kinds = {name: column.kind for name, column in dataset.features.items()}
    categories = X[[name for name in X if kinds[name] == "category"]].iloc[train]
    target_type = "auto" if training.is_classification else "continuous"

    def automatic(model: Any, has_steps: bool) -> Any:
        return preprocess.automatic(categories, kinds, model, has_steps, target_type, spec.seed)

    families = [models.family(name, each, estimators[name], automatic, spec.seed) for name, each in model_specs.items()]
    strategy = Strategy(**spec.search.model_dump(), rule=spec.select.rule, threshold=spec.select.threshold)
    experiment = Experiment(
        X, dataset.rows, train, test, rule, families, strategy, remarks, metrics, spec.data.positive
    )
    if experiment.positive is not None and spec.data.positive is None:
        remarks.notes.append(f"The positive label is {experiment.positive!r}, the rarer one.")
    return Prepared(job, experiment, dataset, sources)
