"""Remembers decompressed streams. Models load their weights this way, often many times in one run."""

from weakref import WeakValueDictionary

import numpy as np

from tpuhal.numerics import Array
from tpuhal_cv18xx.sim.compression import decompress


class DecodedStream:
    """`elements` are those of `source` as it was at the last `refresh`."""

    def __init__(self, source: Array, count: int, itemsize: int) -> None:
        self.elements: Array = np.zeros(count, f"u{itemsize}")
        self._source = source
        self._decoded = bytearray()

    def refresh(self) -> None:
        if not self._decoded or self._decoded != self._source[: len(self._decoded)].data:
            self.elements[:], used = decompress(self._source, self.elements.size, self.elements.itemsize)
            self._decoded = bytearray(self._source[:used].data)


class DecodedStreams:
    """A stream is kept for as long as a prepared command uses it."""

    def __init__(self) -> None:
        self._streams: WeakValueDictionary[tuple[int, ...], DecodedStream] = WeakValueDictionary()

    def find(self, source: Array, count: int, itemsize: int) -> DecodedStream:
        # The host's address tells apart two buffers that had one device address in turn.
        key = (source.ctypes.data, source.size, count, itemsize)
        return self._streams.get(key) or self._streams.setdefault(key, DecodedStream(source, count, itemsize))
