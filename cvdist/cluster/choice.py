"""Which cluster a search runs on."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from cvdist import settings
from cvdist.cluster.base import Cluster, active_cluster

if TYPE_CHECKING:
    from cvdist.cluster.spec import ClusterSpec

Finder = Callable[[], Cluster | None]  # None: this process


@contextmanager
def for_python(n_jobs: int | None, options: settings.Options, needs_dask: bool = False) -> Iterator[Finder]:
    """The caller's client if one is active, else this process or a local cluster, as `n_jobs` says."""
    import joblib

    with ExitStack() as stack:

        @cache
        def find() -> Cluster | None:
            if settings.on_worker.get():
                return None  # a search inside a fit keeps to that fit's core
            if cluster := active_cluster():
                return cluster
            workers = joblib.effective_n_jobs(n_jobs)
            if workers == 1 and not (options.fit_timeout or options.memory_limit or needs_dask):
                return None
            from cvdist.cluster.local import reused_local_cluster

            return stack.enter_context(reused_local_cluster(workers, options.memory_limit))

        yield find


@contextmanager
def for_job(spec: "ClusterSpec", base: Path, folder: Path, dashboard: bool, use_active: bool) -> Iterator[Finder]:
    """The cluster that a job file asks for. It starts when first needed, and ends with the job."""
    from cvdist.cluster.local import LocalCluster, LocalNode

    if use_active and (theirs := active_cluster()):
        yield lambda: theirs
        return
    # What fits print goes to standard error, because standard output is for results.
    node = LocalNode(spec.workers or usable_cores(), spec.memory, stdout=2) if spec.kind == "local" else None
    started: list[Cluster] = []

    def find() -> Cluster:
        if not started:
            started.append(LocalCluster(node, dashboard) if node else _start_remote(spec, base, folder, dashboard))
        return started[0]

    resumable = False
    try:
        if spec.kind == "kubernetes":
            from cvdist.cluster.kubernetes import check_in_pod

            check_in_pod()
            find()  # even with nothing to compute, its workers must be told to end
        yield find
    except (KeyboardInterrupt, SystemExit):
        resumable = True
        raise
    finally:
        for cluster in started:
            cluster.close(resumable)
        if node:
            node.close()


def usable_cores() -> int:
    from dask.system import CPU_COUNT  # heeds affinity and container limits

    return CPU_COUNT


def _start_remote(spec: "ClusterSpec", base: Path, folder: Path, dashboard: bool) -> Cluster:
    if spec.kind == "existing":
        from cvdist.cluster.existing import connect

        return connect(spec, base)
    if spec.kind == "ssh":
        from cvdist.cluster.ssh import SSHCluster

        return SSHCluster(spec, base, dashboard)
    if spec.kind == "kubernetes":
        from cvdist.cluster.kubernetes import PodCluster

        return PodCluster(dashboard)
    from cvdist.cluster.queues import QueueCluster

    return QueueCluster(spec, folder, dashboard)
