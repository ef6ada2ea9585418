"""`cvdist submit`: handing the driver itself to the batch system, so that the user can log out."""

import hashlib
import json
import sys
from pathlib import Path

from cvdist.cluster.spec import DEFAULT_MEMORY, DEFAULT_WORKERS, QUEUE_KINDS
from cvdist.errors import InputError
from cvdist.files import LOGS, explaining_write_errors
from cvdist.job.modules import SNAPSHOT_MARK, install_modules, modules_beside
from cvdist.job.spec import Job

JOB_FILE = "job.toml"


def submit(job: Job, out: Path, dry_run: bool) -> str:
    kind = job.spec.cluster.kind
    if kind == "kubernetes":
        return _to_kubernetes(job, out, dry_run)
    if kind in QUEUE_KINDS:
        return _to_queue(job, out.absolute(), dry_run)
    raise InputError(
        f'[cluster] has kind = "{kind}", which is started with `cvdist run`. '
        f"`cvdist submit` is for {', '.join(QUEUE_KINDS)} and kubernetes."
    )


def _files_of(job: Job) -> dict[str, bytes]:
    modules = {Path(path).relative_to(job.folder).as_posix(): text for path, text in modules_beside(job).values()}
    return modules | {JOB_FILE: job.text.encode()}


def _to_queue(job: Job, out: Path, dry_run: bool) -> str:
    from cvdist.cluster import queue_driver
    from cvdist.engine import journal
    from cvdist.results import folder

    spec = job.spec.cluster
    files = _files_of(job) | {SNAPSHOT_MARK: b""}
    snapshot = out / LOGS / f"job-{hashlib.sha256(repr(files).encode()).hexdigest()[:10]}"
    command = [spec.python or sys.executable, "-P", "-m", "cvdist", "run", str(snapshot / JOB_FILE), "--out", str(out)]
    command += ["--data-dir", str(job.data_folder)]
    script = queue_driver.driver_script(spec, command, out)
    _check_models(job)
    source = job.locate(job.spec.data.path)
    if Path(source).is_absolute() and not Path(source).exists():
        raise InputError(f"There is no file {source}. Paths in a job file are relative to that file.")
    folder.claim(out)
    if journal.is_ours(out) and journal.is_live(out):
        raise InputError(f"Another run is using {out}. Wait for it to end, or choose another folder.")
    if dry_run:
        return queue_driver.dry_run_text(spec, script, out)
    for name, content in files.items():  # so that editing the job does not change one that is waiting
        with explaining_write_errors(snapshot / name):
            (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
            (snapshot / name).write_bytes(content)
    return queue_driver.submit(spec, script, out)


def _check_models(job: Job) -> None:
    """Only what needs no data, which may be too much for a login node."""
    from cvdist.job import models

    install_modules(job)
    models.task_of(models.checked_estimators(job), job.spec.data.task)


def _to_kubernetes(job: Job, out: Path, dry_run: bool) -> str:
    from cvdist.cluster import credentials, kubernetes

    secret = kubernetes.PLACEHOLDER if dry_run else json.dumps(credentials.create())
    resources = kubernetes.manifests(job.spec.cluster, _files_of(job), JOB_FILE, str(out), secret)
    if not dry_run:
        return kubernetes.submit(resources)
    spec = job.spec.cluster
    workers, memory = spec.workers or DEFAULT_WORKERS, spec.memory or DEFAULT_MEMORY
    total = workers * memory + (spec.driver_memory or memory)
    return f"{kubernetes.as_yaml(resources)}# In total: {workers + 1} cores and {total / 1e9:.3g} GB of memory."
