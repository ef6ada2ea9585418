"""Against a real one-node Slurm on loopback."""

import os
import stat
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cvdist.job.on_workers import LEAST_BYTES
from tests.cluster.system import free_port, needs
from tests.commands import command, fits, outcome, start, summary, wait_until, write_job

pytestmark = [*needs("slurmctld", "slurmd", "munged", "sbatch"), pytest.mark.xdist_group("slurm")]
SCRIPT = Path(__file__).parents[2] / "scripts" / "local_slurm.sh"
CLUSTER = '[cluster]\nkind = "slurm"\nworkers = 2\nmemory = "1GB"\nhost = "127.0.0.1"\nname = "my job; x"\n'


@pytest.fixture(scope="module", autouse=True)
def slurm():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, pytest.MonkeyPatch.context() as patch:
        os.chmod(folder, 0o755)
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        try:
            subprocess.run(
                [SCRIPT, "start", folder], check=True, env={**os.environ, "SLURM_TEST_PORT": str(free_port())}
            )
            yield
        finally:
            subprocess.run([SCRIPT, "stop", folder])


def jobs(role="", state="RUNNING,PENDING,COMPLETING"):
    lines = subprocess.check_output(["squeue", "-h", "-t", state, "-o", "%i|%j"], text=True).splitlines()
    return [line.split("|")[0] for line in lines if line.split("|")[1].startswith(f"my job; x-{role}")]


def test_a_submitted_job_survives_a_cancelled_worker_a_requeue_and_its_walltime(tmp_path, undisturbed):
    folder = tmp_path / 'it\'s a "job" $HOME %j'
    job, out = write_job(folder, params="seconds = 1.5", extra=CLUSTER), folder / "out"
    assert "Submitted batch job" in command("submit", job, "--out", out).stdout
    wait_until(lambda: fits(job) and len(jobs("worker", "RUNNING")) == 2)
    assert stat.S_IMODE((out / ".credentials.json").stat().st_mode) == 0o600
    (driver,), first_workers = jobs("driver"), jobs("worker")
    subprocess.run(["scancel", first_workers[0]], check=True)
    wait_until(lambda: set(jobs("worker", "RUNNING")) - set(first_workers))
    subprocess.run(["scontrol", "requeue", driver], check=True)
    wait_until(lambda: driver in jobs("driver", "PENDING"))
    before = len(fits(job))
    wait_until(lambda: len(fits(job)) >= before + 3)
    subprocess.run(["scancel", "--batch", "--signal=USR1", driver], check=True)  # what Slurm sends before the walltime
    wait_until(lambda: driver in jobs("driver", "PENDING"))
    wait_until(lambda: not jobs(), 150)
    assert outcome(out) == undisturbed and summary(out)["pairs"]["resumed"] >= 4
    assert not (out / ".credentials.json").exists()


def test_it_says_what_it_waits_for_times_out_and_releases_its_jobs(tmp_path):
    job = write_job(tmp_path, extra=CLUSTER + 'queue = "closed"\nworker_timeout = "3s"')
    said = command("run", job, "--out", tmp_path / "out", status=1).stderr
    assert "Waiting for 2 slurm worker jobs in queue closed" in said and "No worker came within 3 s" in said
    wait_until(lambda: not jobs(), 10)


def test_it_begins_with_the_one_worker_that_comes(tmp_path, undisturbed):
    job = write_job(tmp_path, extra=CLUSTER.replace("workers = 2", "workers = 4") + 'directives = ["--exclusive"]')
    command("run", job, "--out", tmp_path / "out")
    assert outcome(tmp_path / "out") == undisturbed and len({line.split()[1] for line in fits(job)}) == 1
    wait_until(lambda: not jobs(), 10)


def test_a_queue_that_does_not_exist_is_reported(tmp_path):
    job = write_job(tmp_path, extra=CLUSTER + 'queue = "nowhere"')
    assert "invalid partition" in command("submit", job, "--out", tmp_path / "out", status=1).stderr.lower()
    assert "invalid partition" in command("run", job, "--out", tmp_path / "out", status=1).stderr.lower()


def parquet_job(folder, cluster):
    table = pd.DataFrame(np.random.default_rng(0).random((300_000, 10))).add_prefix("x")
    table.to_parquet(folder / "large.parquet")
    model = '[models.m]\nclass = "sklearn.linear_model.Ridge"\ngrid.alpha = [1, 1e4]\n'
    (folder / "job.toml").write_text(f'[data]\npath = "large.parquet"\ntarget = "x0"\n{model}{cluster}')
    return folder / "job.toml"


def test_a_large_parquet_table_is_read_by_a_worker_job(tmp_path):
    job = parquet_job(tmp_path, CLUSTER)
    assert (tmp_path / "large.parquet").stat().st_size > LEAST_BYTES
    command("run", job, "--out", tmp_path / "there")
    command("run", job, "--out", tmp_path / "here", "--workers", 1)
    assert outcome(tmp_path / "there") == outcome(tmp_path / "here")
    wait_until(lambda: not jobs(), 10)


def test_a_parquet_table_that_waits_for_its_reader_holds_the_folder_and_hears_of_a_bad_queue(tmp_path):
    job, out = parquet_job(tmp_path, CLUSTER + 'queue = "closed"'), tmp_path / "out"
    with start("run", job, "--out", out) as first:
        try:
            wait_until(jobs)
            assert "Another run is using" in command("run", job, "--out", out, status=2).stderr
            assert command("show", out).stdout.startswith("Running")
        finally:
            first.terminate()
    wait_until(lambda: not jobs(), 10)
    job.write_text(job.read_text().replace("closed", "nowhere"))
    assert "invalid partition" in command("run", job, "--out", out, status=1).stderr.lower()
