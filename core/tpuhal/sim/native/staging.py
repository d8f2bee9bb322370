"""Lays out a Convolve's image and weights for the product kernel."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import attrs
import numpy as np

from tpuhal.errors import CommandError
from tpuhal.numerics import Array, DType, round_up
from tpuhal.sim.axis import stepped
from tpuhal.sim.convolve import Convolve
from tpuhal.sim.expr import Expr, fold, rearranged
from tpuhal.sim.native.tasks import KernelScratch, NotCompilable
from tpuhal.sim.ops import Map
from tpuhal.sim.view import View
from tpuhal.sim.window import lay_out

_MOST_PHASES = 4096
_MOST_WASTE = 64


def plane_length(elements: int) -> int:
    """The room for a plane: an odd number of cache lines, which keeps planes off each other's sets."""
    return (-(-elements // 16) | 1) * 16


@attrs.frozen
class _AxisTaps:
    """The kernel positions along one axis.

    Tap i reads `shifts[i]` elements into the plane that starts at `phases[planes[i]]`.
    """

    phases: list[int]
    planes: Array
    shifts: Array

    @classmethod
    def of(cls, kernel: int, dilation: int, stride: int, *, apart: bool = False) -> "_AxisTaps":
        places = np.arange(kernel) * dilation
        shifts = np.zeros_like(places) if apart else places // stride
        phases, planes = np.unique(places - shifts * stride, return_inverse=True)
        return cls(phases.tolist(), planes, shifts)


class Planes:
    """The padded image, as flat planes in which neighbouring outputs read neighbouring elements.

    There is a plane for each channel (or `run` of channels) and each phase of the stride. Output (n, y, x) is
    position (n * rows + y) * pitch + x; the positions in between are computed too, and dropped. After
    each phase's planes come the `spare` ones, which are the caller's to fill.
    """

    def __init__(
        self, op: Convolve, run: int, lanes: int, kernel_scratch: KernelScratch, spare: int = 0
    ) -> None:
        self._op, self._run, window = op, run, op.window
        n, _, height, width = op.result.shape
        self._down = _AxisTaps.of(window.kernel[0], window.dilation[0], window.stride[0])
        self._across = _AxisTaps.of(window.kernel[1], window.dilation[1], window.stride[1])
        if self._across.shifts.max() > 2 * width and n * height > 1:
            self._across = _AxisTaps.of(window.kernel[1], window.dilation[1], window.stride[1], apart=True)
        phases = len(self._down.phases), len(self._across.phases)
        if math.prod(phases) > _MOST_PHASES:
            raise NotCompilable
        halo = int(self._across.shifts.max())
        # A row's padding on the right can be the next row's on the left.
        right = width + halo - window.before[1] - window.size[1]
        plain = window.stride[1] == 1 and not window.insert[1] and not window.insert_last[1]
        self._shared = max(0, min(window.before[1], right, halo)) if plain else 0
        self._rows, self._pitch = height + int(self._down.shifts.max()), width + halo - self._shared
        self.positions = -(-(((n - 1) * self._rows + height - 1) * self._pitch + width) // lanes) * lanes
        if self.positions > _MOST_WASTE * (n * height * width + lanes):
            raise NotCompilable
        length = plane_length(n * self._rows * self._pitch + halo + lanes)
        count = -(-op.channels // run)
        room = kernel_scratch.shared((*phases, count + spare, length), op.total_type)
        self.view, self.spare = room[:, :, :count], room[:, :, count:]

    def outputs(self, totals: View) -> View:
        """[m, position] as [n, m, y, x]."""
        n, _, height, width = self._op.result.shape
        row = 4 * self._pitch
        return totals.with_axes(
            [stepped(n, self._rows * row), totals.axes[0], stepped(height, row), stepped(width, 4)]
        )

    def tap(self, i: int, j: int) -> View:
        """What each output reads at one kernel position, as [n, plane, y, x]."""
        start = int(self._pitch * self._down.shifts[i] + self._across.shifts[j])
        return self.outputs(self.view[int(self._down.planes[i]), int(self._across.planes[j]), :, start:])

    def taps(self, block: int) -> Array:
        """Each term's offset in bytes, by block of channels, kernel position and channel."""
        down, across, channels = (axis.offsets for axis in self.view.axes[:3])
        positions = np.add.outer(
            down[self._down.planes] + 4 * self._pitch * self._down.shifts,
            across[self._across.planes] + 4 * self._across.shifts,
        ).ravel()
        block = -(-block // self._run)
        whole = channels.size - channels.size % block
        blocks = channels[:whole].reshape(-1, 1, block) + positions[:, None]
        return np.concatenate([blocks.ravel(), np.add.outer(positions, channels[whole:]).ravel()])

    def mark_changes(self, marks: View, distance: int) -> Map:
        """Under a 1x1 kernel: nonzero where a position differs from the one `distance` before it."""
        planes = self.view[0, 0].raw
        later, earlier = planes[:, distance : self.positions], planes[:, : self.positions - distance]
        return Map(marks[distance:], fold(lambda found, a, b: found | a ^ b, 0, later, earlier))

    def fill(self, operand: Callable[[Expr], Expr]) -> Iterator[Map]:
        op, n = self._op, self._op.result.shape[0]
        size = n * self._rows * self._pitch
        for channels, pack in self._parts():
            image = pack(operand(op.image), op.window.size)
            pad, inserted = (None if x is None else pack(operand(x), (1, 1)) for x in op.fills)
            assert pad is not None
            for i, down in enumerate(self._down.phases):
                for j, across in enumerate(self._across.phases):
                    flat = self.view[i, j, channels]
                    plane = flat[:, :size].split(1, self._pitch).split(1, self._rows).transpose(1, 0, 2, 3)
                    yield from lay_out(
                        plane, image, op.window, pad, inserted, phase=(down, across), step=op.window.stride
                    )
                    if self._shared:
                        yield Map(
                            flat[None, :, None, size : size + self._shared],
                            rearranged(pad, (n, *plane.shape[1:2], 1, 1), lambda v: v[:1]),
                        )

    def _parts(self) -> Iterator[tuple[slice, Callable[[Expr, tuple[int, int]], Expr]]]:
        """Ranges of planes, and how each gets its elements from an expression over the image's channels."""
        n, count = self._op.result.shape[0], self._op.channels

        def some(x: Expr, size: tuple[int, int], channels: slice) -> Expr:
            return rearranged(x, (n, count, *size), lambda view: view[:, channels])

        def packed(first: int, stop: int, x: Expr, size: tuple[int, int]) -> Expr:
            """The channels from `first` to `stop`, a run of them in each word."""
            word = some(x, size, slice(first, stop, run)) & (1 << width) - 1
            for place in range(1, min(run, stop - first)):
                part = some(x, size, slice(first + place, stop, run))
                word = word | (part if place == run - 1 else part & (1 << width) - 1) << place * width
            return word

        run, width = self._run, 32 // self._run
        whole = count - count % run
        if run == 1:
            yield slice(None), lambda x, size: x
            return
        if whole:
            yield slice(whole // run), partial(packed, 0, whole)
        if whole < count:
            yield slice(whole // run, None), partial(packed, whole, count)


def fill_weights(rows: View, op: Convolve, weights: Expr, block: int, run: int) -> Iterator[Map]:
    """Put each output channel's weights in a row, in the order of `Planes.taps`."""
    m, kernel = op.weight_shape[0], op.window.kernel
    if run > 1:
        rows = rows.astype(DType.integer(32 // run, signed=True)).merge(1, 2)
    whole = op.channels - op.channels % block
    done = 0
    for first, count, size in ((0, whole // block, block), (whole, 1, op.channels - whole)):
        if not count * size:
            continue
        padded = round_up(size, run)
        length = count * math.prod(kernel) * padded
        part = rows[:, done : done + length].split(1, padded).split(1, kernel[1]).split(1, kernel[0])
        done += length

        def blocked(view: View, first: int = first, count: int = count, size: int = size) -> View:
            return view[:, first : first + count * size].split(1, size).transpose(0, 1, 3, 4, 2)

        try:
            yield Map(part[:m, :, :, :, :size], rearranged(weights, op.weight_shape, blocked))
        except CommandError as error:
            raise NotCompilable from error
        if padded > size:
            yield Map(part[:m, :, :, :, size:], 0)


def already_staged(filling: Sequence[Map], rows: View) -> View | None:
    """The stored weights, if `filling` would only copy each one's row as it is."""
    if len(filling) != 1 or filling[0].value.op != "load":
        return None
    copy, source = filling[0].result, filling[0].operands[0]
    is_whole = copy.size * copy.dtype.itemsize == rows.size * rows.dtype.itemsize
    is_alike = source.dtype.itemsize == copy.dtype.itemsize and source[0].is_dense
    return source if is_whole and is_alike else None
