"""What the engine asks of a cluster. The base class is one that someone else runs."""

import asyncio
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from cvdist.compat import dask as dask_compat


class Cluster:
    """Owns a Dask client, and says what the engine may assume of its workers."""

    scratch: Path | None = None  # a private folder that workers can read, where they share this machine
    shows_demand = True  # its scheduler may scale, or someone may watch its dashboard

    def __init__(self, client: Any) -> None:
        self.client = client

    def awaiting(self) -> str:
        return f"a worker to join the scheduler at {self.client.scheduler.address}"

    def is_complete(self, workers: int) -> bool:
        """False while more workers are expected at any moment."""
        return True

    def reaches_directly(self, worker: str) -> bool:
        """Whether data can skip the scheduler. Firewalls often hide other people's workers."""
        return urlsplit(worker).hostname == urlsplit(self.client.scheduler.address).hostname == "127.0.0.1"

    def saw(self, worker_names: list[str]) -> None:
        """The workers that are connected now."""

    def maintain(self) -> None:
        """Replace what has died. Called several times a second during a search."""

    def abandon_running_fits(self) -> None:
        """Free the cores of fits that nobody waits for any more, where the workers are ours to end."""

    def close(self, resumable: bool = False) -> None:
        self.client.close()


class JoblibBackend(NamedTuple):
    """The caller has chosen a joblib backend, which takes the place of a cluster."""

    workers: int


Finder = Callable[[], Cluster | JoblibBackend | None]  # None: this process


def active_cluster() -> Cluster | None:
    """The cluster of the caller's own `distributed.Client`, if there is one."""
    if "distributed" not in sys.modules or dask_compat.may_be_in_task():
        return None  # tasks that wait for tasks of their own can fill the cluster for ever
    from distributed import default_client

    try:
        client = default_client()
    except ValueError:
        return None
    usable = client.status == "running" and not client.asynchronous and dask_compat.is_answering(client)
    return Cluster(client) if usable else None


def mute_loop_of(loop: Any, loggers: tuple[str, ...]) -> Callable[[], None]:
    """Drop what Dask logs from one event loop of ours, and nobody else's. Returns the function that undoes it."""

    def is_someone_elses(_: logging.LogRecord) -> bool:
        try:
            return asyncio.get_running_loop() is not loop.asyncio_loop
        except RuntimeError:
            return True

    def unmute() -> None:
        for name in loggers:
            logging.getLogger(f"distributed.{name}").removeFilter(is_someone_elses)

    for name in loggers:
        logging.getLogger(f"distributed.{name}").addFilter(is_someone_elses)
    return unmute
