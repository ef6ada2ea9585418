"""Against a real one-node Kubernetes, with the image that deploy/Dockerfile builds."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from tests.cluster.system import needs
from tests.commands import COMMAND, summary, wait_until, write_job

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "scripts" / "local_kubernetes.sh"
HOME = Path(os.environ.get("KUBERNETES_HOME", ROOT / ".venv-kubernetes"))
# Each pod asks for a core, and the node may have only two.
CLUSTER = '[cluster]\nkind = "kubernetes"\nimage = "localhost/cvdist:test"\nworkers = 1\nmemory = "700MB"\n'
pytestmark = [*needs("containerd", "runc", str(HOME / "programs" / "bin" / "kubelet")), pytest.mark.timeout(900)]


@pytest.fixture
def node():
    folder = tempfile.mkdtemp(prefix="k")  # short, for the paths of sockets
    try:
        subprocess.run([SCRIPT, "start", folder], check=True)
        yield Path(folder)
    finally:
        subprocess.run([SCRIPT, "stop", folder])
        shutil.rmtree(folder, ignore_errors=True)


def test_a_run_survives_a_deleted_worker_a_deleted_driver_and_a_candidate_that_exhausts_its_pod(node, tmp_path):
    def inside(*words):
        return subprocess.run([node / "enter", *map(str, words)], capture_output=True, text=True, check=True).stdout

    def listed(kind, role):
        found = json.loads(inside("kubectl", "get", kind, "-o", "json"))["items"]
        return [each for each in found if f"-{role}" in each["metadata"]["name"]]

    def saved():
        return sum(path.read_text().count('"outcomes"') for path in out.glob("journal/*.jsonl"))

    job, out = write_job(tmp_path, candidates=6, extra=CLUSTER), node / "volume" / "runs" / "a"
    lines = [line for line in job.read_text().splitlines() if not line.startswith("params")]
    settings = 'params = { seconds = 1, how = "hog", bad = 0.4 }\n[cluster]'
    job.write_text("\n".join(lines).replace("[cluster]", settings))
    shutil.copy(tmp_path / "table.csv", node / "volume")
    inside(*COMMAND, "submit", job, "--out", "runs/a")
    for role, count in (("worker", 3), ("driver", 8)):
        wait_until(lambda count=count: saved() >= count, 180)
        inside("kubectl", "delete", "pod", "--wait=false", listed("pods", role)[0]["metadata"]["name"])
    wait_until(
        lambda: all(listed("jobs", role)[0]["status"].get("completionTime") for role in ("driver", "worker")), 500
    )
    pairs = pd.read_csv(out / "pairs.csv")
    assert pairs.groupby("candidate")["status"].unique().map(list).tolist() == [["ok"]] * 4 + [["crashed"], ["ok"]]
    assert "memory" in pairs["error"].dropna().iloc[0] and summary(out)["pairs"]["resumed"] >= 8
    assert summary(out)["best"]["params"] == {"shrink": 0}
