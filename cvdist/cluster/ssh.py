"""Workers on a list of hosts.

This is a launcher of the kind that distributed's SSH cluster is made of. Its stock worker launcher can pass TLS
keys only on the remote command line, where other users can read them, so ours sends them on standard input.
"""

import asyncio
import json
import shlex
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from distributed.deploy.ssh import Process

from cvdist.cluster.managed import launcher_arguments, reachable_host
from cvdist.cluster.remote import RemoteCluster
from cvdist.cluster.spec import ClusterSpec
from cvdist.errors import import_extra


class _Host(Process):
    def __init__(self, host: str, options: dict[str, Any], command: list[str], invitation: str) -> None:
        super().__init__()
        self.host, self.options, self.command, self.invitation = host, options, command, invitation

    async def start(self) -> None:
        self.connection = await import_extra("asyncssh", "ssh").connect(self.host, **self.options)
        self.proc = await self.connection.create_process(shlex.join(self.command), stdout="/dev/null", errors="replace")
        self.proc.stdin.write(self.invitation)
        self.said = ""
        self.listener = asyncio.create_task(self._listen())
        await super().start()

    async def _listen(self) -> None:
        """Unread output would fill the channel and block the fits that print it."""
        with suppress(Exception):  # the connection has closed, which `has_ended` reports
            while text := await self.proc.stderr.read(65536):
                self.said = (self.said + text)[-500:]

    async def has_ended(self) -> str | None:
        if self.proc.returncode is None:
            return None
        return f"{self.host} said: {self.said.strip()}"

    async def close(self) -> None:
        if self.connection:
            self.connection.close()  # the launcher ends with its login


class HostListCluster(RemoteCluster):
    """Keeps one worker launcher running on each host, over SSH."""

    def __init__(self, spec: ClusterSpec, base: Path, dashboard: bool) -> None:
        import_extra("asyncssh", "ssh")
        super().__init__(reachable_host(spec.host, spec.interface), dashboard, spec.ports)
        self._hosts = spec.hosts
        options = {
            "username": spec.username,
            "port": spec.port,
            "client_keys": spec.key and [str(base / Path(spec.key).expanduser())],
            "known_hosts": spec.known_hosts and str(base / Path(spec.known_hosts).expanduser()),
            "connect_timeout": 30,
        }
        options = {name: value for name, value in options.items() if value}
        workers, launchers = spec.workers or len(spec.hosts), {}
        for number, host in enumerate(spec.hosts[:workers]):
            name, share = f"host-{number}", len(range(number, workers, len(spec.hosts)))
            command = [spec.python or sys.executable, "-P", "-m", "cvdist.cluster.worker_launcher"]
            command += launcher_arguments(name, share, spec.memory)
            launchers[name] = partial(_Host, host, options, command, json.dumps(self.invitation()) + "\n")
        self.launch(launchers)  # type: ignore[arg-type]

    def awaiting(self) -> str:
        return f"workers on {', '.join(self._hosts)} to connect to {self.address}"
