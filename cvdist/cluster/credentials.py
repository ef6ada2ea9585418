"""A run's own TLS credentials: one key and one certificate, which is also the only one trusted."""

import json
import os
from pathlib import Path
from typing import Any

Credentials = dict[str, str]


def create() -> Credentials:
    from distributed import Security

    made = Security.temporary()
    return {"key": made.tls_worker_key, "cert": made.tls_worker_cert}


def security_from(credentials: Credentials) -> Any:
    from distributed import Security

    roles = ("client", "scheduler", "worker")
    texts = {f"tls_{role}_{part}": credentials[part] for role in roles for part in ("key", "cert")}
    return Security(require_encryption=True, tls_ca_file=credentials["cert"], **texts)


def save(credentials: Credentials, path: Path) -> None:
    path.unlink(missing_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        json.dump(credentials, file)


def load(path: str | Path) -> Credentials:
    return json.loads(Path(path).read_text())
