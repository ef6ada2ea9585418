"""The job file's [cluster] table."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from cvdist import settings

QUEUE_KINDS = ("slurm", "pbs", "sge", "lsf")
DEFAULT_WORKERS, DEFAULT_MEMORY = 4, 4 * 10**9  # in a queue, and on Kubernetes
_QUEUE_KEYS = {
    "processes", "walltime", "driver_walltime", "driver_memory", "queue", "account", "name", "directives", "setup",
    "python", "host", "interface", "ports",
}  # fmt: skip
_KEYS = {
    "local": {"ports"},
    "existing": {"scheduler", "tls_ca", "tls_cert", "tls_key"},
    "ssh": {"hosts", "python", "host", "interface", "username", "port", "key", "known_hosts", "ports"},
    "kubernetes": {"image", "name", "namespace", "volume", "driver_memory", "python"},
    **dict.fromkeys(QUEUE_KINDS, _QUEUE_KEYS),
    "sge": _QUEUE_KEYS | {"parallel_environment"},
}


def _one_line(text: str) -> str:
    if not text or not text.isprintable():
        raise ValueError("must be one line of text")
    return text


def _walltime(value: Any) -> Any:
    """Read "02:30:00", "1-00:00:00" or "2.5h" as seconds."""
    if isinstance(value, str) and (clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", value)):
        return sum(int(part or 0) * unit for part, unit in zip(clock.groups(), (86400, 3600, 60, 1)))
    if isinstance(value, str) and ":" in value:  # two parts are hours and minutes to LSF, minutes and seconds to Slurm
        raise ValueError('must give hours, minutes and seconds, such as "00:30:00", or a unit, such as "30m"')
    return round(settings.seconds(value, "A walltime"))


def port_range(text: str | None) -> range:
    """The ports to try. Without a range, the system chooses."""
    low, _, high = (text or "0-0").replace(":", "-").partition("-")
    return range(int(low), int(high) + 1)


def _ports(text: str) -> str:
    if not re.fullmatch(r"\d+ ?[-:] ?\d+", text) or not 0 < (ports := port_range(text)).start < ports.stop - 1 < 2**16:
        raise ValueError('must be a range of ports, such as "9000-9100"')
    return f"{ports[0]}-{ports[-1]}"


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text):
        raise ValueError("must be up to 63 small letters, digits and inner hyphens, as Kubernetes demands")
    return text


Line = Annotated[str, AfterValidator(_one_line)]
Seconds = Annotated[float, BeforeValidator(lambda value: settings.seconds(value))]
Bytes = Annotated[int, BeforeValidator(lambda value: settings.size(value))]
Walltime = Annotated[int, BeforeValidator(_walltime)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class ClusterSpec(Section):
    kind: Literal["local", "existing", "slurm", "pbs", "sge", "lsf", "ssh", "kubernetes"] = "local"
    workers: int | None = Field(default=None, ge=1, le=10_000)
    memory: Bytes | None = None
    worker_timeout: Seconds | None = None
    scheduler: Line | None = None
    tls_ca: Line | None = None
    tls_cert: Line | None = None
    tls_key: Line | None = None
    processes: int = Field(default=1, ge=1, le=1024)
    walltime: Walltime = 3600
    driver_walltime: Walltime | None = None
    driver_memory: Bytes | None = None
    queue: Line | None = None
    account: Line | None = None
    name: Line = "cvdist"
    directives: list[Line] = []
    setup: list[str] = []
    python: Line | None = None
    host: Line | None = None
    interface: Line | None = None
    ports: Annotated[str, AfterValidator(_ports)] | None = None
    parallel_environment: Line = "smp"
    hosts: list[Line] = []
    username: Line | None = None
    port: int | None = Field(default=None, ge=1, le=65535)
    key: Line | None = None
    known_hosts: Line | None = None
    image: Line | None = None
    namespace: Annotated[str, AfterValidator(_namespace)] | None = None
    volume: Line | None = None

    @model_validator(mode="before")
    @classmethod
    def _scheduler_implies_existing(cls, table: Any) -> Any:
        return {"kind": "existing", **table} if isinstance(table, dict) and "scheduler" in table else table

    @model_validator(mode="after")
    def _has_the_keys_of_its_kind(self) -> Self:
        if foreign := self.model_fields_set - _KEYS[self.kind] - {"kind", "workers", "memory", "worker_timeout"}:
            raise ValueError(f"kind = {self.kind!r} does not use {', '.join(sorted(foreign))}; remove it or set kind")
        listeners = 1 + (
            self.processes if self.kind in QUEUE_KINDS else -(-(self.workers or 1) // (len(self.hosts) or 1))
        )
        if self.ports and len(port_range(self.ports)) < listeners:
            raise ValueError(f"ports must hold at least {listeners}: one for the driver and each worker on a machine")
        needed = {"existing": "scheduler", "ssh": "hosts", "kubernetes": "image"}.get(self.kind)
        if needed and not getattr(self, needed):
            raise ValueError(f"kind = {self.kind!r} needs the key {needed!r}")
        return self
