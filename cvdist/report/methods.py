"""The methods of a run, as a paragraph that could go into a paper."""

from typing import Any

from cvdist.report.verdict import Verdict
from cvdist.workflow.scoring.scorers import spoken_name

_PREPROCESSING = {
    "auto": "Gaps in numbers were filled with the median and flagged, categories were one-hot encoded (or target "
    "encoded, above 40 levels), and numbers were scaled except for tree models",
    "native": "Categories and gaps were given to the model as they are",
}
_SEARCHES = {
    "grid": "Every combination of the listed values was a candidate",
    "random": "Candidates were drawn at random",
    "halving": "Candidates were narrowed down by successive halving on growing numbers of rows",
    "bayes": "Candidates were proposed by Bayesian search (Optuna's TPE)",
    "hyperband": "Finalists were picked by Hyperband",
}


def methods_paragraph(verdict: Verdict) -> str:
    summary = verdict.summary
    models = [_model(name, about) for name, about in summary.get("models", {}).items()]
    versions = ", ".join(f"{name} {version}" for name, version in summary["versions"].items())
    closing = f"The random seed was {summary['seed']}, and the software was {versions}."
    return " ".join([*_data(summary), *models, *_choice(verdict), *_test(summary), closing])


def _data(summary: dict[str, Any]) -> list[str]:
    split, columns = summary["split"], summary.get("columns")
    what = f" and {len(columns['used']):,} features, to predict {columns['target']}" if columns else ""
    sentences = [f"The {summary['task']} task had {split['training_rows'] + split['test_rows']:,} rows{what}."]
    if split["test_rows"]:
        which = "The latest " if split["order"] == "time" else "Of these, "
        sentences.append(
            f"{which}{split['test_rows']:,} rows were set aside as a test set before any model was fitted."
        )
    sentences.append(f"Models were compared on {split['training_rows']:,} training rows, in {split['description']}.")
    if chosen := summary.get("chosen_split"):
        return [*sentences, f"That split was used because {chosen['evidence']}."]
    if declared := summary.get("declared_split"):
        return [*sentences, f"The split followed the declared {declared}."]
    independent = split["order"] != "time" and "grouped" not in split["description"]
    return [*sentences, "Rows were treated as independent."] if independent else sentences


def _model(name: str, about: dict[str, Any]) -> str:
    text = f"The model {name} was {about['class']}" + (f" with {about['fixed']}" if about["fixed"] else "")
    text += f", searched over {', and over '.join(about['searched'])}." if about["searched"] else "."
    if about["preprocess"] in _PREPROCESSING:
        text += f" {_PREPROCESSING[about['preprocess']]}, within each fold."
    if about["steps"]:
        text += f" It followed the steps {', '.join(about['steps'])}, which were fitted within each fold."
    if about["target_transform"]:
        text += f" It was fitted on the {about['target_transform']} of the target, and scored in the target's units."
    if about["early_stopping"]:
        text += (
            f" Boosting stopped after {about['early_stopping']} rounds without improvement on rows set aside from "
            "each training fold, and the final fit used the median number of rounds."
        )
    return text


def _choice(verdict: Verdict) -> list[str]:
    summary, search = verdict.summary, verdict.summary["search"]
    sentences = [f"{_SEARCHES[search['method']]} ({len(verdict.ranking):,} in all)."]
    if summary.get("fast"):
        sentences.append("They were screened by cheaper fits, and only the leaders were fitted in full.")
    elif search["race"]:
        sentences.append("Those that were clearly behind were dropped after each fold, by racing.")
    rule = "simplest candidate within one standard error of the" if search["rule"] == "one_se" else "candidate with the"
    sentences.append(f"The {rule} best mean {verdict.metric_name} was chosen: {verdict.chosen}.")
    if threshold := summary["threshold"]:
        sentences.append(
            f"Its decision threshold ({threshold['value']:.4g}) was tuned for {spoken_name(threshold['metric'])} on "
            "out-of-fold predictions."
        )
    if nested := summary["nested"]:
        sentences.append(f"The whole procedure was repeated in {len(nested['fold_scores'])} outer folds.")
    return sentences


def _test(summary: dict[str, Any]) -> list[str]:
    if not summary["test"]:
        return ["It was refitted on all rows. There was no test set."]
    sentences = [
        "It was refitted on all training rows and scored on the test set. The 95% intervals are bootstrap percentile "
        f"intervals, from resampling the test set's {summary['test_resampled']}, widened as a t interval would be."
    ]
    if summary["test_looks"] > 1:
        sentences.append(f"The test set has been scored for {summary['test_looks']} different choices.")
    if summary.get("refit_rows", 0) > summary["split"]["training_rows"]:
        sentences.append(f"The saved model was then trained on all {summary['refit_rows']:,} rows.")
    return sentences
