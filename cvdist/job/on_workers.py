"""Reading a job's Parquet table on a worker, so that its features never come to the driver."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any

from cvdist.cluster.base import Finder
from cvdist.engine.remote_table import RemoteTable
from cvdist.engine.worker_wait import WorkerWait
from cvdist.job.dataset import test_file_of
from cvdist.job.spec import Job
from cvdist.job.table import JobTable
from cvdist.table.sources import parquet_files

LEAST_BYTES = 20_000_000  # a smaller file is sent sooner than a worker is waited for


def read_where_it_stays(
    job: Job, read: Callable[[], JobTable], find_cluster: Finder, timeout: float
) -> JobTable | None:
    """None unless the workers are on other machines and see the very files that the driver sees."""
    paths = [job.locate(path) for path in filter(None, [job.spec.data.path, test_file_of(job)])]
    files = _files_in(paths)
    if not all(files) or sum(files[0].values()) < LEAST_BYTES:
        return None
    cluster: Any = find_cluster()
    if cluster.scratch:
        return None
    client, wait = cluster.client, WorkerWait(cluster, timeout)
    wait.until_one_comes()
    if any(seen != files for seen in client.run(_files_in, paths, on_error="return").values()):
        return None
    whole = client.submit(read, pure=False)
    table = wait.result_of(client.submit(replace, whole, X=None, pure=False))
    return replace(table, X=RemoteTable.kept_on_disk(wait, client.submit(attrgetter("X"), whole)))


def _files_in(paths: list[str]) -> list[dict[str, int]]:
    return list(map(parquet_files, paths))
