"""Worker launchers on other machines, each replaced when it ends."""

import asyncio
import logging
import sys
import time
from collections.abc import Callable
from typing import Any, Protocol

from cvdist.cluster.managed import ManagedCluster
from cvdist.errors import RunError

logger = logging.getLogger(__name__)

GONE_SECONDS = 5  # a launcher restarts its workers at once, so a longer absence means that it has ended
ASK_SECONDS = 10
MAX_FAILED_STARTS = 3


class Starter(Protocol):
    """Starts one worker launcher: a batch job, or an SSH login."""

    async def start(self) -> None: ...

    async def has_ended(self) -> str | None:
        """Asked while its workers have yet to connect. Returns what is known of why."""

    async def close(self) -> None: ...


class RemoteCluster(ManagedCluster):
    """Owns one `Starter` for each remote launcher, and makes a new one when that launcher has gone."""

    def launch(self, starters: dict[str, Callable[[], Starter]]) -> None:
        self._seen: dict[str, float] = {}
        self._failures: dict[str, str] = {}
        self._size = len(starters)

        async def start_all() -> None:
            self._keepers = [asyncio.create_task(self._keep(name, make)) for name, make in starters.items()]

        self.client.sync(start_all)

    def saw(self, worker_names: list[str]) -> None:
        super().saw(worker_names)
        self._seen.update({name.partition(":")[0]: time.monotonic() for name in worker_names})

    def maintain(self) -> None:
        if len(self._failures) == self._size:
            raise RunError(f"No worker could be started. {next(iter(self._failures.values()))}")

    async def _keep(self, name: str, make: Callable[[], Starter]) -> None:
        failed_starts = 0
        while failed_starts < MAX_FAILED_STARTS:
            self._seen.pop(name, None)
            starter = make()
            starting = asyncio.ensure_future(starter.start())
            try:
                await asyncio.shield(starting)
                failure = await self._outlast(name, starter)
            except Exception as error:
                failure = f"{name}: {error or type(error).__name__}"
            finally:
                await asyncio.wait([starting], timeout=2)  # a job that is being submitted must be cancelled too
                try:
                    await starter.close()
                except Exception as error:
                    logger.warning("Could not cancel %s, which ends by itself once the driver has: %r", name, error)
            failed_starts = failed_starts + 1 if failure else 0
            await asyncio.sleep(failed_starts)
        self._failures[name] = failure or ""
        if len(self._failures) < self._size:
            print(f"Going on without a worker that fails to start. {failure}", file=sys.stderr, flush=True)

    async def _outlast(self, name: str, starter: Starter) -> str | None:
        """Wait for a launcher to end. Returns the reason if it never worked."""
        asked = time.monotonic()
        while True:
            await asyncio.sleep(0.5)
            self.saw([str(worker.name) for worker in self.scheduler.workers.values()])
            now = time.monotonic()
            if name in self._seen:
                if now - self._seen[name] > GONE_SECONDS:
                    return None
            elif now - asked > ASK_SECONDS:
                asked = now
                if reason := await starter.has_ended():
                    return f"{name}: {reason}"

    def close(self, resumable: bool = False) -> None:
        async def stop_all() -> Any:
            for keeper in self._keepers:
                keeper.cancel()
            return await asyncio.gather(*self._keepers, return_exceptions=True)

        try:
            self.client.sync(stop_all, callback_timeout=3 if resumable else 30)
        except Exception as error:
            logger.info("Not every worker was cancelled. They end by themselves once the driver has: %r", error)
        super().close()
