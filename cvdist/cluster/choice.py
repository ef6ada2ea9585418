"""Which cluster a search runs on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from cvdist import settings
from cvdist.cluster.base import Cluster, Finder, JoblibBackend, active_cluster
from cvdist.signals import handling_signals

if TYPE_CHECKING:
    from cvdist.cluster.spec import ClusterSpec


@contextmanager
def for_python(n_jobs: int | None, options: settings.Options) -> Iterator[Finder]:
    """The joblib backend or Dask client that the caller has made active; else this process or local workers."""
    import joblib

    with ExitStack() as stack:

        @cache
        def find() -> Cluster | JoblibBackend | None:
            if settings.on_worker.get():
                return None  # a search inside a fit keeps to that fit's core
            backend = type(joblib.parallel.get_active_backend()[0]).__name__
            workers = joblib.effective_n_jobs(n_jobs)
            needs_processes = options.fit_timeout or options.memory_limit
            if backend not in ("LokyBackend", "DaskDistributedBackend") and not needs_processes:
                return JoblibBackend(workers) if workers > 1 else None
            if cluster := active_cluster():
                return cluster
            if workers == 1 and not needs_processes:
                return None
            from cvdist.cluster.local import reused_local_cluster

            return stack.enter_context(reused_local_cluster(workers, options.memory_limit))

        yield find


@contextmanager
def for_job(spec: ClusterSpec, base: Path, folder: Path, dashboard: bool, use_active: bool) -> Iterator[Finder]:
    """The cluster that a job file asks for. It starts when first needed, and ends with the job."""
    from cvdist.cluster.local import LocalLauncher, ThisMachineCluster

    if use_active and (theirs := active_cluster()):
        yield lambda: theirs
        return
    # What fits print goes to standard error, because standard output is for results.
    launcher = LocalLauncher(spec.workers or usable_cores(), spec.memory, stdout=2) if spec.kind == "local" else None
    started: list[Cluster] = []

    def find() -> Cluster:
        if not started:
            started.append(
                ThisMachineCluster(launcher, dashboard, spec.ports)
                if launcher
                else _start_remote(spec, base, folder, dashboard)
            )
        return started[0]

    resumable = False
    try:
        if spec.kind == "kubernetes":
            from cvdist.cluster.kubernetes import check_in_pod

            check_in_pod()
            find()  # even with nothing to compute, its workers must be told to end
        yield find
    except KeyboardInterrupt, SystemExit:
        resumable = True
        raise
    finally:
        with handling_signals(defer=True):
            for cluster in started:
                cluster.close(resumable)
            if launcher:
                launcher.close()


def usable_cores() -> int:
    from dask.system import CPU_COUNT  # heeds affinity and container limits

    return CPU_COUNT


def _start_remote(spec: ClusterSpec, base: Path, folder: Path, dashboard: bool) -> Cluster:
    if spec.kind == "existing":
        from cvdist.cluster.existing import connect

        return connect(spec, base)
    if spec.kind == "ssh":
        from cvdist.cluster.ssh import HostListCluster

        return HostListCluster(spec, base, dashboard)
    if spec.kind == "kubernetes":
        from cvdist.cluster.kubernetes import KubernetesCluster

        return KubernetesCluster(dashboard)
    from cvdist.cluster.queues import QueueCluster

    return QueueCluster(spec, folder, dashboard)
