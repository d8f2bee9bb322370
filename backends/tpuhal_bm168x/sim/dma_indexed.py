"""GDMA commands whose addresses depend on data: gather, scatter, masked select and nonzero."""

from collections.abc import Iterable

import attrs
import numpy as np

from tpuhal import AccessError, CommandError, limits
from tpuhal.numerics import Array, DType
from tpuhal.sim import Expr, Host, Map, Op, View, load, lookup, scalar, select
from tpuhal_bm168x.isa.transfers import Tile, tiles
from tpuhal_bm168x.sim.operands import Lowering, Operation

_ROWS, _COLUMNS = 2, 3
_FEW_ELEMENTS, _SMALL_TABLE = 1 << 14, 1 << 19
_F32_EXPONENT = 0x7F800000


class _Rows:
    """The rows of a [1, channels, rows, width] tile, picked by a list of numbers for each channel."""

    def __init__(self, op: Operation, tile: Tile) -> None:
        self._tile, self._first_row = tile, op["first_row"]
        self.view = _allocated_part(op, tile, _ROWS)

    @property
    def is_whole(self) -> bool:
        """Whether every row is allocated, and lies plainly, so that any number can be followed unchecked."""
        view = self.view
        plain = view.axes[_ROWS].step is not None and view.axes[_COLUMNS].step == view.dtype.itemsize
        return plain and 0 < view.shape[_ROWS] == self._tile.shape[_ROWS]

    def looked_up(self, index: Expr, filler: Expr) -> Expr:
        row, table = index - scalar(self._first_row), self.view.raw[:1, :, None].transpose(0, 1, 2, 4, 3)
        return select((row >= 0) & (row < scalar(table.shape[-1])), lookup(table, row), filler)

    def select(self, index: Array, channels: int) -> tuple[Array, Array, Array]:
        """Every run of a row's length in the memory, the runs that are picked, and which numbers pick one."""
        view = self.view
        index = np.broadcast_to(index, (channels, index.shape[1])).astype(np.int64) - self._first_row
        valid = (index >= 0) & (index < self._tile.shape[_ROWS])
        _check_allocated(self._tile, view, _ROWS, int(index[valid].max(initial=0)) + 1)
        starts = view[0, :, :1, 0].element_offsets() + index * (view.axes[_ROWS].step or 0)
        size = view.shape[_COLUMNS] * view.dtype.itemsize
        runs = np.lib.stride_tricks.sliding_window_view(view.block.data, size, writeable=True)
        return runs, starts[valid], valid


def _allocated_part(op: Operation, tile: Tile, axis: int) -> View:
    """A tile may be declared longer than its buffer, as long as the data leads to no more than that."""
    step = tile.strides[axis] * tile.dtype.itemsize
    if tile.space != "global" or not step:
        return op.tile(tile)
    start, data = op.core.memory.locate(tile.address, 1)
    excess = tile.address + tile.extent - start - data.size
    shape = list(tile.shape)
    shape[axis] = max(1, shape[axis] - max(0, -(-excess // step)))
    n, c, h, w = shape
    return op.tile(attrs.evolve(tile, shape=(n, c, h, w)))


def _check_allocated(tile: Tile, view: View, axis: int, count: int) -> None:
    if count > view.shape[axis]:
        end = tile.address + count * tile.strides[axis] * tile.dtype.itemsize
        raise AccessError(f"global memory {tile.address:#x} to {end:#x} is not within one allocation")


def _gather(op: Operation) -> Iterable[Op]:
    """A number past the last row gives the constant."""
    found = tiles(op.chip, op.command)
    rows, index, result = _Rows(op, found["src"]), op.tile(found["index"]), op.tile(found["dst"])
    limits.check(
        "the size of a gather's result", result.size * result.dtype.itemsize, limits.SCRATCH_BYTES // 16
    )
    word = np.dtype(f"u{result.dtype.itemsize}")
    filler = np.uint32(op["constant_value"]).astype(word)
    is_small = 0 < result.size <= _FEW_ELEMENTS and rows.view.size <= _SMALL_TABLE
    if is_small and rows.is_whole and result.shape[::2] == index.shape[::2]:
        return [Map(result, rows.looked_up(load(index[:, :, :, :1]), scalar(int(filler))))]

    def gather() -> None:
        runs, picked, valid = rows.select(index.read()[0, :, :, 0], result.shape[1])
        values = np.full(result.shape[1:], filler)
        values[valid] = runs[picked].view(word)
        result.raw.write(values.view(result.raw.dtype.numpy))

    return [Host(gather, [rows.view, index], [result])]


def _scatter(op: Operation) -> Iterable[Op]:
    """A number past the last row drops its row. Where numbers repeat, the last row stays."""
    found = tiles(op.chip, op.command)
    rows, index = _Rows(op, found["dst"]), op.tile(found["index"])
    channels = rows.view.shape[1]
    source = op.tile(found["src"])[0].broadcast((channels, *found["src"].shape[2:]))
    limits.check(
        "the size of a scatter's source", source.size * source.dtype.itemsize, limits.SCRATCH_BYTES // 16
    )

    def scatter() -> None:
        runs, picked, valid = rows.select(index.read()[0, :, :, 0], channels)
        runs[picked] = np.ascontiguousarray(source.read()[valid]).view(np.uint8)

    return [Host(scatter, [source, index], [rows.view])]


def _is_set(op: Operation, view: View) -> Array:
    """Unless masks are numbers, an f32 subnormal is not set, and every other type is tested by its bits."""
    bits = view.raw.read().ravel()
    if op.chip.traits.masks_are_numbers:
        return np.asarray(bits << view.dtype.is_float != 0)
    return np.asarray((bits & _F32_EXPONENT if view.dtype is DType.F32 else bits) != 0)


def _compact(op: Operation) -> Iterable[Op]:
    """Keep the elements whose mask is set or, with no mask, the positions of those that are set."""
    found = tiles(op.chip, op.command)
    target = found["dst"]
    if target.space == "local" or not ("mask" in found or not target.dtype.is_float):
        raise CommandError("the result must lie outside local memory, and positions must be integers")
    source, result = op.tile(found["src"]), _allocated_part(op, target, _COLUMNS)
    mask = op.tile(found["mask"]) if "mask" in found else source

    def compact() -> None:
        kept = np.flatnonzero(_is_set(op, mask))
        values = source.raw.read().ravel()[kept] if "mask" in found else kept + op["dst_n_stride"]
        _check_allocated(target, result, _COLUMNS, kept.size)
        result.raw[0, 0, 0, : kept.size].write(values.astype(result.raw.dtype.numpy))

    return [Host(compact, [source, mask], [result])]


LOWERINGS: dict[str, Lowering] = {
    "dma.gather": _gather,
    "dma.scatter": _scatter,
    "dma.masked_select": _compact,
    "dma.masked_select.ncw": _compact,
    "dma.nonzero": _compact,
}
