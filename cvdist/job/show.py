"""`cvdist show`: the result of a finished run, or the progress of one that is live or dead."""

import json
import socket
import time
from pathlib import Path

from cvdist.engine import journal
from cvdist.engine.progress import say_seconds
from cvdist.errors import InputError
from cvdist.files import DRIVER_SCRIPT, LOGS
from cvdist.job.status import read_status
from cvdist.results import folder as run_folder

FRESH_SECONDS = 15  # some shared file systems keep locks to one machine, so a recent status counts too
_HEADLINES = {
    "running": "Running on {host} (process {pid}).",
    "dead": "Dead: the run on {host} ended without finishing. The same command resumes it.",
    "interrupted": "Interrupted. The same command resumes it.",
    "failed": "Failed: {error}",
}


def show(folder: Path, as_json: bool) -> str:
    status = read_status(folder)
    if status is None and (summary := run_folder.read_summary(folder)):
        return json.dumps({**summary, "state": "finished"}, indent=2) if as_json else str(run_folder.load(folder))
    if status is None and not journal.is_ours(folder):
        if (folder / LOGS / DRIVER_SCRIPT).exists():
            return json.dumps({"state": "queued"}) if as_json else f"Submitted, but not started. See {folder / LOGS}."
        raise InputError(f"{folder} is not a run folder.")
    status = status or {"state": "running", "host": socket.gethostname(), "pid": "unknown", "updated": 0}
    age = time.time() - status["updated"]
    elsewhere_and_fresh = status["host"] != socket.gethostname() and age < FRESH_SECONDS
    if status["state"] == "running" and not (journal.is_live(folder) or elsewhere_and_fresh):
        status["state"] = "dead"
    if as_json:
        return json.dumps(status, indent=2)
    lines = [_HEADLINES[status["state"]].format(**status)]
    if "line" in status:
        lines += [f"{status['line']} (as of {say_seconds(age)} ago)", ""]
        lines += [
            f"  {each['said']}  on the same {each['folds']} folds  {each['candidate']}" for each in status["leaders"]
        ]
    if (folder / run_folder.RESULT).exists():
        lines += ["", f"{run_folder.RESULT} in this folder is from an earlier run."]
    return "\n".join(lines)
