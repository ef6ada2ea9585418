"""Connecting to a cluster that is already running."""

from pathlib import Path
from typing import Any

from cvdist.cluster.base import Cluster, mute_loop_of
from cvdist.cluster.spec import ClusterSpec
from cvdist.errors import InputError, RunError

CONNECT_SECONDS = 20


class _Borrowed(Cluster):
    """Our client of someone else's cluster. If the scheduler dies, the engine says so, so Dask need not."""

    def __init__(self, client: Any) -> None:
        super().__init__(client)
        self._unmute = mute_loop_of(client.loop, ("client", "batched"))

    def close(self, resumable: bool = False) -> None:
        super().close()
        self._unmute()


def connect(spec: ClusterSpec, base: Path) -> Cluster:
    from distributed import Client, Security

    assert spec.scheduler
    files = {"tls_ca_file": spec.tls_ca, "tls_client_cert": spec.tls_cert, "tls_client_key": spec.tls_key}
    paths = {name: base / path for name, path in files.items() if path}
    where: dict[str, Any] = {"address": spec.scheduler}
    if ":" not in spec.scheduler or (base / spec.scheduler).is_file():
        paths["scheduler_file"] = base / spec.scheduler
        where = {"scheduler_file": str(paths["scheduler_file"])}
    for path in paths.values():
        if not path.is_file():
            raise InputError(f"{path} does not exist. Give a scheduler's address or file, and existing TLS files.")
    tls = {name: str(path) for name, path in paths.items() if name in files}
    try:
        security = Security(require_encryption=True, **tls) if tls else None
        timeout = min(CONNECT_SECONDS, spec.worker_timeout or CONNECT_SECONDS)
        return _Borrowed(Client(**where, security=security, timeout=timeout, set_as_default=False))
    except Exception as error:
        raise RunError(
            f"Cannot connect to the scheduler {spec.scheduler}: {error} Check the address and, if it uses TLS, "
            "--tls-ca, --tls-cert and --tls-key."
        ) from error
