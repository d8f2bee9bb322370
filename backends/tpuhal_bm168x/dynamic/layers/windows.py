"""The geometry of windows that slide over an image."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import attrs
import numpy as np

from tpuhal import limits
from tpuhal.numerics import Array
from tpuhal_bm168x.dynamic.layers.define import checked


@attrs.frozen
class Slide:
    """A window's path along one axis. A deconvolution first puts `gap` elements between neighbours."""

    size: int
    kernel: int = 1
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1
    gap: int = 0

    def __attrs_post_init__(self) -> None:
        if min(self.kernel, self.stride, self.dilation, self.gap + 1) < 1:
            raise ValueError("a kernel size, stride or dilation is not positive")

    @classmethod
    def each(
        cls,
        sizes: Sequence[int],
        kernel: Sequence[int],
        stride: Sequence[int],
        pads: Sequence[int],
        dilation: Sequence[int] = (),
    ) -> "list[Slide]":
        """`pads` holds a pair for each axis."""
        axes = zip(sizes, kernel, stride, pads[::2], pads[1::2], dilation or [1] * len(sizes), strict=True)
        return [cls(*numbers) for numbers in axes]

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def filled(self) -> int:
        return (self.size - 1) * (self.gap + 1) + 1

    @property
    def count(self) -> int:
        """The size of the result."""
        room = self.before + self.filled + self.after
        if room < self.span:
            raise ValueError(f"a window of {self.span} does not fit {room} padded elements")
        return (room - self.span) // self.stride + 1


def padded(x: Array, slides: Sequence[Slide], fill: float) -> Array:
    """`x` with gaps and padding on its last axes. Negative padding cuts."""
    outer = x.shape[: x.ndim - len(slides)]
    sizes = [max(s.before, 0) + s.filled + max(s.after, 0) for s in slides]
    result = x
    if (*outer, *sizes) != x.shape:
        result = np.full(checked([*outer, *sizes]), fill, x.dtype)
        inside = (slice(max(s.before, 0), max(s.before, 0) + s.filled, s.gap + 1) for s in slides)
        _cut(result, inside)[...] = x
    return _cut(result, (slice(max(-s.before, 0), s.after if s.after < 0 else None) for s in slides))


def _cut(x: Array, last_axes: Iterable[slice]) -> Array:
    parts = tuple(last_axes)
    return x[(slice(None),) * (x.ndim - len(parts)) + parts]


def positions(x: Array, slides: Sequence[Slide], fill: float) -> Iterator[Array]:
    """For each position in the kernel, row by row, the element that every window has there."""
    count = math.prod(slide.kernel for slide in slides)
    plane, counts = padded(x, slides, fill), [slide.count for slide in slides]
    limits.check("the number of terms in a layer", count * (x.size + 4096), limits.COMMAND_TERMS >> 2)
    for offsets in itertools.product(*(range(0, s.span, s.dilation) for s in slides)):
        parts = zip(offsets, counts, slides, strict=True)
        yield _cut(plane, (slice(first, first + (n - 1) * s.stride + 1, s.stride) for first, n, s in parts))


def alternating_sum(terms: Iterable[Array]) -> Array:
    """As the pooling unit adds: by two accumulators of the terms' own type, in turn."""
    totals: list[Array] = []
    for index, term in enumerate(terms):
        if index < 2:
            totals.append(term)
        else:
            totals[index % 2] = totals[index % 2] + term
    return np.asarray(totals[0] + totals[1] if totals[1:] else totals[0])
