"""The kernel of a Convolve: a matrix product in register tiles, whose vectors run across output positions."""

from typing import NamedTuple

import numpy as np

from tpuhal.numerics import Array
from tpuhal.sim.native.code import Function, Value, constant
from tpuhal.sim.native.float_steps import in_float_mode
from tpuhal.sim.native.sum_forms import SumForm, Tile
from tpuhal.sim.native.target import Target
from tpuhal.sim.native.tasks import Call, place, read_place, table_pointer
from tpuhal.sim.view import View

_NOTHING = np.zeros(1, np.int64)
_Range = tuple[Value, Value]


class ProductKernel(NamedTuple):
    """A matrix product in tiles of `rows` of weights by `vectors` of positions. Elements take four bytes.

    One that `skips_repeats` copies the sums of positions that repeat earlier ones, as a text's padding does.
    """

    form: SumForm
    rows: int
    vectors: int
    skips_repeats: bool = False

    def call(
        self,
        weights: View,
        totals: View,
        image: View,
        taps: Array,
        target: Target,
        *,
        valid: Array = _NOTHING,
        groups: Array = _NOTHING,
        by_rows: bool = True,
        novel: View | None = None,
    ) -> Call:
        """A call of this kernel. Weights are [row, term], and totals [row, chain, position].

        Term t starts `taps[t]` bytes into `image`. For floats, `valid` is nonzero at the positions that
        count. `groups` lists the term at which each group starts, and the last one ends. The items are rows
        if `by_rows`, else vectors of positions. `novel` is 0 at each position that is like the one a vector
        before it.
        """
        pointers = [place(image)[0], *map(table_pointer, (taps, valid, groups, weights.axes[0].offsets))]
        counts = [groups.size - 1, taps.size, weights.shape[0], totals.shape[-1] // target.lanes, by_rows]
        return Call(
            self, [*place(weights), *place(totals), *pointers, *counts, place(novel)[0] if novel else 0]
        )

    def cost(self, macs: int, target: Target) -> int:
        return int(macs / (target.lanes * self.form.macs_per_lane_nanosecond))

    def source(self, name: str, target: Target) -> str:
        return in_float_mode(
            name, target, lambda f: self._write(f, target), toward_zero=self.form.toward_zero
        )

    def _write(self, f: Function, target: Target) -> None:
        arguments = f.parameters[0]
        weights, totals = read_place(f, 0), read_place(f, 3)
        image, taps, valid, groups, row_offsets = (f.word(arguments, 6 + i, "ptr") for i in range(5))
        group_count, terms, rows, vectors, by_rows = (f.word(arguments, 11 + i) for i in range(5))
        (first_row, rows), (first, stop) = item_ranges(f, by_rows, rows, vectors)
        chain = f.op("mul", vectors, target.lanes)
        failed = f.variable(constant("i1", 0))

        rest = f.op("sub", stop, f.op("urem", f.op("sub", stop, first), self.vectors))
        for low, high, width in ((first, rest, self.vectors), (rest, stop, 1)):
            with f.loop(low, high, width) as vector, f.loop(first_row, rows, self.rows) as row:
                position = f.op("mul", vector, target.lanes)
                # A tile past the last row repeats that row.
                indices = [
                    f.intrinsic("smin", f.op("add", row, i), f.op("sub", rows, 1)) for i in range(self.rows)
                ]
                starts = [
                    f.op("add", f.op("mul", f.op("mul", i, self.form.chains), chain), position)
                    for i in indices
                ]
                tile = Tile(
                    f=f,
                    target=target,
                    toward_zero=self.form.toward_zero,
                    width=width,
                    weights=[f.at(weights, f.word(row_offsets, i)) for i in indices],
                    totals=[f.at(totals, start, "i32") for start in starts],
                    chain=chain,
                    image=f.at(image, position, "i32"),
                    valid=f.at(valid, position, "i32"),
                    taps=taps,
                    terms=terms,
                    groups=groups,
                    group_count=group_count,
                )
                is_new = self._copy_if_repeated(tile, position, f.compare("sgt", vector, first))
                with f.when(is_new):
                    results = self.form.sums(tile)
                    for total, result in zip(tile.places(0), results, strict=True):
                        f.store(total, result)
                    if self.form.gives_up:
                        failed.set(f.op("or", failed.get(), tile.any_nan(results)))
        f.leave(f.resize(failed.get(), "i32", signed=False))

    def _copy_if_repeated(self, tile: Tile, position: Value, follows: Value) -> Value:
        """Whether the tile is still to be computed. It `follows` if this call has done the vector before."""
        if not self.skips_repeats:
            return constant("i1", 1)
        f, lanes = tile.f, tile.target.lanes
        marks = f.load(f.at(f.word(f.parameters[0], 16, "ptr"), position, "i32"), "i32", tile.width * lanes)
        is_new = f.op("or", f.any(f.compare("ne", marks, 0)), f.op("xor", follows, -1))
        with f.when(f.op("xor", is_new, -1)):
            for total in tile.places(0):
                f.store(total, f.load(f.at(total, -lanes, "i32"), "i32", lanes))
        return is_new


def item_ranges(f: Function, by_rows: Value, rows: Value, vectors: Value) -> tuple[_Range, _Range]:
    """The rows and the vectors of a call: its items of the one, and all of the other."""
    _, begin, end, _ = f.parameters
    by_rows, zero = f.compare("ne", by_rows, 0), constant("i64", 0)
    own_rows = f.select(by_rows, begin, zero), f.select(by_rows, end, rows)
    return own_rows, (f.select(by_rows, zero, begin), f.select(by_rows, vectors, end))
