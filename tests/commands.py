"""Running the real command, and watching real processes."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

COMMAND = [sys.executable, "-m", "cvdist"]


def command(*words, status=0, **keywords):
    pipes = {"input": "", "capture_output": True, "encoding": "utf-8", "errors": "replace"}
    done = subprocess.run([*COMMAND, *map(str, words)], timeout=240, **pipes, **keywords)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr and "Shared work failed" not in done.stderr
    return done


def start(*words, **keywords):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, words)], **pipes, **keywords)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.03)
    return found


def family_of(pid):
    return psutil.Process(pid).children(recursive=True)


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def write_job(folder, candidates=8, params="", extra="", name="job.toml"):
    """A job for `estimators.Model`, which lies beside it under another name and logs its fits."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "table.csv").exists():
        rng = np.random.default_rng(0)
        X = rng.normal(size=(100, 3))
        pd.DataFrame(X, columns=list("abc")).assign(y=X @ [1, 2, 3] + rng.normal(size=100)).to_csv(
            folder / "table.csv", index=False
        )
        shutil.copy(Path(__file__).with_name("estimators.py"), folder / "beside.py")
    log = json.dumps(str(folder / "fits.log"))
    (folder / name).write_text(f"""
[data]
path = "table.csv"
target = "y"
[models.mine]
class = "beside.Model"
params = {{ log = {log}{params and ", " + params} }}
grid = {{ shrink = {[number / 10 for number in range(candidates)]} }}
{extra}
""")
    return folder / name


def fits(job):
    log = Path(job).with_name("fits.log")
    return log.read_text().splitlines() if log.exists() else []


def summary(out):
    return json.loads((Path(out) / "result.json").read_text(encoding="utf-8"))


def outcome(out):
    """What must be the same however a run went."""
    pairs = pd.read_csv(Path(out) / "pairs.csv", dtype=str)[["candidate", "fold", "status", "score"]]
    return pairs.to_csv(), summary(out)["best"], summary(out)["test"], (Path(out) / "cv_predictions.csv").read_text()
