"""Cutting tensors into tiles."""

import itertools
from collections.abc import Iterator, Sequence

from tpuhal.errors import InputError
from tpuhal.hal.kernel_tensors import Shape, checked_shape

_ROW = 64
# Every family's shape fields hold this many rows, and this many elements in a channel.
_MOST_ROWS = 512


def grid(shape: Sequence[int], tile: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """Slices that cover `shape` with tiles of at most `tile`, in row-major order."""
    shape, tile = checked_shape(shape), checked_shape(tile)
    if len(shape) != len(tile):
        raise InputError(f"the tile {list(tile)} and the shape {list(shape)} differ in rank")
    cuts = (
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, tile, strict=True)
    )
    return itertools.product(*cuts)


def runs(count: int, lanes: int, room: int) -> Iterator[tuple[slice, Shape]]:
    """Runs that cover `count` elements, each shaped to give a lane at most `room`, or else one row."""
    start = 0
    while left := count - start:
        width = min(left, _ROW)
        channels = min(lanes, left // width)
        rows = max(1, min(room // width, _MOST_ROWS, left // (channels * width)))
        stop = start + channels * rows * width
        yield slice(start, stop), (1, channels, rows, width)
        start = stop
