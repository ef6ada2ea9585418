"""What `cvdist submit` writes for Kubernetes and the batch systems. Their commands are run as processes."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import kubernetes_validate
import psutil
import pytest
import yaml

from cvdist import InputError
from cvdist.cluster import credentials
from cvdist.cluster.managed import reachable_host
from cvdist.job.spec import read_job
from cvdist.job.submit import submit
from tests.cluster.system import free_port
from tests.commands import command, fits, outcome, summary, wait_until, write_job

KUBERNETES = '[cluster]\nkind = "kubernetes"\nimage = "example/cvdist:1"\nworkers = 2\nname = "My \'job\': $(x)"\n'


@pytest.mark.slow
def test_kubernetes_manifests_are_valid_and_their_commands_run_restart_and_end(tmp_path, undisturbed):
    job = write_job(tmp_path / "source", params="seconds = 0.3", extra=KUBERNETES)
    printed = command("submit", job, "--out", "my runs/$(HOME) a", "--dry-run").stdout
    resources = list(yaml.safe_load_all(printed))
    for resource in resources:
        kubernetes_validate.validate(resource, "1.33", strict=True)
    secret, config, service, driver, workers = resources
    assert "PRIVATE KEY" not in printed and secret["stringData"] == {"credentials.json": "<made on submit>"}
    assert workers["spec"]["parallelism"] == 2
    assert service["spec"]["selector"].items() <= driver["spec"]["template"]["metadata"]["labels"].items()

    # Lay out what the pods would have mounted.
    mounts, port = tmp_path / "mounts", free_port()
    for name in ("job", "data", "credentials"):
        (mounts / name).mkdir(parents=True)
    (items,) = (
        each["configMap"]["items"] for each in driver["spec"]["template"]["spec"]["volumes"] if "configMap" in each
    )
    for item in items:
        (mounts / "job" / item["path"]).write_bytes(base64.b64decode(config["binaryData"][item["key"]]))
    shutil.copy(job.with_name("table.csv"), mounts / "data")
    (mounts / "credentials" / "credentials.json").write_text(json.dumps(credentials.create()))

    def here(word):
        word = word.replace("$$", "$").replace(f"{service['metadata']['name']}:8786", f"127.0.0.1:{port}")
        return (
            sys.executable
            if word == "python"
            else f"{mounts}{word}"
            if word.startswith(("/job", "/data", "/cred"))
            else word
        )

    def pod(resource):
        spec = resource["spec"]["template"]["spec"]
        (container,) = spec["containers"]
        assert spec["securityContext"]["runAsNonRoot"] and container["resources"]["requests"]["cpu"]
        given = {each["name"]: here(each.get("value", "127.0.0.1")) for each in container["env"]}
        started.append(
            subprocess.Popen(
                list(map(here, container["command"])), env={**os.environ, **given, "CVDIST_PORT": str(port)}
            )
        )
        return started[-1]

    started = []
    try:
        worker_pods, first = [pod(workers), pod(workers)], pod(driver)
        wait_until(lambda: len(fits(job)) >= 10)
        first.kill()
        first.wait()
        assert pod(driver).wait(120) == 0
        assert [each.wait(15) for each in worker_pods] == [0, 0]
    finally:
        for process in started:
            process.kill()
            process.wait()
    out = mounts / "data" / "my runs" / "$(HOME) a"
    assert outcome(out) == undisturbed and summary(out)["pairs"]["resumed"] > 0


def fake_program(folder, name, body):
    (folder / name).write_text(f"#!/bin/bash\n{body}\n")
    (folder / name).chmod(0o755)


def test_submit_hands_kubectl_fresh_credentials_on_standard_input(tmp_path, monkeypatch):
    fake_program(tmp_path, "kubectl", f'[ "$1" = get ] || cat > "{tmp_path}/applied"')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    said = submit(read_job(write_job(tmp_path, extra=KUBERNETES)), "runs/a", dry_run=False)
    secret = next(yaml.safe_load_all((tmp_path / "applied").read_text()))
    assert "PRIVATE KEY" in json.loads(secret["stringData"]["credentials.json"])["key"] and "PRIVATE" not in said


@pytest.mark.parametrize(
    ("kind", "program", "mark"), [("pbs", "qsub", "#PBS"), ("sge", "qsub", "#$"), ("lsf", "bsub", "#BSUB")]
)
def test_other_batch_scripts_keep_paths_whole_and_resubmit_when_time_is_up(kind, program, mark, tmp_path, monkeypatch):
    fake_program(tmp_path, program, f'cat > "{tmp_path}/submitted"')
    fake_program(
        tmp_path, "python", f"printf '%s\\n' \"$@\" > '{tmp_path}/arguments'; trap 'exit 75' TERM; sleep 20 & wait"
    )
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    folder = tmp_path / 'it\'s "odd"; $(touch x)'
    extra = f'[cluster]\nkind = "{kind}"\nqueue = "long"\ndriver_walltime = "11s"\npython = "{tmp_path}/python"'
    job = write_job(folder, extra=extra)
    submit(read_job(job), folder / "out", dry_run=False)
    script = (tmp_path / "submitted").read_text()
    (tmp_path / "submitted").unlink()
    assert f"{mark} -q long" in script
    assert subprocess.run(["bash", "-c", script], cwd=tmp_path).returncode == 75
    snapshot, *rest = (tmp_path / "arguments").read_text().splitlines()[-5:]
    assert rest == ["--out", str(folder / "out"), "--data-dir", str(folder)]
    assert snapshot.startswith(str(folder / "out" / "logs" / "job-"))
    assert (tmp_path / "submitted").read_text() == script and not (tmp_path / "x").exists()
    for resubmitted in (True, False):  # three attempts in a row that finish no fit are enough
        (tmp_path / "submitted").unlink()
        subprocess.run(["bash", "-c", script], cwd=tmp_path)
        assert (tmp_path / "submitted").exists() == resubmitted


def test_a_line_break_cannot_start_a_directive(tmp_path):
    with pytest.raises(InputError, match="one line"):
        read_job(write_job(tmp_path, extra='[cluster]\nkind = "slurm"\nqueue = "a\\ntouch x"'))
    job = read_job(write_job(tmp_path, extra='[cluster]\nkind = "slurm"'))
    with pytest.raises(InputError, match="line break"):
        submit(job, tmp_path / "a\n#SBATCH --exclusive", dry_run=True)


def test_a_missing_launcher_names_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask_jobqueue.slurm", None)
    with pytest.raises(InputError, match=r'pip install "\.\[jobqueue\]"'):
        submit(read_job(write_job(tmp_path, extra='[cluster]\nkind = "slurm"')), tmp_path / "out", dry_run=True)


def dry_run(tmp_path, cluster):
    return submit(read_job(write_job(tmp_path, extra=f"[cluster]\n{cluster}")), tmp_path / "out", dry_run=True)


@pytest.mark.parametrize(
    ("unit", "amount"), [("KB", "4000000"), ("MB", "4000"), ("GB", "4"), ('"GB"', "4"), (" m  # since May", "4000")]
)
def test_lsf_gets_memory_in_the_sites_unit_and_an_account_in_one_pair_of_quotes(unit, amount, tmp_path, monkeypatch):
    (tmp_path / "lsf.conf").write_text(f"LSF_UNIT_FOR_LIMITS={unit}\n")
    monkeypatch.setenv("LSF_ENVDIR", str(tmp_path))
    lines = dry_run(tmp_path, 'kind = "lsf"\naccount = "my lab"').splitlines()
    assert lines.count(f"#BSUB -M {amount}") == lines.count('#BSUB -P "my lab"') == 2


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ('kind = "slurm"\nwalltime = "30:00"', "must give hours, minutes and seconds"),
        ('kind = "kubernetes"\nimage = "a"\nnamespace = "Team_A"', "small letters"),
        ('kind = "lsf"\n[models.b]\nclass = "sklearn.linear_model.Ridge"\ngrid.alfa = [1]', "no parameter 'alfa'"),
    ],
)
def test_a_dry_run_refuses_what_the_cluster_would(cluster, message, tmp_path):
    with pytest.raises(InputError, match=message):
        dry_run(tmp_path, cluster)


def test_a_dry_run_checks_the_job_and_shows_the_worker_script_and_the_totals(tmp_path):
    printed = dry_run(tmp_path, 'kind = "pbs"\nworkers = 16\nprocesses = 8\nmemory = "2GB"\nwalltime = "3h"')
    assert printed.splitlines().count("#PBS -S /bin/bash") == 2
    assert "select=1:ncpus=8" in printed and "17 cores and 34 GB of memory, for up to 3 hours" in printed
    assert "/dev/null" not in printed.partition("exec >>")[0] and not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="no parameter 'sekonds'"):
        submit(
            read_job(write_job(tmp_path, params="sekonds = 1", extra='[cluster]\nkind = "pbs"')), tmp_path / "out", True
        )


def test_a_loopback_address_is_not_given_to_remote_workers(monkeypatch):
    interfaces = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "eth0": "10.1.2.3"}
    monkeypatch.setattr(socket, "gethostbyname", lambda name: "127.0.1.1")
    monkeypatch.setattr(psutil, "net_if_stats", lambda: dict.fromkeys(interfaces, SimpleNamespace(isup=True)))
    addresses = {name: [SimpleNamespace(family=socket.AF_INET, address=each)] for name, each in interfaces.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: addresses)
    assert reachable_host(None, None) == "10.1.2.3"
