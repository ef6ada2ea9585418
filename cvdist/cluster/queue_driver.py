"""The batch script that runs the driver itself, and goes back into the queue when its time is up."""

import shlex
import shutil
import subprocess
from pathlib import Path

from cvdist.cluster.queues import count_worker_jobs, queue_job, worker_job
from cvdist.cluster.spec import DEFAULT_MEMORY, ClusterSpec
from cvdist.errors import InputError, RunError
from cvdist.files import DRIVER_SCRIPT, LOGS, write_text
from cvdist.signals import RESUMABLE

IDLE = "idle_attempts"
SYSTEM_LOG = "driver-system.log"  # what the batch system says, and what the shell says before the script starts
MAX_IDLE_ATTEMPTS = 3
_SUBMIT = {"slurm": "sbatch", "pbs": "qsub", "sge": "qsub", "lsf": "bsub"}


def driver_script(spec: ClusterSpec, command: list[str], folder: Path) -> str:
    if not all(word.isprintable() for word in command):
        raise InputError("A path with a line break in it cannot go into a batch script. Rename the file or folder.")
    seconds = spec.driver_walltime or spec.walltime
    margin = max(10, min(120, seconds // 4))
    if spec.kind == "slurm":
        directives = ["--requeue", f"--signal=B:USR1@{margin}", "--open-mode=append"]
        alarm, again = "", 'scontrol requeue "$SLURM_JOB_ID"'
    else:
        directives = []
        alarm = f"(sleep {seconds - margin} && kill -USR1 $$) &\n"
        again = f"cd {shlex.quote(str(folder / LOGS))} && {_SUBMIT[spec.kind]} < {DRIVER_SCRIPT}"
    body = f"""
saved() {{ cat {shlex.quote(str(folder))}/journal/*.jsonl 2>/dev/null | grep -c '"outcomes"'; }}
before=$(saved) idle={shlex.quote(str(folder / LOGS / IDLE))}
{alarm}{shlex.join(command)} &
driver=$!
trap 'out_of_time=1; kill -TERM $driver' USR1
trap 'kill -TERM $driver' TERM
# A trapped signal ends `wait` early, so wait again until the driver has saved and gone.
while kill -0 $driver 2>/dev/null; do wait $driver; done
wait $driver
status=$?
if [ -n "${{out_of_time:-}}" ] && {{ [ $status = {RESUMABLE} ] || [ $status -gt 128 ]; }}; then
    if [ "$(saved)" = "$before" ]; then echo >>"$idle"; else : >"$idle"; fi
    if [ "$(wc -l <"$idle")" -lt {MAX_IDLE_ATTEMPTS} ]; then
        {again}
    else
        echo "Giving up: {MAX_IDLE_ATTEMPTS} attempts in a row finished no fit. Raise the walltimes, and submit again."
    fi
fi
exit $status"""
    directives.append(f"-o {SYSTEM_LOG}")  # beside the script, because it is submitted from there
    resources = 1, spec.driver_memory or spec.memory or DEFAULT_MEMORY, seconds
    return queue_job(spec, "driver", body, folder / LOGS / "driver.log", resources, directives).job_script() + "\n"


def dry_run_text(spec: ClusterSpec, script: str, folder: Path) -> str:
    """Both scripts, and all that they ask for."""
    jobs = count_worker_jobs(spec)
    memory = spec.memory or DEFAULT_MEMORY
    driver_hours = (spec.driver_walltime or spec.walltime) / 3600
    cores = jobs * spec.processes
    total = cores * memory + (spec.driver_memory or memory)
    return (
        f"{script}\n# The driver then submits {jobs} worker jobs like this one.\n\n"
        f"{worker_job(spec, 'worker-0', 'tls://DRIVER:PORT', folder).job_script()}\n"
        f"# In total: {cores + 1} cores and {total / 1e9:.3g} GB of memory, for up to {driver_hours:.3g} hours "
        f"({(cores + 1) * driver_hours:.4g} core hours) each time that the driver is queued."
    )


def submit(spec: ClusterSpec, script: str, folder: Path) -> str:
    program = _SUBMIT[spec.kind]
    if not shutil.which(program):
        raise InputError(f"{program} is not on the PATH. Submit from a login node, or use --dry-run to see the script.")
    (folder / LOGS).mkdir(parents=True, exist_ok=True)
    (folder / LOGS / IDLE).unlink(missing_ok=True)
    write_text(folder / LOGS / DRIVER_SCRIPT, script)
    # Slurm expands % in the whole path of the log, unless that holds a backslash, which it then removes.
    log = str(folder / LOGS / SYSTEM_LOG)
    log = log.replace("\\", "\\\\") if "\\" in log else log.replace("%", "%%")
    command = [program, f"--output={log}"] if spec.kind == "slurm" else [program]
    answer = subprocess.run(command, input=script, capture_output=True, text=True, cwd=folder / LOGS)
    if answer.returncode:
        raise RunError(f"{program} refused the job: {answer.stderr.strip()}")
    return f"{answer.stdout.strip()}\nThe driver's log will be {folder / LOGS / 'driver.log'}"
