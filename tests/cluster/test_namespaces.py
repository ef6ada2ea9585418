"""A scheduler and two workers on hosts of their own, joined by a bridge. One link is cut during the run."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pandas as pd

from tests.cluster.system import needs
from tests.commands import COMMAND, outcome, wait_until, write_job

pytestmark = needs("ip", "unshare", "mount")
ADDRESSES = {"hub": "10.77.0.1", "a": "10.77.0.2", "b": "10.77.0.3"}  # they exist only inside the namespaces


def ip(*words):
    subprocess.run(["ip", *words], check=True)


def test_a_cut_link_costs_only_time(tmp_path, undisturbed):
    job, out = write_job(tmp_path / "job", params="seconds = 0.4"), tmp_path / "job" / "out"
    job.write_text(job.read_text().replace(str(job.with_name("fits.log")), str(tmp_path / "fits.log")))
    space = {host: f"cvdist{os.getpid()}{host}" for host in ADDRESSES}
    with ExitStack() as stack:
        for name in space.values():
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
            ip("-n", name, "link", "set", "lo", "up")
        ip("-n", space["hub"], "link", "add", "eth0", "type", "bridge")
        for host in "ab":
            ip(
                "-n",
                space["hub"],
                "link",
                "add",
                f"to-{host}",
                "type",
                "veth",
                "peer",
                "name",
                "eth0",
                "netns",
                space[host],
            )
            ip("-n", space["hub"], "link", "set", f"to-{host}", "master", "eth0", "up")
        for host, address in ADDRESSES.items():
            ip("-n", space[host], "address", "add", f"{address}/24", "dev", "eth0")
            ip("-n", space[host], "link", "set", "eth0", "up")

        def launch(host, *words, blind=False):
            hide = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', job.parent] * blind
            quick = {**os.environ, "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "12s"}
            with (tmp_path / f"{host}.log").open("a") as log:
                process = subprocess.Popen(
                    ["ip", "netns", "exec", space[host], *hide, *words], cwd=tmp_path, env=quick, stderr=log
                )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        def dask(host, *words):
            where = ["--host", ADDRESSES[host], "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            launch(host, sys.executable, "-m", "dask", *words, *where, blind=True)

        scheduler = f"tcp://{ADDRESSES['hub']}:8786"
        dask("hub", "scheduler")
        for host in "ab":
            dask(host, "worker", scheduler, "--nthreads", "1", "--no-nanny")
        run = launch("hub", *COMMAND, "run", job, "--out", out, "--scheduler", scheduler)

        def fits_by_worker():
            log = tmp_path / "fits.log"
            return pd.Series(
                [line.split()[1] for line in log.read_text().splitlines()] if log.exists() else []
            ).value_counts()

        wait_until(lambda: (fits_by_worker() >= 4).sum() == 2)
        ip("-n", space["hub"], "link", "set", "to-b", "down")
        assert run.wait(200) == 0, (tmp_path / "hub.log").read_text()[-3000:]
    assert outcome(out) == undisturbed
    workers = pd.read_csv(out / "pairs.csv")["worker"].str.extract(r"(10[\d.]+):")[0].value_counts()
    assert workers[ADDRESSES["a"]] > 2 * workers[ADDRESSES["b"]] > 0
