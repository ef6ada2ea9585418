"""Against Debian's Grid Engine, on one node whose name resolves to 127.0.1.1."""

import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.cluster.system import needs
from tests.commands import COMMAND, fits, outcome, summary, wait_until, write_job

pytestmark = needs("sge_qmaster", "sge_execd", "qsub", "ip")
SCRIPT = Path(__file__).parents[2] / "scripts" / "local_grid_engine.sh"
CLUSTER = """[cluster]
kind = "sge"
workers = 2
processes = 2
memory = "1GB"
name = "1 my job"
ports = "9000-9010"
driver_walltime = "40s"
setup = ["echo from the setup"]
"""


@pytest.fixture
def inside():
    """Runs a command on the node."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            subprocess.run([SCRIPT, "start", folder], check=True)
            yield lambda *words: subprocess.run([f"{folder}/enter", *map(str, words)], capture_output=True, text=True)
        finally:
            subprocess.run([SCRIPT, "stop", folder])


def test_a_submitted_job_gets_its_slots_and_survives_a_deleted_worker_and_its_walltime(inside, tmp_path, undisturbed):
    def running(role):
        rows = [line.split() for line in inside("qstat", "-s", "r").stdout.splitlines()[2:]]
        return {row[0]: row[-1] for row in rows if f"my_job-{role}" in inside("qstat", "-j", row[0]).stdout}

    job, out = write_job(tmp_path / "a job", params="seconds = 1.5", extra=CLUSTER), tmp_path / "a job" / "out"
    submitted = inside(*COMMAND, "submit", job, "--out", out)
    assert "has been submitted" in submitted.stdout, submitted.stderr
    wait_until(lambda: len({line.split()[1] for line in fits(job)}) == 2)
    [(worker, slots)] = running("worker").items()
    listening = [line.split()[3] for line in inside("ss", "-ltnp").stdout.splitlines() if "python" in line]
    assert slots == "2" and len(listening) == 3 and all(9000 <= int(each.split(":")[1]) <= 9010 for each in listening)
    assert not any(each.startswith("127.0.1.1") for each in listening)
    inside("qdel", worker)
    wait_until(lambda: (out / "result.json").exists() and not inside("qstat").stdout, 200)
    assert outcome(out) == undisturbed and summary(out)["pairs"]["resumed"] > 0
    assert (out / "logs" / "driver.log").read_text().count("from the setup") > 1
    assert (out / "logs" / "driver-system.log").exists()
