"""status.json: how a run is getting on, for `cvdist show` in another shell. It imports nothing heavy."""

import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cvdist.errors import RunError
from cvdist.files import STATUS, write_text

if TYPE_CHECKING:
    from cvdist.engine.progress import Progress

WRITE_SECONDS = 1
LEADERS = 10


class Status:
    """Owns a live run's status file."""

    def __init__(self, folder: Path) -> None:
        self._path, self._written = folder / STATUS, 0.0
        self._content: dict[str, Any] = {"state": "running", "host": socket.gethostname(), "pid": os.getpid()}
        self.progress: Progress | None = None

    def update(self, progress: Progress) -> None:
        if time.time() - self._written >= WRITE_SECONDS:
            self.progress = progress
            self._write()

    def _write(self, **changes: Any) -> None:
        self._written = time.time()
        if progress := self.progress:
            leaders = [
                {"candidate": str(candidate), "mean": mean, "said": progress.say_score(mean), "folds": folds}
                for mean, folds, candidate in progress.leaders(LEADERS)
            ]
            pairs = {name: getattr(progress, name) for name in ("total", "done", "failed", "resumed")}
            changes.update(pairs=pairs, workers=progress.workers, line=progress.line(), leaders=leaders)
        self._content.update(changes, updated=self._written)
        with suppress(RunError):  # the journal will report a full disk
            write_text(self._path, json.dumps(self._content))

    @contextmanager
    def kept(self) -> Iterator[Status]:
        self._write()
        try:
            yield self
        except KeyboardInterrupt, SystemExit:
            self._write(state="interrupted")
            raise
        except Exception as error:
            self._write(state="failed", error=str(error))
            raise
        self._path.unlink(missing_ok=True)


def read_status(folder: Path) -> dict[str, Any] | None:
    try:
        return json.loads((folder / STATUS).read_text(encoding="utf-8"))
    except OSError, ValueError:
        return None
