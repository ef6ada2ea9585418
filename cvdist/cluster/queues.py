"""Slurm, PBS, SGE and LSF. dask-jobqueue writes each system's header, submits and cancels."""

import asyncio
import math
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Any

from cvdist.cluster import credentials
from cvdist.cluster.managed import launcher_arguments, reachable_host
from cvdist.cluster.remote import RemoteCluster
from cvdist.cluster.spec import ClusterSpec
from cvdist.compat.dask import set_job_command
from cvdist.errors import InputError, import_extra

DEFAULT_WORKERS = 4
DEFAULT_MEMORY = 4 * 10**9
LOGS = "logs"
# The script sends its own output to a log, because each system reads paths in directives in its own way.
_NO_OWN_LOG = {
    "slurm": ["-o /dev/null"],
    "pbs": ["-o /dev/null", "-j oe", "-V"],
    "sge": ["-o /dev/null", "-j y", "-V", "-S /bin/bash"],
    "lsf": ["-o /dev/null"],
}


def queue_job(
    spec: ClusterSpec, role: str, body: str, log: Path, resources: tuple[int, int, int], directives: list[str]
) -> Any:
    """A dask-jobqueue job that runs `body`, given (cores, bytes, seconds)."""
    job_class = getattr(import_extra(f"dask_jobqueue.{spec.kind}", "jobqueue"), f"{spec.kind.upper()}Job")
    cores, memory, seconds = resources
    minutes = math.ceil(seconds / 60)
    clock = f"{minutes // 60:02}:{minutes % 60:02}"
    options: dict[str, Any] = {
        "job_name": _directive_word(f"{spec.name}-{role}"),
        "queue": spec.queue and _directive_word(spec.queue),
        "account" if spec.kind in ("slurm", "pbs") else "project": spec.account and _directive_word(spec.account),
        "walltime": clock if spec.kind == "lsf" else f"{clock}:00",
        "job_extra_directives": [*_NO_OWN_LOG[spec.kind], *directives, *spec.directives],
        "job_script_prologue": [f"exec >>{shlex.quote(str(log))} 2>&1", *spec.setup],
    }
    if spec.kind == "lsf":
        options.update(use_stdin=True, lsf_units="mb")
    if spec.kind == "sge":
        options["resource_spec"] = f"m_mem_free={math.ceil(memory / cores / 2**20)}M"
    job = job_class(name=role, cores=cores, processes=cores, memory=memory, shebang="#!/usr/bin/env bash", **options)
    set_job_command(job, body)
    return job


def _directive_word(text: str) -> str:
    if any(character in text for character in "\"'\\$`"):
        raise InputError(
            f"Batch systems cannot carry quotes, backslashes or $ in a name, queue or account: {text!r}. Remove them."
        )
    return text if shlex.quote(text) == text else f'"{text}"'


def worker_job(spec: ClusterSpec, name: str, address: str, folder: Path) -> Any:
    memory = spec.memory or DEFAULT_MEMORY
    command = [spec.python or sys.executable, "-P", "-m", "cvdist.cluster.worker_launcher", "--address", address]
    # Below the system's own limit, which would end the whole job instead of one fit.
    command += [
        "--credentials",
        str(_credentials_in(folder)),
        *launcher_arguments(name, spec.processes, memory * 9 // 10),
    ]
    resources = spec.processes, memory * spec.processes, spec.walltime
    never_requeue = ["--no-requeue"] if spec.kind == "slurm" else []
    return queue_job(
        spec, "worker", f"exec {shlex.join(command)}", folder / LOGS / f"{name}.log", resources, never_requeue
    )


def _credentials_in(folder: Path) -> Path:
    return folder / ".credentials.json"


class _WorkerJob:
    def __init__(self, spec: ClusterSpec, name: str, address: str, folder: Path) -> None:
        self._job, self._kind = worker_job(spec, name, address, folder), spec.kind
        self._log = folder / LOGS / f"{name}.log"
        self.start, self.close = self._job.start, self._job.close

    async def has_ended(self) -> str | None:
        if self._kind != "slurm":
            return None
        pipes: dict[str, Any] = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        squeue = await asyncio.create_subprocess_exec("squeue", "-h", "-j", self._job.job_id, **pipes)
        listed, complaint = await squeue.communicate()
        if listed.strip() or (squeue.returncode and b"Invalid job id" not in complaint):
            return None
        return f"job {self._job.job_id} ended before it connected; see {self._log}"


class QueueCluster(RemoteCluster):
    """Keeps worker jobs in a batch system's queue."""

    def __init__(self, spec: ClusterSpec, folder: Path, dashboard: bool) -> None:
        import_extra("dask_jobqueue", "jobqueue")
        self._spec, self._folder = spec, folder.resolve()
        worker_job(spec, "trial", "", self._folder)  # bad options fail here, before anything starts
        (folder / LOGS).mkdir(exist_ok=True)
        super().__init__(reachable_host(spec.host, spec.interface), dashboard)
        credentials.save(self.credentials, _credentials_in(folder))
        names = [f"worker-{number}" for number in range(math.ceil((spec.workers or DEFAULT_WORKERS) / spec.processes))]
        self.launch({name: partial(_WorkerJob, spec, name, self.address, self._folder) for name in names})

    def awaiting(self) -> str:
        queue = f" in queue {self._spec.queue}" if self._spec.queue else ""
        return f"{self._size} {self._spec.kind} worker jobs{queue} to start (logs: {self._folder / LOGS})"

    def close(self, resumable: bool = False) -> None:
        _credentials_in(self._folder).unlink(missing_ok=True)
        super().close(resumable)
