"""`cvdist check`: validate a job, describe its splits, try one fit for each model and estimate the time."""

from dataclasses import replace
from pathlib import Path

from cvdist.cluster.choice import for_job, usable_cores
from cvdist.cluster.spec import ClusterSpec
from cvdist.job.run import options_for
from cvdist.job.spec import Job
from cvdist.launcher import IDLE_PROCESS_BYTES

COPIES = 3  # of the table, with automatic preprocessing


def check(job: Job) -> tuple[str, bool]:
    """The findings, and whether every model's trial fit worked."""
    # On this machine whatever the job's cluster, and on a worker so that a crash is a finding too.
    here = ClusterSpec(workers=min(usable_cores(), max(1, len(job.spec.models) or 3)))
    with for_job(here, job.folder, Path(), dashboard=False, use_active=False) as find_cluster:
        from dask.sizeof import sizeof

        from cvdist.engine.evaluator import Evaluator
        from cvdist.engine.progress import say_seconds
        from cvdist.errors import cause_of
        from cvdist.job.prepare import prepare
        from cvdist.pairs import Pair
        from cvdist.workflow.splitting import splits

        prepared = prepare(job)
        experiment = prepared.experiment
        spaces, fold = experiment.spaces, experiment.folds[len(experiment.folds) // 2]
        options = replace(options_for(job, here), share=False, time_budget=None, progress=False)
        with Evaluator(experiment.data, options, find_cluster, sources=prepared.sources) as evaluator:
            trials = [Pair(space.sample(1)[0], fold) for space in spaces]
            outcomes = evaluator.evaluate(trials)

    sizes = [(len(each.train), len(each.test)) for each in experiment.folds[:10]]
    lines = [*experiment.messages.notes, *(f"Caution: {each}" for each in experiment.messages.caveats), ""]
    lines.append(
        f"{len(prepared.table.columns)} features; {len(experiment.train):,} training rows; "
        f"{len(experiment.test):,} test rows"
    )
    lines.append(splits.describe(experiment.training, experiment.split, experiment.folds))
    lines += [
        f"  fold {number}: trains on {train:,} rows, scores {test:,}" for number, (train, test) in enumerate(sizes, 1)
    ]
    lines.append("")
    folds, seconds, pairs = len(experiment.folds) + sum(map(len, experiment.inner_folds)), 0.0, 0
    for space, trial, outcome in zip(spaces, trials, outcomes):
        count = experiment.candidates_in(space)
        pairs, seconds = pairs + count * folds, seconds + count * folds * outcome.seconds
        verdict = (
            f"took {outcome.seconds:.2f} s"
            if outcome.status == "ok"
            else f"failed ({outcome.status}): {cause_of(outcome.error, 5)}"
        )
        candidates = "1 candidate" if count == 1 else f"{count:,} candidates"
        lines.append(f"{space.name}: {candidates}. One fit of {trial.candidate} {verdict}")
    workers = job.spec.cluster.workers or usable_cores()
    lines.append(
        f"\nEstimated time: about {say_seconds(seconds / workers)} for {pairs:,} pairs on {workers} workers, "
        "before any work is shared."
    )
    table = sizeof(experiment.X)
    lines.append(
        f"Estimated memory: the table takes {table / 1e9:.2f} GB. The driver needs about "
        f"{(IDLE_PROCESS_BYTES + COPIES * table) / 1e9:.1f} GB, and so does each worker, besides its model."
    )
    return "\n".join(lines), all(outcome.status == "ok" for outcome in outcomes)
