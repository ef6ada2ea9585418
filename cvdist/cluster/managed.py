"""A cluster whose scheduler runs in this process, behind this run's own TLS credentials."""

import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from typing import Any

from cvdist.cluster import credentials as tls
from cvdist.cluster.base import Cluster, mute_loop_of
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
        self, host: str, dashboard: bool, port: int = 0, credentials: tls.Credentials | None = None, work: Any = None
    ) -> None:
        import dask
        from distributed import Client, Scheduler
        from distributed.utils import LoopRunner

        restart_threads_lost_in_a_fork()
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
                port=port,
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
        return {"address": self.address, "credentials": self.credentials}

    def reaches_directly(self, worker: str) -> bool:
        return True

    def close(self, resumable: bool = False) -> None:
        with suppress(Exception):  # the run is over, and what is left ends with this process
            self._parts.close()


def reachable_host(host: str | None, interface: str | None) -> str:
    """The address at which workers on other machines find the driver."""
    from distributed.utils import get_ip_interface

    try:
        return get_ip_interface(interface) if interface else socket.gethostbyname(host or socket.gethostname())
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot tell where workers should reach this machine: {error}. Set host or interface in [cluster]."
        ) from error


def launcher_arguments(name: str, processes: int, memory: int | None) -> list[str]:
    return ["--name", name, "--processes", str(processes), *(["--memory", str(memory)] if memory else [])]
