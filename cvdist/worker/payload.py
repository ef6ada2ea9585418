"""Objects packed once on the driver, opaque to the scheduler, and unpacked without copying their arrays."""

import mmap
import pickle
from pathlib import Path
from typing import Any

import cloudpickle

from cvdist.errors import RunError
from cvdist.files import explaining_write_errors
from cvdist.pairs import Outcome, Reply
from cvdist.worker import held_code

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
    with explaining_write_errors(path), path.open("wb") as file:
        for frame in frames:
            file.write(frame)
            file.write(bytes(-len(frame) % _ALIGNMENT))
    return str(path), [len(frame) for frame in frames]


def unpack(payload: Payload) -> Any:
    frames = _map(*payload) if isinstance(payload, tuple) else payload
    return pickle.loads(frames[0], buffers=frames[1:])


def _map(path: str, sizes: list[int]) -> Frames:
    with open(path, "rb") as file:
        rest = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    frames = []
    for size in sizes:
        frames.append(rest[:size])
        rest = rest[size + -size % _ALIGNMENT :]
    return frames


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
