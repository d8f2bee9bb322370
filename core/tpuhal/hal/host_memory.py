"""Global memory kept in the host's, for simulators."""

import bisect
import itertools
import mmap
from contextlib import suppress

import numpy as np

from tpuhal.errors import AccessError
from tpuhal.hal.memory import Memory
from tpuhal.numerics import Array
from tpuhal.numerics.sizes import round_up

_PAGE = 4096


class HostMemory(Memory):
    """Allocations start as zeros, and take host memory only where they are written.

    An unallocated page follows each one, so that a small overrun is an error and not a neighbour's data.
    """

    def __init__(self, capacity: int, *, base: int = 0) -> None:
        super().__init__(capacity)
        self.base = base
        self._starts: list[int] = []
        self._arrays: dict[int, Array] = {}
        self._generations: dict[int, int] = {}
        self._clock = itertools.count(1)

    def reserve(self, size: int) -> int | None:
        address = self.base
        for start in self._starts:
            if address + size + _PAGE <= start:
                break
            address = start + round_up(self._arrays[start].size, _PAGE) + _PAGE
        try:
            self._arrays[address] = zeros(size)
        except (OSError, MemoryError):
            return None
        bisect.insort(self._starts, address)
        return address

    def release(self, address: int) -> None:
        self._starts.remove(address)
        del self._arrays[address]
        self._generations.pop(address, None)

    def allocation(self, address: int) -> Array | None:
        """The bytes of the allocation that starts at this address, if one does."""
        return self._arrays.get(address)

    @property
    def extents(self) -> list[tuple[int, int]]:
        """The address and the size of each allocation."""
        with self._lock:
            return [(start, self._arrays[start].size) for start in self._starts]

    def touch(self, address: int) -> None:
        """Note a write to the allocation that starts at this address."""
        self._generations[address] = next(self._clock)

    def generation(self, address: int) -> int:
        """A number that changes whenever the allocation that starts at this address may have."""
        return self._generations.get(address, 0)

    def locate(self, address: int, size: int) -> tuple[int, Array]:
        """The address and the writable bytes of the allocation that holds this whole range."""
        with self._lock:
            index = bisect.bisect_right(self._starts, address) - 1
            if index >= 0:
                start = self._starts[index]
                if address + size <= start + self._arrays[start].size:
                    return start, self._arrays[start]
        raise AccessError(f"global memory {address:#x} to {address + size:#x} is not within one allocation")

    def view(self, address: int, size: int) -> Array:
        """The writable bytes of an allocated range, for use now: this counts as the write."""
        start, array = self.locate(address, size)
        self.touch(start)
        return array[address - start : address - start + size]

    def _source(self, address: int, size: int) -> Array:
        start, array = self.locate(address, size)
        return array[address - start : address - start + size]

    def store(self, address: int, data: Array) -> None:
        self.view(address, data.size)[:] = data

    def load(self, address: int, size: int) -> Array:
        return self._source(address, size).copy()

    def move(self, destination: int, source: int, size: int) -> None:
        self.view(destination, size)[:] = self._source(source, size)


def zeros(size: int) -> Array:
    return np.zeros(size, np.uint8) if size < 16 * _PAGE else np.frombuffer(blank_pages(size), np.uint8)


def blank_pages(size: int) -> mmap.mmap:
    """A mapping of its own, which is page-aligned, and goes back to the system when it is freed."""
    mapping = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # Only a hint, which spares many page faults and address translations.
            mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping
