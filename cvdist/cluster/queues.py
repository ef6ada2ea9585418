"""Slurm, PBS, SGE and LSF. dask-jobqueue writes each system's header, submits and cancels."""

import asyncio
import math
import os
import re
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Any

from cvdist.cluster import credentials
from cvdist.cluster.managed import launcher_arguments, reachable_host
from cvdist.cluster.remote import RemoteCluster
from cvdist.cluster.spec import DEFAULT_MEMORY, DEFAULT_WORKERS, ClusterSpec
from cvdist.compat.dask import set_job_command
from cvdist.errors import InputError, import_extra
from cvdist.files import LOGS

# The command that lists a job, and what it says of one that has gone.
_STATUS = {"slurm": ("squeue", "-h", "-j", "Invalid job id"), "sge": ("qstat", "-j", "do not exist")}
# A script sends its output to a log by itself, because each system reads paths in directives in its own way.
# Without -S, PBS and Grid Engine may hand the script to another shell, such as the user's csh.
_DIRECTIVES = {"slurm": [], "pbs": ["-j oe", "-V", "-S /bin/bash"], "sge": ["-V", "-S /bin/bash"], "lsf": []}


def queue_job(
    spec: ClusterSpec, role: str, body: str, log: Path, resources: tuple[int, int, int], directives: list[str]
) -> Any:
    """A dask-jobqueue job that runs `body`, given (cores, bytes, seconds)."""
    job_class = getattr(import_extra(f"dask_jobqueue.{spec.kind}", "jobqueue"), f"{spec.kind.upper()}Job")
    cores, memory, seconds = resources
    minutes = math.ceil(seconds / 60)
    clock = f"{minutes // 60:02}:{minutes % 60:02}"
    options: dict[str, Any] = {
        "job_name": _job_name(spec, role),
        "queue": spec.queue and _directive_word(spec.queue),
        "account" if spec.kind in ("slurm", "pbs") else "project": spec.account and _directive_word(spec.account),
        "walltime": clock if spec.kind == "lsf" else f"{clock}:00",
        "job_extra_directives": [*_DIRECTIVES[spec.kind], *directives, *spec.directives],
        "job_script_prologue": [f"exec >>{shlex.quote(str(log))} 2>&1", f"cd {shlex.quote(os.getcwd())}", *spec.setup],
    }
    if spec.kind == "lsf":  # dask-jobqueue quotes the account
        options.update(use_stdin=True, project=spec.account, lsf_units=_unit_of_lsf_limits())
    if spec.kind == "sge":  # every installation knows mem_free, which counts for each slot
        options["resource_spec"] = f"mem_free={math.ceil(memory / cores / 2**20)}M"
        options["job_extra_directives"][:0] = (
            [f"-pe {_directive_word(spec.parallel_environment)} {cores}"] if cores > 1 else []
        )
    job = job_class(name=role, cores=cores, processes=cores, memory=memory, shebang="#!/usr/bin/env bash", **options)
    set_job_command(job, body)
    return job


def _unit_of_lsf_limits() -> str | None:
    """dask-jobqueue would read it too, but fails on a unit that has quotes or spaces around it."""
    settings = Path(os.environ.get("LSF_ENVDIR") or os.environ.get("LSF_CONFDIR") or "/etc", "lsf.conf")
    text = settings.read_text(errors="replace") if os.access(settings, os.R_OK) else ""
    units = re.findall(r"""^\s*LSF_UNIT_FOR_LIMITS *= *["']?([KMGTPEZ])""", text, re.MULTILINE | re.IGNORECASE)
    return units[-1] if units else None


def _job_name(spec: ClusterSpec, role: str) -> str:
    name = _directive_word(f"{spec.name}-{role}")
    if spec.kind not in ("sge", "pbs"):
        return name
    plain = re.sub(r"[^\w.-]+", "_", name.strip('"'), flags=re.ASCII)  # these refuse spaces, and a digit in front
    return plain if plain[0].isalpha() else f"cvdist-{plain}"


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
    command += ["--ports", spec.ports] if spec.ports else []
    resources = spec.processes, memory * spec.processes, spec.walltime
    directives = ["-o /dev/null", *(["--no-requeue"] if spec.kind == "slurm" else [])]
    return queue_job(
        spec, "worker", f"exec {shlex.join(command)}", folder / LOGS / f"{name}.log", resources, directives
    )


def count_worker_jobs(spec: ClusterSpec) -> int:
    return math.ceil((spec.workers or DEFAULT_WORKERS) / spec.processes)


def _credentials_in(folder: Path) -> Path:
    return folder / ".credentials.json"


class _WorkerJob:
    def __init__(self, spec: ClusterSpec, name: str, address: str, folder: Path) -> None:
        self._job, self._kind = worker_job(spec, name, address, folder), spec.kind
        self._log = folder / LOGS / f"{name}.log"
        self.start, self.close = self._job.start, self._job.close

    async def has_ended(self) -> str | None:
        if self._kind not in _STATUS:
            return None
        (*command, unknown), pipes = _STATUS[self._kind], asyncio.subprocess.PIPE
        asking = await asyncio.create_subprocess_exec(*command, self._job.job_id, stdout=pipes, stderr=pipes)
        listed, complaint = await asking.communicate()
        if unknown.encode() not in listed + complaint and (listed.strip() or asking.returncode):
            return None
        return f"job {self._job.job_id} ended before it connected; see {self._log}"


class QueueCluster(RemoteCluster):
    """Keeps worker jobs in a batch system's queue."""

    def __init__(self, spec: ClusterSpec, folder: Path, dashboard: bool) -> None:
        import_extra("dask_jobqueue", "jobqueue")
        self._spec, self._folder = spec, folder.resolve()
        worker_job(spec, "trial", "", self._folder)  # bad options fail here, before anything starts
        (folder / LOGS).mkdir(exist_ok=True)
        super().__init__(reachable_host(spec.host, spec.interface), dashboard, spec.ports)
        credentials.save(self.credentials, _credentials_in(folder))
        names = [f"worker-{number}" for number in range(count_worker_jobs(spec))]
        self.launch({name: partial(_WorkerJob, spec, name, self.address, self._folder) for name in names})

    def awaiting(self) -> str:
        queue = f" in queue {self._spec.queue}" if self._spec.queue else ""
        return f"{self._size} {self._spec.kind} worker jobs{queue} to start (logs: {self._folder / LOGS})"

    def close(self, resumable: bool = False) -> None:
        _credentials_in(self._folder).unlink(missing_ok=True)
        super().close(resumable)
