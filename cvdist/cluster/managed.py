"""A cluster whose scheduler runs in this process, behind this run's own TLS credentials."""

import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from typing import Any

from cvdist.cluster import credentials as tls
from cvdist.cluster.base import Cluster, mute_loop_of
from cvdist.cluster.spec import port_range
from cvdist.compat.dask import restart_threads_lost_in_a_fork, send_without_delay
from cvdist.errors import InputError, import_extra

_SCHEDULER_SETTINGS = {
    "distributed.scheduler.worker-ttl": None,  # a fit may hold the GIL for hours; TCP notices dead peers
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.no-workers-timeout": None,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "2s",
}
# Lost workers are routine here, and the engine says what they meant.
_NOISY_LOGGERS = ("scheduler", "core", "batched", "comm.tcp", "client", "gc", "http.proxy", "deploy.ssh")


class ManagedCluster(Cluster):
    """Owns a scheduler, its event loop, its client and the run's credentials."""

    def __init__(
        self,
        host: str,
        dashboard: bool,
        ports: str | None = None,
        credentials: tls.Credentials | None = None,
        work: Any = None,
    ) -> None:
        import dask
        from distributed import Client, Scheduler
        from distributed.utils import LoopRunner

        restart_threads_lost_in_a_fork()
        self.ports, self.shows_demand = ports, dashboard
        self.credentials = credentials or tls.create()
        security = tls.security_from(self.credentials)
        settings: dict[str, Any] = dict(_SCHEDULER_SETTINGS)
        if dashboard:
            import_extra("bokeh", "dashboard")
        else:
            settings["distributed.scheduler.http.routes"] = []

        async def start_scheduler() -> Any:
            scheduler = await Scheduler(
                host=host,
                port=_free_port(host, ports),
                protocol="tls",
                security=security,
                dashboard=dashboard,
                dashboard_address="127.0.0.1:0",
            )
            if not dashboard:
                scheduler.http_server.stop()
            return scheduler

        with ExitStack() as stack:
            work = work or stack.enter_context(
                tempfile.TemporaryDirectory(prefix="cvdist-", ignore_cleanup_errors=True)
            )
            self._runner = LoopRunner()
            self._runner.start()
            stack.callback(self._runner.stop)
            stack.callback(mute_loop_of(self._runner.loop, _NOISY_LOGGERS))
            with dask.config.set({**settings, "temporary-directory": str(work)}):
                self.scheduler = self._runner.run_sync(start_scheduler)
            stack.callback(self._runner.run_sync, self.scheduler.close, callback_timeout=2)
            self.address = self.scheduler.address
            client = Client(
                self.address, security=security, loop=self._runner.loop, set_as_default=False, direct_to_workers=True
            )
            stack.callback(client.close, timeout=1)
            super().__init__(client)
            send_without_delay(client.scheduler_comm, self.scheduler.client_comms[client.id])
            self._parts = stack.pop_all()
        if dashboard:
            link = f"http://127.0.0.1:{self.scheduler.http_server.port}/status"
            print(f"Dask dashboard: {link}", file=sys.stderr, flush=True)

    def saw(self, worker_names: list[str]) -> None:
        send_without_delay(*self.scheduler.stream_comms.values())

    def invitation(self) -> dict[str, Any]:
        """What a launcher reads from its standard input, so that no key touches a disk or a command line."""
        return {"address": self.address, "credentials": self.credentials, "ports": self.ports}

    def reaches_directly(self, worker: str) -> bool:
        return True

    def close(self, resumable: bool = False) -> None:
        with suppress(Exception):  # the run is over, and what is left ends with this process
            self._parts.close()


def _free_port(host: str, ports: str | None) -> int:
    for port in port_range(ports):
        with suppress(OSError), socket.create_server((host, port)):  # it is taken
            return port
    raise InputError(
        f"Cannot listen on {host}, on any port of {ports or 'this machine'}. Change host or ports in [cluster]."
    )


def reachable_host(host: str | None, interface: str | None) -> str:
    """The address at which workers on other machines find the driver."""
    from distributed.utils import get_ip_interface

    try:
        if interface or host:
            return get_ip_interface(interface) if interface else socket.gethostbyname(str(host))
        named = socket.gethostbyname(socket.gethostname())
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot tell where workers should reach this machine: {error}. Set host or interface in [cluster]."
        ) from error
    # Debian and Ubuntu give the host name a loopback address, which would lead each worker back to its own machine.
    return next(iter(_outward_addresses()), "127.0.0.1") if named.startswith("127.") else named


def _outward_addresses() -> list[str]:
    """Those of the interfaces that are up, the bridges of containers and virtual machines last."""
    import psutil

    up = [name for name, state in psutil.net_if_stats().items() if state.isup]
    up.sort(key=lambda name: name.startswith(("docker", "br-", "virbr", "cni", "tun", "tailscale")))
    addresses = (
        each.address for name in up for each in psutil.net_if_addrs().get(name, ()) if each.family == socket.AF_INET
    )
    return [address for address in addresses if not address.startswith(("127.", "169.254."))]


def launcher_arguments(name: str, processes: int, memory: int | None) -> list[str]:
    return ["--name", name, "--processes", str(processes), *(["--memory", str(memory)] if memory else [])]
