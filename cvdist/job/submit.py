"""`cvdist submit`: handing the driver itself to the batch system, so that the user can log out."""

import json
import sys
from pathlib import Path

from cvdist.cluster.spec import QUEUE_KINDS
from cvdist.errors import InputError
from cvdist.job.modules import install_modules, modules_beside
from cvdist.job.spec import Job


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


def _to_queue(job: Job, out: Path, dry_run: bool) -> str:
    from cvdist.cluster import queue_driver

    spec = job.spec.cluster
    assert job.file
    command = [spec.python or sys.executable, "-P", "-m", "cvdist", "run", str(job.file.absolute()), "--out", str(out)]
    script = queue_driver.driver_script(spec, command, out)
    if dry_run:
        return script
    from cvdist.engine import journal
    from cvdist.job import folder, models

    # What can be checked without reading the data, which may be too much for a login node.
    install_modules(job)
    models.final_estimators(job.spec.models)
    source = job.locate(job.spec.data.path)
    if Path(source).is_absolute() and not Path(source).exists():
        raise InputError(f"There is no file {source}. Paths in a job file are relative to that file.")
    folder.claim(out)
    if journal.is_ours(out) and journal.is_live(out):
        raise InputError(f"Another run is using {out}. Wait for it to end, or choose another folder.")
    return queue_driver.submit(spec, script, out)


def _to_kubernetes(job: Job, out: Path, dry_run: bool) -> str:
    from cvdist.cluster import credentials, kubernetes

    files = {str(Path(path).relative_to(job.folder)): text for path, text in modules_beside(job).values()}
    files["job.toml"] = job.text.encode()
    secret = kubernetes.PLACEHOLDER if dry_run else json.dumps(credentials.create())
    resources = kubernetes.manifests(job.spec.cluster, files, "job.toml", str(out), secret)
    return kubernetes.as_yaml(resources) if dry_run else kubernetes.submit(resources)
