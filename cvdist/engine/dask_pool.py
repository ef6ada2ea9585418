"""Running batches on a Dask cluster.

Every task is pinned to its worker. So Dask never retries a task that killed one, and the driver decides what
a loss means. All waiting happens on the client's event loop: a worker that hangs delays no other.
"""

import asyncio
import logging
import os
import pickle
import queue
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

from distributed import KilledWorker
from sklearn import get_config

from cvdist.cluster.base import Cluster
from cvdist.engine import package_check
from cvdist.engine.delivery import Delivery
from cvdist.engine.demand import Backlog, Demand
from cvdist.engine.pinned_tasks import PinnedTasks, Submission
from cvdist.engine.pool import Event, Slot
from cvdist.engine.remote_table import RemoteTable
from cvdist.engine.worker_wait import DYING_AT_THE_TABLE, POLL_SECONDS, WorkerWait
from cvdist.errors import InputError, RunError
from cvdist.pairs import Batch, Reply, RoundInputs, SearchData
from cvdist.usercode import Sources
from cvdist.worker import captured_warnings
from cvdist.worker.held_code import HeldCode
from cvdist.worker.state import Context

logger = logging.getLogger(__name__)

STUCK_SECONDS = 5  # how long a paused worker may sit on our tasks
ALL_PAUSED_SECONDS = 30
MAX_FAILED_DELIVERIES = 4


def _by_value() -> Callable[..., Any]:
    def cvdist_task(name: str, *arguments: Any) -> Any:  # local, so that the scheduler needs no cvdist
        from importlib import import_module

        return getattr(import_module("cvdist.worker.tasks"), name)(*arguments)

    return cvdist_task


@dataclass
class _Link:
    """Our dealings with one worker."""

    threads: int
    state: Any = None
    payloads_sent: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    running: set[asyncio.Task[None]] = field(default_factory=set)
    latest: dict[int, Submission] = field(default_factory=dict)  # by slot, of its last unfinished batch
    usable_at: float = 0.0  # when it was last seen able to work
    paused: bool = False
    is_retiring: bool = False


class DaskPool:
    """Owns one search's tasks on a Dask cluster, and the payloads that each worker needs for them."""

    def __init__(self, cluster: Cluster, data: SearchData, sources: Sources, worker_timeout: float) -> None:
        self._cluster, self._client, self._idle = cluster, cluster.client, WorkerWait(cluster, worker_timeout)
        self._tasks, self._task = PinnedTasks(cluster.client), _by_value()
        here = (list(sys.path), os.getcwd(), dict(os.environ)) if cluster.scratch else ()
        self._context = pickle.dumps(Context(get_config(), captured_warnings.pack_filters(), sources, *here))
        self._delivery = Delivery(cluster, self._tasks.new_key, self._call)
        self._demand = Demand(cluster.client, self._tasks.name) if cluster.shows_demand else None
        self._packages = package_check.PackageCheck(sources)
        self._links: dict[str, _Link] = {}
        self._refused: set[str] = set()
        self._threads: dict[str, int] = {}  # of the workers that can be used
        self._slots: list[Slot] = []
        self._events: queue.SimpleQueue[Event | BaseException | None] = queue.SimpleQueue()
        self._failed_deliveries: Counter[str] = Counter()
        self._watcher: Any = None
        self._in_flight = 0
        X = None if isinstance(data.X, RemoteTable) else data.X
        self._delivery.add(replace(data, X=X, scorer=HeldCode(data.scorer), inspect=HeldCode(data.inspect)))
        if X is None and data.X is not None:
            self._delivery.add_from_workers(data.X.gathered)

    def add(self, inputs: RoundInputs) -> None:
        self._delivery.add(HeldCode(inputs))
        if self._watcher is None:
            if not self._cluster.scratch:
                self._packages.learn(inputs.candidates.values())
            self._client.sync(self._look_around, first=True)
            self._watcher = asyncio.run_coroutine_threadsafe(self._watch(), self._client.loop.asyncio_loop)
        self._idle.reset()

    def slots(self) -> list[Slot]:
        return self._slots

    def count_workers(self) -> int:
        return len(self._threads)

    def submit(self, slot: Slot, batch: Batch) -> None:
        self._in_flight += 1
        self._client.loop.add_callback(self._run, slot, batch)

    def show(self, backlog: Backlog | None) -> None:
        if self._demand and backlog:
            self._demand.show(backlog, has_workers=bool(self._links))
        elif self._demand:
            self._demand.clear()

    def wait(self) -> list[Event]:
        self._cluster.maintain()
        arrived = []
        with suppress(queue.Empty):
            arrived.append(self._events.get(timeout=POLL_SECONDS))
            while True:
                arrived.append(self._events.get_nowait())
        events = [each for each in arrived if isinstance(each, Event)]
        self._in_flight -= len(events)
        for failure in (each for each in arrived if isinstance(each, BaseException)):
            if not events:
                raise failure
            self._events.put(failure)  # finished work is saved first
        if self._slots or self._in_flight or events:
            self._idle.reset()
        else:
            self._mind_the_wait()
        return events

    def _mind_the_wait(self) -> None:
        paused = [name for name, link in list(self._links.items()) if link.paused and not link.is_retiring]
        if paused and self._idle.seconds > min(ALL_PAUSED_SECONDS, self._idle.timeout):
            raise RunError(
                f"Every worker is paused because its memory is nearly full ({', '.join(paused)}). A fit may be "
                "leaking. Restart the workers or give them more memory, or set fit_timeout, which runs fits in "
                "child processes."
            )
        self._idle.check()

    def close(self) -> None:
        if self._watcher is not None:
            self._watcher.cancel()
        with suppress(Exception):  # the scheduler may be gone
            self._client.sync(self._let_go, callback_timeout=2)
        self.show(None)
        self._delivery.close()
        if self._in_flight:
            self._cluster.abandon_running_fits()

    # Everything below runs on the client's event loop.

    async def _let_go(self) -> None:
        for address in list(self._links):
            self._drop(address)
        await asyncio.sleep(0)
        self._tasks.release_all()

    async def _watch(self) -> None:
        try:
            while True:
                settled = self._links and self._cluster.is_complete(len(self._links))
                await asyncio.sleep((POLL_SECONDS if settled else 0.02) + len(self._links) / 1000)
                await self._look_around()
        except Exception as error:
            self._events.put(RunError(f"Lost the connection to the Dask scheduler ({error!r}). Run again to resume."))

    async def _look_around(self, first: bool = False) -> None:
        if self._client.status != "running":
            raise ConnectionError(f"the client is {self._client.status}")
        workers = (await self._client.scheduler.identity(n_workers=-1))["workers"]
        now = time.monotonic()
        for address in self._links.keys() - workers.keys():
            logger.info("The worker %s has left.", address)
            self._drop(address)
        arrivals = [address for address in workers if address not in self._links and address not in self._refused]
        if first and arrivals and not self._cluster.scratch:
            await self._packages.insist(self._client, arrivals)
        for address in arrivals:
            self._links[address] = _Link(workers[address]["nthreads"], usable_at=now)
            if not first and not self._cluster.scratch:
                self._refused.add(address)  # until vetted
                self._client.loop.add_callback(self._vet, address)
        for address, link in self._links.items():
            link.paused = workers[address]["status"] != "running"
            link.is_retiring = workers[address]["status"].startswith("closing")
            if not link.paused or workers[address]["metrics"].get("task_counts", {}).get("executing"):
                link.usable_at = now
            elif now - link.usable_at > STUCK_SECONDS:
                for task in link.running:
                    task.cancel()
        self._cluster.saw([str(worker["name"]) for worker in workers.values()])
        self._publish_slots()

    async def _vet(self, address: str) -> None:
        try:
            await self._packages.insist(self._client, [address])
        except InputError as problem:
            if self._slots:
                warnings.warn(f"A late worker is left out. {problem}", stacklevel=1)
            else:
                self._events.put(problem)
        else:
            self._refused.discard(address)
            self._publish_slots()

    def _publish_slots(self) -> None:
        usable = {n: link.threads for n, link in self._links.items() if not link.paused and n not in self._refused}
        if usable != self._threads:
            self._threads = usable
            slots = (Slot(name, at, can_queue=True) for name, count in usable.items() for at in range(count))
            self._slots = sorted(slots, key=attrgetter("number"))  # so that a few pairs are spread over the workers
            self._events.put(None)

    def _drop(self, address: str) -> None:
        link = self._links.pop(address)
        for task in link.running:
            task.cancel()
        if link.state is not None:
            self._tasks.release(link.state)

    async def _call(self, worker: str, name: str, *arguments: Any) -> Any:
        future = self._tasks.submit(worker, self._task, name, *arguments)
        try:
            return await future
        finally:
            self._tasks.release(future)

    async def _state(self, worker: str, link: _Link) -> Any:
        async with link.lock:
            unsent = self._delivery.payloads[link.payloads_sent :]
            if new := [await self._delivery.form_for(worker, each) for each in unsent]:
                previous = link.state
                link.state = self._tasks.submit(worker, self._task, "add_payloads", previous or self._context, *new)
                link.payloads_sent += len(new)
                if previous is not None:
                    self._tasks.release(previous)
            return link.state

    async def _run(self, slot: Slot, batch: Batch) -> None:
        link, task = self._links.get(slot.worker), asyncio.current_task()
        if link is None or task is None:
            self._events.put(Event(slot, batch, Reply()))
            return
        link.running.add(task)
        submitted, future, reply = None, None, None
        try:
            state = await self._state(slot.worker, link)
            waits = batch.takes_turns and link.threads > 1 and slot.number in link.latest
            earlier = await link.latest[slot.number] if waits else None
            submitted = self._tasks.submit_batch(slot.worker, state, pickle.dumps(batch), earlier)
            link.latest[slot.number] = submitted
            future = await submitted
            *outcomes, reply = map(pickle.loads, await future)
            reply.outcomes += outcomes
        except (asyncio.CancelledError, CancelledError, KilledWorker, OSError) as error:
            if future is None:  # no fit began, so none is under suspicion
                reply = self._failed_delivery(slot.worker, error)
            if not link.paused and self._links.get(slot.worker) is link:  # start afresh, should it still be there
                link.running.discard(task)
                self._drop(slot.worker)
                self._publish_slots()
        except Exception as error:
            reply = Reply(raised=error)
        finally:
            link.running.discard(task)
            if submitted and link.latest.get(slot.number) is submitted:
                del link.latest[slot.number]
            if submitted:
                self._tasks.release_batch(submitted, has_ended=future is not None and reply is not None)
            self._events.put(Event(slot, batch, reply))

    def _failed_delivery(self, worker: str, error: BaseException) -> Reply:
        self._failed_deliveries[worker] += isinstance(error, OSError)
        if isinstance(error, KilledWorker) and not str(error.task).startswith("cvdist_data"):
            return Reply(raised=RunError(f"{DYING_AT_THE_TABLE} {error}"))
        if self._failed_deliveries[worker] < MAX_FAILED_DELIVERIES:
            return Reply()
        return Reply(raised=RunError(f"Cannot send the data to the worker {worker}: {error}. Check the firewall."))
