"""Running a job. Heavy imports wait until the workers have been told to start, so that the two overlap."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cvdist import settings
from cvdist.cluster.base import Finder
from cvdist.cluster.choice import for_job
from cvdist.cluster.spec import QUEUE_KINDS, ClusterSpec
from cvdist.errors import InputError, printable
from cvdist.job.spec import Job, read_job
from cvdist.job.toml_text import validate
from cvdist.signals import handling_signals

if TYPE_CHECKING:
    from cvdist.engine.progress import Progress
    from cvdist.results.result import Result


def run(
    job: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    dashboard: bool = False,
) -> "Result":  # noqa: UP037 (or inspect.signature would look for it)
    """Run a job file, as `cvdist run` does. The same call again resumes.

    An active `distributed.Client` is used, unless the arguments or the job's [cluster] say where to run.

    Parameters
    ----------
    job : path
        The job file.
    out : path
        The run folder.
    workers : int
        Run on this many cores of this machine.
    scheduler : str
        The address or scheduler file of a running Dask cluster.
    dashboard : bool
        Serve Dask's dashboard on loopback.
    """
    loaded = read_job(Path(job))
    return run_job(loaded, Path(out), cluster_for(loaded, workers, scheduler), dashboard)


def cluster_for(job: Job, workers: int | None, scheduler: str | None, **tls: Path | None) -> ClusterSpec:
    """The job's [cluster], unless the command line asks for local workers or names a scheduler."""
    if workers is not None and scheduler:
        raise InputError("Give either --workers, to run on this machine, or --scheduler, not both.")
    declared, changes = job.spec.cluster, dict[str, Any]()
    if workers is not None:
        changes = {"kind": "local", "workers": workers}
    elif scheduler:
        changes = {"kind": "existing", "scheduler": scheduler if ":" in scheduler else str(Path(scheduler).absolute())}
    kept = declared.model_dump(exclude_unset=True)
    if changes.get("kind", declared.kind) != declared.kind:
        kept = {key: kept[key] for key in kept.keys() & {"worker_timeout"}}
    changes |= {name: str(path.absolute()) for name, path in tls.items() if path}
    return validate(kept | changes, "The cluster options", ClusterSpec) if changes else declared


def options_for(job: Job, cluster: ClusterSpec) -> settings.Options:
    given: dict[str, Any] = job.spec.run.model_dump(exclude_unset=True) | {"memory_limit": cluster.memory}
    if not job.spec.models:
        given["fast"] = not job.spec.search.race
    if job.spec.search.fast is not None:
        given["fast"] = job.spec.search.fast
    if cluster.worker_timeout:
        given["worker_timeout"] = cluster.worker_timeout
    elif cluster.kind in QUEUE_KINDS:  # queues are slow, but a queued driver must give up before its own time is up
        given["worker_timeout"] = 0.75 * (cluster.driver_walltime or cluster.walltime)
    elif cluster.kind == "kubernetes":
        given["worker_timeout"] = 3600
    return replace(settings.current.get(), **given)


def run_job(job: Job, out: Path, cluster: ClusterSpec, dashboard: bool = False, talk: bool = False) -> Result:
    use_active = not cluster.model_fields_set
    with handling_signals(), for_job(cluster, job.folder, out, dashboard, use_active) as find_cluster:
        return _run(job, out, options_for(job, cluster), find_cluster, talk)


def _run(job: Job, out: Path, options: settings.Options, find_cluster: Finder, talk: bool) -> Result:
    began = time.perf_counter()
    from sklearn import config_context

    from cvdist.engine.dask_inputs import released_after
    from cvdist.engine.evaluator import Evaluator
    from cvdist.engine.journal import Journal, is_ours
    from cvdist.job.earlier_split import note_choice
    from cvdist.job.on_workers import read_where_it_stays
    from cvdist.job.prepare import prepare
    from cvdist.job.status import Status
    from cvdist.results import folder
    from cvdist.results.result import Result
    from cvdist.workflow.running.run import run_experiment

    folder.claim(out)
    earlier = folder.SavedRun(out)  # a folder that cannot be read is refused now, not after the search
    with config_context(enable_metadata_routing=False), ExitStack() as stack:
        # Bad input should leave no folder behind, but a cluster may write to it, so only with its lock.
        open_journal = cache(lambda: stack.enter_context(Journal(out)))

        def find_with_lock() -> Any:
            open_journal()
            return find_cluster()

        on_workers = partial(read_where_it_stays, find_cluster=find_with_lock, timeout=options.worker_timeout)
        prepared = prepare(job, open_journal() if is_ours(out) else None, on_workers)
        experiment, journal = prepared.experiment, open_journal()
        stack.enter_context(released_after(experiment.X))
        note_choice(journal, prepared.table.split_key, vars(prepared.table.choice))
        with Status(out).kept() as status:
            if talk:
                _tell(experiment.messages.notes, experiment.messages.caveats)
            with Evaluator(experiment.data, options, find_cluster, journal, prepared.sources) as evaluator:
                evaluator.progress.listeners.append(status.update)
                if talk:  # in someone's own program, an import on another thread could upset its warning filters
                    evaluator.progress.listeners.append(_once_a_pair_is_done)
                finished = run_experiment(experiment, evaluator, earlier)
            finished.timings["total"] = time.perf_counter() - began
            result = Result.of(finished, prepared.details())
            folder.save(out, result, prepared.column_types(), prepared.sources)
    if not talk:  # the command's summary lists them
        evaluator.warnings.emit()
    return result


def _once_a_pair_is_done(progress: Progress) -> None:
    if progress.done:
        _load_plots_meanwhile()


@cache
def _load_plots_meanwhile() -> None:
    """The driver has little to do while the first fits run. An error here is met again when the report is drawn."""
    ThreadPoolExecutor(1).submit(import_module, "cvdist.report.canvas")


def _tell(notes: list[str], caveats: list[str]) -> None:
    for line in [*notes, *(f"Caution: {caveat}" for caveat in caveats)]:
        print(printable(line), file=sys.stderr, flush=True)
