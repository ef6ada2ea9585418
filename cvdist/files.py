"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cvdist.errors import RunError

STATUS, LOGS, DRIVER_SCRIPT = "status.json", "logs", "driver.sh"  # in a run folder; several layers need these names


@contextmanager
def explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Could not write {path}: {error.strerror or error}. Free some space or fix the folder, "
            "then run the same command again. Scores saved so far are kept."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden draft to write, which takes the place of `path` once it is on disk."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        with explaining_write_errors(path):
            yield draft
            with draft.open("r+b") as written:  # Windows flushes only what is open for writing
                os.fsync(written.fileno())
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
