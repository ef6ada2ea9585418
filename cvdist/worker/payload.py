"""Objects packed once on the driver, opaque to the scheduler, and unpacked without copying their arrays."""

import logging
import mmap
import os
import pickle
import uuid
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from cvdist.errors import RunError
from cvdist.files import explaining_write_errors
from cvdist.pairs import Outcome, Reply
from cvdist.worker import held_code

logger = logging.getLogger(__name__)

Frames = list[Any]  # a pickle, then the buffers that it refers to
OnDisk = tuple[str, list[int]]  # a file of frames that local workers map, and the frames' sizes
Payload = Frames | OnDisk

_ALIGNMENT = 64


def pack(value: Any) -> Frames:
    buffers: list[pickle.PickleBuffer] = []

    def set_aside(buffer: pickle.PickleBuffer) -> bool:
        if small := buffer.raw().nbytes < 2**16:
            return small
        buffers.append(buffer)
        return False

    header = cloudpickle.dumps(value, protocol=5, buffer_callback=set_aside)
    return [memoryview(header), *(buffer.raw() for buffer in buffers)]


def store(frames: Frames, path: Path) -> OnDisk:
    with (
        explaining_write_errors(path),
        open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        for frame in frames:
            file.write(frame)
            file.write(bytes(-len(frame) % _ALIGNMENT))
    return str(path), [len(frame) for frame in frames]


def frames_of(payload: Payload) -> Frames:
    return _map(*payload) if isinstance(payload, tuple) else payload


def unpack(payload: Payload) -> Any:
    frames = frames_of(payload)
    return pickle.loads(frames[0], buffers=frames[1:])


def _map(path: str, sizes: list[int]) -> Frames:
    with open(path, "rb") as file:
        rest = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    frames = []
    for size in sizes:
        frames.append(rest[:size])
        rest = rest[size + -size % _ALIGNMENT :]
    return frames


class SharedFrames:
    """A large payload as workers pass it to each other. On each machine it becomes one file, which they all map."""

    def __init__(self, frames: Frames) -> None:
        self.frames = frames
        self.on_disk: OnDisk | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFrames, ([np.frombuffer(frame, np.uint8) for frame in self.frames],)  # arrays travel uncopied

    def move_to_disk(self, folder: str) -> OnDisk | None:
        """None where there is no room, and the frames stay in memory."""
        if self.on_disk is None:
            weakref.finalize(self, remove, path := _new_path(folder))
            try:
                self.on_disk = store(self.frames, path)
            except RunError as error:
                logger.info("This worker keeps the data to itself: %s", error)
                return None
            self.frames = _map(*self.on_disk)
        return self.on_disk


def linked(stored: OnDisk, folder: str) -> OnDisk | None:
    """A second name for another worker's file, which outlives that worker. None if it cannot be reached."""
    try:
        os.link(stored[0], path := _new_path(folder))
    except OSError as error:
        logger.info("This worker needs its own copy of the data: %s", error)
        return None
    return str(path), stored[1]


def _new_path(folder: str) -> Path:
    return Path(folder, f"cvdist-{uuid.uuid4().hex}")


def remove(path: str | Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is still mapped, until its folder is removed
        os.unlink(path)


def pack_result(result: object) -> bytes:
    try:
        return held_code.dumps_for_driver(result)
    except Exception as error:
        problem = (
            f"A fitted model cannot be sent back from its worker: {error}. Keep such objects out of its attributes."
        )
        if isinstance(result, Outcome):
            return pickle.dumps(Outcome("crashed", error=problem))
        return pickle.dumps(Reply(raised=RunError(problem)))
