"""Reading a job's Parquet table on a worker, so that its features never come to the driver."""

from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from operator import attrgetter
from typing import Any

from cvdist.cluster.base import Finder
from cvdist.engine.dask_inputs import bytes_for_a_fit, least_worker_memory, too_large
from cvdist.engine.package_check import PackageCheck
from cvdist.engine.remote_table import RemoteTable
from cvdist.engine.worker_wait import WorkerWait
from cvdist.job.dataset import check_column_names, test_file_of
from cvdist.job.spec import DataSpec, Job
from cvdist.job.table import JobTable
from cvdist.table.sources import parquet_files, parquet_header, unpacked_parquet_bytes

LEAST_BYTES = 20_000_000  # a smaller file is sent sooner than a worker is waited for


def read_where_it_stays(
    job: Job, read: Callable[[], JobTable], find_cluster: Finder, timeout: float
) -> JobTable | None:
    """None unless the workers are on other machines, see the very files that the driver sees, and have room."""
    paths = [job.locate(path) for path in filter(None, [job.spec.data.path, test_file_of(job)])]
    files = _files_in(paths)
    if not all(files) or sum(files[0].values()) < LEAST_BYTES:
        return None
    check_column_names(job, parquet_header(paths[0]))  # now, and not after hours in a queue
    cluster: Any = find_cluster()
    if cluster.scratch:
        return None
    client, wait = cluster.client, WorkerWait(cluster, timeout)
    wait.until_one_comes()
    client.sync(PackageCheck({}).insist, client, list(client.nthreads()))
    if not _has_room_to_read(least_worker_memory(client), sum(map(unpacked_parquet_bytes, paths)), job.spec.data):
        return None
    if not client.run_on_scheduler(find_spec, "cvdist"):  # it unpickles the tasks that follow
        return None
    if any(seen != files for seen in client.run(_files_in, paths, on_error="return").values()):
        return None
    whole = client.submit(read, pure=False)
    table = wait.result_of(client.submit(replace, whole, X=None, pure=False))
    return replace(table, X=RemoteTable.kept_on_disk(wait, client.submit(attrgetter("X"), whole)))


def _files_in(paths: list[str]) -> list[dict[str, int]]:
    return list(map(parquet_files, paths))


def _has_room_to_read(limit: float, size: int, data: DataSpec) -> bool:
    """Reading takes one more copy than a fit. Refuses a table that would be too large whoever read it."""
    if bytes_for_a_fit(size) > limit and not (data.features or data.drop):
        raise too_large(size, limit, "a model", "choose columns with features or drop in [data]")
    return bytes_for_a_fit(size) + size <= limit
