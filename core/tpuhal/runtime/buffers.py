"""Making, checking and freeing the buffers that a model owns."""

import numpy as np

from tpuhal.formats.model import Blob
from tpuhal.hal import Buffer, Memory

_CHUNK = 1 << 22


def filled(memory: Memory, size: int, content: Blob) -> Buffer:
    """A new buffer that starts with `content`."""
    buffer = memory.allocate(size)
    try:
        buffer.write(content)
    except BaseException:
        release(buffer)
        raise
    return buffer


def release(buffer: Buffer) -> None:
    """Free a buffer, unless closing its device already has."""
    if not buffer.freed:
        buffer.free()


def holds(buffer: Buffer, content: Blob) -> bool:
    """Whether the device still has these bytes."""
    return all(
        buffer.read(min(_CHUNK, len(content) - start), offset=start) == bytes(content[start : start + _CHUNK])
        for start in range(0, len(content), _CHUNK)
    )


def same_bytes(first: Blob, second: Blob) -> bool:
    """Of two blobs of one size. A chunk at a time, since weights may take gigabytes."""
    a, b = np.frombuffer(first, np.uint8), np.frombuffer(second, np.uint8)
    return all(np.array_equal(a[i : i + _CHUNK], b[i : i + _CHUNK]) for i in range(0, a.size, _CHUNK))
