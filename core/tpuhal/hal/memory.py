"""A device's global memory, and buffers in it."""

from abc import ABC, abstractmethod
from typing import NoReturn

import attrs
import numpy as np

from tpuhal.errors import DeviceError, InputError, OutOfMemoryError, WrongTypeError
from tpuhal.locks import new_lock
from tpuhal.numerics import Array

Bytes = bytes | bytearray | memoryview | Array

_BOUNDS = (int, np.integer, type(None))


@attrs.frozen
class Buffer:
    """`size` bytes at a physical address. `buffer[a:b]` is a part, valid for as long as the whole."""

    memory: "Memory" = attrs.field(repr=False)
    address: int
    size: int
    _allocation: int = attrs.field(repr=False)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, part: slice) -> "Buffer":
        plain = isinstance(part, slice) and part.step in (None, 1)
        if not (plain and isinstance(part.start, _BOUNDS) and isinstance(part.stop, _BOUNDS)):
            raise InputError(f"a buffer is cut by a plain slice such as [16:32], not by {part!r}")
        start = int(part.start or 0)
        stop = self.size if part.stop is None else int(part.stop)
        if not start and stop == self.size:
            return self
        if not 0 <= start <= stop <= self.size:
            raise InputError(f"bytes {start:,} to {stop:,} lie outside a buffer of {self.size:,}")
        return Buffer(self.memory, self.address + start, stop - start, self._allocation)

    @property
    def freed(self) -> bool:
        return self._allocation not in self.memory._allocations

    def write(self, data: Bytes, *, offset: int = 0) -> None:
        self.memory.write(self, data, offset=offset)

    def read(self, size: int | None = None, *, offset: int = 0) -> bytes:
        return self.memory.read(self[offset : None if size is None else offset + size]).tobytes()

    def free(self) -> None:
        self.memory.free(self)


class Memory(ABC):
    """Global memory. This class keeps the books and checks every call; a backend moves the bytes."""

    def __init__(self, capacity: int) -> None:
        if not _is_integer(capacity) or capacity <= 0:
            raise InputError(f"a device's memory is a positive number of bytes, not {capacity!r}")
        self.capacity = int(capacity)
        self._allocations: dict[int, Buffer] = {}
        self._used = self._serial = 0
        self._closed = False
        self._lock = new_lock()

    def __reduce__(self) -> NoReturn:
        raise WrongTypeError(
            "a device, and what lies in its memory, cannot be pickled or copied: "
            "pass a tensor's `numpy()`, and let each process open its own device"
        )

    @property
    def used(self) -> int:
        return self._used

    @property
    def buffers(self) -> list[Buffer]:
        """All live allocations."""
        with self._lock:
            return list(self._allocations.values())

    def allocate(self, size: int) -> Buffer:
        if not _is_integer(size) or size <= 0:
            raise InputError(f"cannot allocate {size!r} bytes: the size must be a positive integer")
        size = int(size)
        with self._lock:
            if self._closed:
                raise DeviceError("the device is closed")
            free = self.capacity - self._used
            address = self.reserve(size) if size <= free else None
            if address is None:
                raise OutOfMemoryError(
                    f"out of device memory: asked for {size:,} bytes, "
                    f"with {self._used:,} used and {free:,} free"
                )
            self._serial += 1
            self._used += size
            buffer = self._allocations[self._serial] = Buffer(self, address, size, self._serial)
            return buffer

    def free(self, buffer: Buffer) -> None:
        with self._lock:
            self.check(buffer)
            if self._allocations[buffer._allocation] != buffer:
                raise InputError("only a whole allocation can be freed, not a part of one")
            del self._allocations[buffer._allocation]
            self._used -= buffer.size
            self.release(buffer.address)

    def write(self, buffer: Buffer, data: Bytes, *, offset: int = 0) -> None:
        self.check(buffer)
        values = _as_bytes(data)
        if values.size:
            self.store(buffer[offset : offset + values.size].address, values)

    def read(self, buffer: Buffer) -> Array:
        """A new uint8 array."""
        self.check(buffer)
        return self.load(buffer.address, buffer.size) if buffer.size else np.empty(0, np.uint8)

    def copy(self, destination: Buffer, source: Buffer) -> None:
        """Copy all of `source`, which may be on another device, to the start of `destination`."""
        if isinstance(source, Buffer) and source.memory is not self:
            self.write(destination, source.memory.read(source))
            return
        self.check(destination)
        self.check(source)
        if source.size:
            self.move(destination[: source.size].address, source.address, source.size)

    def check(self, buffer: Buffer) -> None:
        """Refuse a buffer that this memory does not hold now."""
        if not isinstance(buffer, Buffer):
            raise InputError(f"expected a Buffer from device.memory.allocate, got {type(buffer).__name__}")
        if buffer.memory is not self:
            raise InputError("the buffer belongs to another device")
        if buffer.freed:
            raise DeviceError("the device is closed" if self._closed else "the buffer has been freed")

    def close(self) -> None:
        with self._lock:
            for buffer in self.buffers:
                self.free(buffer)
            self._closed = True

    @abstractmethod
    def reserve(self, size: int) -> int | None:
        """The physical address of `size` unused bytes, or None if there is no room."""

    @abstractmethod
    def release(self, address: int) -> None:
        """Take back what `reserve` gave."""

    @abstractmethod
    def store(self, address: int, data: Array) -> None:
        """Copy a uint8 array from the host."""

    @abstractmethod
    def load(self, address: int, size: int) -> Array:
        """Copy to a new uint8 array on the host."""

    def move(self, destination: int, source: int, size: int) -> None:
        """Copy within the device."""
        self.store(destination, self.load(source, size))


def _is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer)


def _as_bytes(data: Bytes) -> Array:
    if isinstance(data, bytes | bytearray | memoryview):
        data = np.asarray(memoryview(data))
    if not isinstance(data, np.ndarray) or data.dtype.hasobject:
        raise InputError(f"a buffer takes bytes or a numeric array, not {type(data).__name__}")
    order = data.dtype.newbyteorder("<") if data.dtype.byteorder == ">" else data.dtype
    return np.ascontiguousarray(data, order).reshape(-1).view(np.uint8)
