"""Against a real sshd on loopback."""

import os
import shutil
import socket
import subprocess

import pytest

from tests.cluster.system import free_port, needs
from tests.commands import command, family_of, fits, living, outcome, start, wait_until, write_job

pytestmark = needs("sshd", "ssh-keygen")


@pytest.fixture
def sshd(tmp_path):
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True)
    port = free_port()
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    settings = [
        f"ListenAddress=127.0.0.1:{port}",
        f"HostKey={tmp_path}/host",
        f"AuthorizedKeysFile={tmp_path}/user.pub",
    ]
    settings += ["StrictModes=no", "PasswordAuthentication=no", "PidFile=none", "UsePAM=yes"]
    # Other BLAS kernels than the local run's would round differently.
    blas = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("OPENBLAS_")]
    settings.append(f"SetEnv=CVDIST_TEST=1 {' '.join(blas)}")
    os.makedirs("/run/sshd", exist_ok=True)
    server = subprocess.Popen([shutil.which("sshd"), "-D", "-f", "/dev/null", *(f"-o{each}" for each in settings)])

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listening)
        yield (
            server,
            f'[cluster]\nkind = "ssh"\nhosts = ["127.0.0.1", "127.0.0.1"]\nhost = "127.0.0.1"\n'
            f'port = {port}\nkey = "user"\n',
        )
    finally:
        server.terminate()
        server.wait()


def test_a_run_over_ssh_is_killed_leaves_no_worker_and_resumes(sshd, tmp_path, undisturbed):
    server, cluster = sshd
    job = write_job(tmp_path, params="seconds = 0.2", extra=cluster + 'known_hosts = "known"')
    run = start("run", job, "--out", tmp_path / "out")
    wait_until(lambda: len({line.split()[1] for line in fits(job)}) == 2)
    remote = family_of(server.pid)
    assert not any("KEY" in " ".join(each.cmdline()) for each in remote)
    run.kill()
    run.communicate()
    wait_until(lambda: not living(remote), 10)
    command("run", job, "--out", tmp_path / "out")
    assert outcome(tmp_path / "out") == undisturbed
    wait_until(lambda: not living(family_of(server.pid)), 10)


def test_an_unknown_host_key_is_refused(sshd, tmp_path):
    (tmp_path / "nobody").write_text("")
    job = write_job(tmp_path, extra=sshd[1] + 'known_hosts = "nobody"')
    assert "key is not trusted" in command("run", job, "--out", tmp_path / "out", status=1).stderr
