"""A quicker inner loop of `GroupedSum`, for processors that take the larger magnitude in one instruction."""

import attrs
import numpy as np

from tpuhal.numerics import Array
from tpuhal.sim.native.code import Value, Variable, constant
from tpuhal.sim.native.grouped_form import Grouped, add_truncated
from tpuhal.sim.native.sum_forms import Tile
from tpuhal.sim.native.target import Target
from tpuhal.sim.sums import GroupedSum

_FEWEST_GROUPS = 3
_LARGER_MAGNITUDE, _CURRENT_ROUNDING = 0b1011, 4


@attrs.frozen
class Overlapped(Grouped):
    """`Grouped` for groups of equal length. It adds up one group while it multiplies the next.

    That hides the stores of the products behind arithmetic. A tile that meets anything unusual starts again
    in the plain way.
    """

    @staticmethod
    def suits(rule: GroupedSum, starts: Array, target: Target) -> bool:
        """`starts` lists where each group starts, and the last one ends."""
        # Under a rule that garbles tiny products, unusual groups are too common.
        if not target.larger_magnitude or rule.garbles_tiny_products:
            return False
        return bool(
            starts.size > _FEWEST_GROUPS and np.ptp(np.diff(starts)) == 0 and starts[-1] >= target.lanes
        )

    def shape(self, target: Target) -> tuple[int, int]:
        return 8, 1

    def sums(self, tile: Tile) -> list[Value]:
        f, lanes, totals = tile.f, tile.target.lanes, tile.starts(0)
        count = f.word(tile.groups, 1)
        _, places = self.room_for_products(tile)
        # The instruction overlooks NaN. Zero times each factor tells whether one could arise.
        probe, largest = f.variable(constant("float", 0.0, lanes)), tile.zeros("float")

        def multiply(first: Value, index: Value) -> None:
            factors = list(tile.factors(f.op("add", first, index), "float"))
            for _, x in factors[: tile.width]:
                _note(tile, probe, x)
            for place, top, (a, b) in zip(places(index), largest, factors, strict=True):
                product = tile.multiply(a, b)
                f.store(place, product)
                top.set(_larger_magnitude(tile, top.get(), product))

        def add_up(following: Value | None) -> None:
            tops = [f.cast("bitcast", top.get(), "i32") for top in largest]
            unusual.set(f.op("or", unusual.get(), self.any_unusual(f, tops)))
            scales, wholes = [self.scale(f, top) for top in tops], tile.zeros("i32")
            for top in largest:
                top.set(constant("float", 0.0, lanes))
            with f.loop(0, count) as index:
                add_truncated(f, wholes, places(index), scales)
                if following:
                    multiply(following, index)
            self.add_groups(tile, totals, wholes, scales)

        def is_spoilt() -> Value:
            return f.op("or", unusual.get(), f.any(tile.is_nan(probe.get())))

        unusual, first = f.variable(constant("i1", 0)), f.variable(count)
        _note_weights(tile, probe)
        with f.loop(0, count) as index:
            multiply(constant("i64", 0), index)
        with f.repeat() as again:
            add_up(first.get())
            first.set(f.op("add", first.get(), count))
            again.set(f.op("and", f.compare("slt", first.get(), tile.terms), f.op("xor", is_spoilt(), -1)))
        add_up(None)
        with f.when(is_spoilt(), rare=True):
            for total, exact in zip(totals, super().sums(tile), strict=True):
                total.set(exact)
        return [total.get() for total in totals]


def _note(tile: Tile, probe: Variable, factor: Value) -> None:
    probe.set(tile.f.intrinsic("fma", factor, 0.0, probe.get()))


def _note_weights(tile: Tile, probe: Variable) -> None:
    f, lanes = tile.f, tile.target.lanes
    with f.loop(0, tile.terms, lanes) as term:
        start = f.intrinsic("smin", term, f.op("sub", tile.terms, lanes))
        total, *others = (f.load(f.at(row, start, "float"), "float", lanes) for row in tile.weights)
        for other in others:
            total = f.op("fadd", total, other)
        _note(tile, probe, total)


def _larger_magnitude(tile: Tile, a: Value, b: Value) -> Value:
    choice, every_lane = constant("i32", _LARGER_MAGNITUDE), constant("i16", -1)
    rest = choice, a, every_lane, constant("i32", _CURRENT_ROUNDING)
    return tile.f.call(f"@llvm.x86.{tile.target.larger_magnitude}", "float", a.lanes, a, b, *rest)
