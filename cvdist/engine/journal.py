"""The record of finished work: append-only lines of JSON, each with a checksum.

Each run writes a segment of its own and never reopens it. So there is one writer per file, which is all that
network file systems promise to get right, and a torn last line can harm nothing written later.
"""

import base64
import copy
import json
import os
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from cvdist.errors import InputError
from cvdist.files import explaining_write_errors
from cvdist.pairs import CapturedWarning, Outcome

FORMAT = 1
SYNC_SECONDS = 2.0
FOLDER = "journal"
_LOCK = "cvdist.lock"


def is_ours(folder: Path) -> bool:
    return (folder / FOLDER / _LOCK).exists() or (folder / FOLDER / f"{1:06}.jsonl").exists()


def is_live(folder: Path) -> bool:
    """Whether a run holds the folder. The system frees a dead run's lock."""
    try:
        with FileLock(folder / FOLDER / _LOCK, timeout=0):
            return False
    except Timeout:
        return True


class Journal:
    """Owns a folder's lock, the outcomes and notes saved there, and this attempt's segment."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._segments = self.folder / FOLDER
        self._outcomes: dict[str, Any] = {}
        self._notes: dict[str, Any] = {}
        self._file: Any = None
        self._synced = time.monotonic()
        try:
            self._segments.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(self._segments / _LOCK, thread_local=False)
            self._lock.acquire(timeout=0.5)  # `cvdist show` holds it for an instant
        except Timeout:
            raise InputError(f"Another run is using {folder}. Wait for it to end, or choose another folder.") from None
        except OSError as error:
            raise InputError(f"Cannot use {folder} for the run: {error.strerror}. Choose another folder.") from error
        try:
            segments = sorted(path for path in self._segments.glob("*.jsonl") if path.stem.isdigit())
            for segment in segments:
                self._read(segment)
            self._path = self._segments / f"{int(segments[-1].stem) + 1 if segments else 1:06}.jsonl"
            if not segments:
                self._append({})  # marks the folder as ours, however early the run ends
        except BaseException:
            self._lock.release()
            raise

    def _read(self, segment: Path) -> None:
        with segment.open("rb") as lines:
            for line in lines:
                checksum, _, text = line.rstrip(b"\n").partition(b" ")
                if checksum != b"%08x" % zlib.crc32(text):
                    continue  # torn by a kill or a full disk; that work is done again
                entry = json.loads(text, object_hook=_decode)
                if entry.get("format", FORMAT) > FORMAT:
                    raise InputError(f"{self.folder} was written by a newer cvdist. Upgrade cvdist to open it.")
                self._outcomes.update(entry.get("outcomes", {}))
                self._notes.update(entry.get("notes", {}))

    def __contains__(self, key: str) -> bool:
        return key in self._outcomes

    def has_search(self, key: str) -> bool:
        return any(each.startswith(key) for each in self._outcomes)

    def outcome(self, key: str, conditions: str | None) -> Outcome | None:
        """A failure counts only under the conditions, such as the time limit, in which it happened."""
        if (entry := self._outcomes.get(key)) is None:
            return None
        status, value, worker, started, seconds, more = entry
        if status != "ok" and more.get("conditions") != conditions:
            return None
        captured = tuple(CapturedWarning(_category(*warning[0]), *warning[1:]) for warning in more.get("notices", ()))
        outcome = Outcome(status, error=more.get("error", ""), responses=more.get("responses"), warnings=captured)
        outcome.worker, outcome.started, outcome.seconds, outcome.resumed = worker, started, seconds, True
        outcome.shared_seconds, outcome.reused = more.get("shared_seconds", 0.0), tuple(more.get("reused", ()))
        outcome.rounds = more.get("rounds")
        if isinstance(value, dict):
            outcome.scores, outcome.train_scores = copy.copy(value["test_scores"]), value.get("train_scores")
            outcome.fit_time, outcome.score_time = value.get("fit_time", 0.0), value.get("score_time", 0.0)
        else:
            outcome.value, outcome.fit_time = value, seconds
        return outcome

    def record(self, outcomes: list[tuple[str, Outcome, bool]], conditions: str) -> None:
        """Save (key, outcome, with its responses?) entries as one line."""
        entries = {}
        for key, outcome, with_responses in outcomes:
            more: dict[str, Any] = {}
            if outcome.status != "ok":
                more.update(error=outcome.error, conditions=conditions)
            if outcome.warnings:
                more["notices"] = [((n.category.__module__, n.category.__name__), *n[1:]) for n in outcome.warnings]
            if outcome.rounds is not None:
                more["rounds"] = outcome.rounds
            if with_responses:
                more["responses"] = outcome.responses
            if outcome.reused or outcome.shared_seconds:
                more.update(reused=outcome.reused, shared_seconds=round(outcome.shared_seconds, 6))
            times = round(outcome.started, 4), round(outcome.seconds, 6)
            value = outcome.value
            if value is None and outcome.scores is not None:
                value = {"test_scores": outcome.scores, "fit_time": outcome.fit_time, "score_time": outcome.score_time}
                value |= {} if outcome.train_scores is None else {"train_scores": outcome.train_scores}
            elif outcome.scores is not None:
                continue  # a fitted estimator is computed again, never pickled
            entries[key] = (outcome.status, value, outcome.worker, *times, more)
        if entries:
            with suppress(TypeError):  # so are predictions that are not arrays
                self._append({"outcomes": entries})

    def note(self, key: str) -> Any:
        return self._notes.get(key)

    def notes(self, prefix: str) -> list[Any]:
        return list(self.notes_by_key(prefix).values())

    def notes_by_key(self, prefix: str) -> dict[str, Any]:
        return {key: value for key, value in self._notes.items() if key.startswith(prefix)}

    def add_note(self, key: str, value: Any) -> None:
        self._append({"notes": {key: value}})
        self._notes[key] = value

    def _append(self, entry: dict[str, Any]) -> None:
        lines = _line(entry) if entry else b""
        with explaining_write_errors(self._path):
            if self._file is None:
                self._file = self._path.open("xb", buffering=0)
                lines = _line({"format": FORMAT}) + lines
            while lines:
                lines = lines[self._file.write(lines) :]
            if time.monotonic() - self._synced > SYNC_SECONDS:
                self.sync()

    def sync(self) -> None:
        if self._file is not None:
            with explaining_write_errors(self._path):
                os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def __enter__(self) -> Journal:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.sync()
        finally:
            if self._file is not None:
                self._file.close()
            self._lock.release()


def _line(entry: dict[str, Any]) -> bytes:
    text = json.dumps(entry, separators=(",", ":"), default=_encode).encode()
    return b"%08x %s\n" % (zlib.crc32(text), text)


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if type(value) is not np.ndarray:
        raise TypeError
    data = value.ravel().tolist() if value.dtype.hasobject else base64.b64encode(value.tobytes()).decode()
    return {"$array": data, "dtype": value.dtype.str, "shape": value.shape}


def _decode(entry: dict[str, Any]) -> Any:
    if "$array" not in entry:
        return entry
    data = entry["$array"]
    if isinstance(data, list):
        return np.array(data, dtype=object).reshape(entry["shape"])
    return np.frombuffer(bytearray(base64.b64decode(data)), entry["dtype"]).reshape(entry["shape"])


def _category(module: str, name: str) -> type[Warning]:
    found = getattr(sys.modules.get(module), name, None)
    return found if isinstance(found, type) and issubclass(found, Warning) else UserWarning
