"""What distributed and dask-jobqueue keep private, or do not document."""

import asyncio
import pickle
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cvdist.compat import private, set_private


def send_without_delay(*streams: Any) -> None:
    """Dask holds messages back for up to 10 ms a hop, while our workers would sit idle."""
    for stream in streams:
        set_private(stream, interval=0.0)


def is_answering(client: Any) -> bool:
    """False for a client that came through a fork, which leaves the thread of its event loop behind."""
    thread = getattr(client.loop.asyncio_loop, "_thread_id", None)  # other event loops than asyncio's do not say
    return thread is None or any(each.ident == thread for each in threading.enumerate())


def restart_threads_lost_in_a_fork() -> None:
    """Dask packs messages on a thread of its own. In a fork, it would wait for that thread for ever."""
    import distributed.utils

    threads = private(private(distributed.utils, "_offload_executor"), "_threads")
    if not all(thread.is_alive() for thread in threads):
        set_private(distributed.utils, _offload_executor=ThreadPoolExecutor(1, "Dask-Offload"))


def may_be_in_task() -> bool:
    """Whether this thread is a Dask task's, or may have been started by one."""
    if "distributed" not in sys.modules or threading.current_thread() is threading.main_thread():
        return False
    from distributed import Worker

    return any(worker.state.executing for worker in list(private(Worker, "_instances")))


def own_address() -> str:
    """That of the worker whose task this is."""
    from distributed import get_worker

    return get_worker().address


def call_on_worker(address: str, function: Callable[..., Any], arguments: tuple[Any, ...], timeout: float) -> Any:
    """`Client.run` from a task, but straight to the worker, so that the answer does not pass through the scheduler."""
    from distributed import get_worker
    from distributed.utils import sync

    worker = get_worker()

    async def call() -> Any:
        asking = worker.rpc(address).run(function=pickle.dumps(function), args=pickle.dumps(arguments))
        return await asyncio.wait_for(asking, timeout)

    return sync(worker.loop, call)["result"]


def set_job_command(job: Any, command: str) -> None:
    set_private(job, _command_template=command)  # dask-jobqueue's own joins arguments without quoting them
