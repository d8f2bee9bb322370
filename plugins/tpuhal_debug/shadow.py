"""A number for every byte of a sparse address space."""

from collections.abc import Iterator

import numpy as np

from tpuhal.hal import Access
from tpuhal.numerics import Array

_PAGE_BITS = 24
_IN_PAGE = (1 << _PAGE_BITS) - 1


def touched_bytes(access: Access) -> Array:
    """The address of each byte of an access. An element that a zero stride repeats comes once per row."""
    starts = access.addresses().ravel()
    starts = starts[np.diff(starts, prepend=-1) != 0]
    return np.ravel(starts[:, None] + np.arange(access.dtype.itemsize))


class Shadow:
    """All numbers start as 0, and take memory only where they are set."""

    def __init__(self) -> None:
        self._pages: dict[int, Array] = {}

    def __getitem__(self, addresses: Array) -> Array:
        values = np.empty(addresses.size, np.int32)
        for page, chosen in self._by_page(addresses):
            values[chosen] = page[addresses[chosen] & _IN_PAGE]
        return values

    def __setitem__(self, addresses: Array, value: int) -> None:
        for page, chosen in self._by_page(addresses):
            page[addresses[chosen] & _IN_PAGE] = value

    def fill(self, start: int, stop: int, value: int) -> None:
        for number in range(start >> _PAGE_BITS, (stop - 1 >> _PAGE_BITS) + 1):
            base = number << _PAGE_BITS
            self._page(number)[max(start - base, 0) : stop - base] = value

    def _by_page(self, addresses: Array) -> Iterator[tuple[Array, Array | slice]]:
        numbers = addresses >> _PAGE_BITS
        first, last = int(numbers.min()), int(numbers.max())
        for number in range(first, last + 1):
            yield self._page(number), slice(None) if first == last else numbers == number

    def _page(self, number: int) -> Array:
        if number not in self._pages:
            self._pages[number] = np.zeros(1 << _PAGE_BITS, np.int32)
        return self._pages[number]
