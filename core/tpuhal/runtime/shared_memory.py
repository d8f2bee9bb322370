"""Device memory that stages, nets and models share: weights, and the neuron pool."""

import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager

import attrs
import numpy as np

from tpuhal.formats.model import Blob, Weights
from tpuhal.hal import Buffer, Device, Memory

_CHUNK = 1 << 22


@attrs.define(eq=False)
class _Block:
    buffer: Buffer
    content: Blob
    users: int = 0


class SharedMemory:
    """Counts the users of each block on one device, and frees a block with its last."""

    def __init__(self, memory: Memory) -> None:
        self.pool_lock = threading.RLock()
        """A launch that uses the neuron pool holds this, from its input copy to its output read."""
        self._memory = memory
        self._blocks: dict[Hashable, list[_Block]] = {}
        self._lock = threading.RLock()

    def weights(self, weights: Weights) -> AbstractContextManager[Buffer]:
        # A file only claims its check code, and an edited file keeps the old one.
        def holds_them(block: _Block) -> bool:
            return block.content is weights.data or _equal(block.content, weights.data)

        size = len(weights.data)
        return self._borrow((weights.check_code, size), holds_them, size, weights.data)

    def neurons(self, position: int, size: int) -> AbstractContextManager[Buffer]:
        """At least `size` bytes for a stage's neuron block at `position`.

        The pool grows by a new block, and an old one stays for as long as earlier stages use it.
        """
        return self._borrow(position, lambda block: block.buffer.size >= size, size, b"")

    @contextmanager
    def _borrow(
        self, key: Hashable, fits: Callable[[_Block], bool], size: int, content: Blob
    ) -> Iterator[Buffer]:
        with self._lock:
            block = next(filter(fits, reversed(self._blocks.get(key, []))), None)
            if block is None:
                block = _Block(filled(self._memory, size, content), content)
                self._blocks.setdefault(key, []).append(block)
            block.users += 1
        try:
            yield block.buffer
        finally:
            with self._lock:
                block.users -= 1
                if not block.users:
                    self._blocks[key].remove(block)
                    if not self._blocks[key]:
                        del self._blocks[key]
                    release(block.buffer)


_of_device: "weakref.WeakKeyDictionary[Device, SharedMemory]" = weakref.WeakKeyDictionary()


def shared_memory(device: Device) -> SharedMemory:
    return _of_device.setdefault(device, SharedMemory(device.memory))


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


def _equal(first: Blob, second: Blob) -> bool:
    a, b = np.frombuffer(first, np.uint8), np.frombuffer(second, np.uint8)
    return all(np.array_equal(a[i : i + _CHUNK], b[i : i + _CHUNK]) for i in range(0, a.size, _CHUNK))
