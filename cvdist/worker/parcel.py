"""Objects packed once on the driver, opaque to the scheduler, and unpacked without copying their arrays."""

import mmap
import pickle
from pathlib import Path
from typing import Any

import cloudpickle

from cvdist.files import explaining_write_errors

Frames = list[Any]  # a pickle, then the buffers that it refers to
OnDisk = tuple[str, list[int]]  # a file of frames that local workers map, and the frames' sizes
Parcel = Frames | OnDisk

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


def unpack(parcel: Parcel) -> Any:
    frames = _map(*parcel) if isinstance(parcel, tuple) else parcel
    return pickle.loads(frames[0], buffers=frames[1:])


def _map(path: str, sizes: list[int]) -> Frames:
    with open(path, "rb") as file:
        rest = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    frames = []
    for size in sizes:
        frames.append(rest[:size])
        rest = rest[size + -size % _ALIGNMENT :]
    return frames
