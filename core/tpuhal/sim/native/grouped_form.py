"""The inner loops of `GroupedSum`."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import ClassVar

import attrs

from tpuhal.sim.native.code import Function, Value, Variable, constant
from tpuhal.sim.native.float_steps import FloatSteps
from tpuhal.sim.native.sum_forms import SumForm, Tile
from tpuhal.sim.native.target import Target
from tpuhal.sim.rules import SMALLEST_NORMAL
from tpuhal.sim.sums import GroupedSum

_INFINITY_BITS = 0x7F800000
# Below this, no group's sum overflows.
_HUGE_BITS = (127 + 118) << 23


@attrs.frozen
class Grouped(SumForm):
    """`GroupedSum`, compiled: a pass for a group's products and their largest, then one for their sum."""

    macs_per_lane_nanosecond: ClassVar[float] = 1.5
    rule: GroupedSum

    def shape(self, target: Target) -> tuple[int, int]:
        return 4, 2

    def sums(self, tile: Tile) -> list[Value]:
        f, lanes, totals = tile.f, tile.target.lanes, tile.starts(0)
        store, places = self.room_for_products(tile)

        with f.loop(0, tile.group_count) as group:
            first = f.word(tile.groups, group)
            count = f.op("sub", f.word(tile.groups, f.op("add", group, 1)), first)
            largest = tile.zeros("i32")
            with f.loop(0, count) as index:
                factors = tile.factors(f.op("add", first, index), "float")
                for place, top, (a, b) in zip(places(index), largest, factors, strict=True):
                    product = tile.multiply(a, b)
                    f.store(place, product)
                    top.set(f.intrinsic("smax", top.get(), magnitude(f, product)))

            unusual = self.any_unusual(f, [top.get() for top in largest])
            with f.when(unusual, rare=True), tile.one_by_one(totals) as (slot, total):
                own = f.at(store, f.op("mul", slot, lanes), "float")
                total.set(self.add_unusual(tile, total.get(), own, len(totals) * lanes, count))

            with f.when(f.op("xor", unusual, -1)):
                # Each sum takes two registers.
                for start in range(0, len(totals), most := tile.target.registers // 4):
                    part = slice(start, start + most)
                    scales = [self.scale(f, top.get()) for top in largest[part]]
                    wholes = tile.zeros("i32")[part]
                    with f.loop(0, count) as index:
                        add_truncated(f, wholes, places(index)[part], scales)
                    self.add_groups(tile, totals[part], wholes, scales)
        return [total.get() for total in totals]

    def room_for_products(self, tile: Tile) -> tuple[Value, Callable[[Value], list[Value]]]:
        """Room for a group's products, and a function from a term's index to its place for each sum."""
        f, lanes, sums = tile.f, tile.target.lanes, len(tile.weights) * tile.width
        store = f.stack("float", lanes, self.rule.group * sums)

        def places(index: Value) -> list[Value]:
            row = f.at(store, f.op("mul", index, sums * lanes), "float")
            return [f.at(row, i * lanes, "float") for i in range(sums)]

        return store, places

    def add_groups(
        self, tile: Tile, totals: Sequence[Variable], wholes: Sequence[Variable], scales: Sequence[Value]
    ) -> None:
        """Add each finished group to its total."""
        for total, whole, scale in zip(totals, wholes, scales, strict=True):
            total.set(tile.add(total.get(), self.unscaled(tile.f, whole.get(), scale)))

    def scale(self, f: Function, largest: Value) -> Value:
        """The power of two that puts the largest product just below 2**digits."""
        exponent = f.intrinsic("smax", f.op("and", largest, _INFINITY_BITS), self.rule.digits << 23)
        top = constant("i32", (253 + self.rule.digits << 23) - (1 << 32), largest.lanes)
        return f.cast("bitcast", f.op("sub", top, exponent), "float")

    def unscaled(self, f: Function, whole: Value, scale: Value) -> Value:
        unit = f.op("sub", constant("i32", 254 << 23, scale.lanes), f.cast("bitcast", scale, "i32"))
        return f.op("fmul", f.cast("sitofp", whole, "float"), f.cast("bitcast", unit, "float"))

    def any_unusual(self, f: Function, largest: Sequence[Value]) -> Value:
        """Whether a group might not be finite, or is nonzero and too small to scale in f32."""
        top, bottom = largest[0], f.op("sub", largest[0], 1)
        for other in largest[1:]:
            top, bottom = f.intrinsic("smax", top, other), f.intrinsic("umin", bottom, f.op("sub", other, 1))
        # Garbled products are below 2**-38, and only a small group keeps any of their digits.
        least = self.rule.digits + (127 - 38 if self.rule.garbles_tiny_products else 0)
        tiny = f.compare("ult", bottom, (least << 23) - 1)
        return f.any(f.op("or", tiny, f.compare("sge", top, _HUGE_BITS)))

    def add_unusual(
        self, steps: FloatSteps, total: Value, products: Value, pitch: int, count: Value
    ) -> Value:
        """`total` plus a group of any products, which lie `pitch` elements apart."""
        f, lanes = steps.f, steps.target.lanes

        def product(index: Value) -> Value:
            return f.load(f.at(products, f.op("mul", index, pitch), "float"), "float", lanes)

        def garbled(index: Value) -> Value:
            return _garbled(f, product(index)) if self.rule.garbles_tiny_products else product(index)

        top, positive, negative = (f.variable(constant("i32", 0, lanes)) for _ in range(3))
        with f.loop(0, count) as index:
            size = magnitude(f, product(index))
            raw = f.select(f.compare("eq", size, _INFINITY_BITS), f.cast("bitcast", product(index), "i32"), 0)
            for variable, name, value in (
                (top, "smax", size),
                (positive, "smax", raw),
                (negative, "smin", raw),
            ):
                variable.set(f.intrinsic(name, variable.get(), value))
        infinite = f.op("fadd", *(f.cast("bitcast", each.get(), "float") for each in (positive, negative)))
        has_nan = f.compare("sgt", top.get(), _INFINITY_BITS)
        if self.rule.infinity_hides_nan:
            has_nan = f.op("and", has_nan, f.compare("oeq", infinite, 0.0))
        part = f.variable(f.select(has_nan, constant("float", math.nan, lanes), infinite))

        finite = f.compare("slt", top.get(), _INFINITY_BITS)
        with f.when(f.any(finite)):
            part.set(f.select(finite, self._wide_sum(f, garbled, count, lanes), part.get()))
        group = steps.with_nans(part.get())
        return steps.add_keeping_nans(*((group, total) if self.rule.group_wins else (total, group)))

    def _wide_sum(self, f: Function, product: Callable[[Value], Value], count: Value, lanes: int) -> Value:
        """A finite group's sum in f64, which has the range for all of them."""
        top, total = f.variable(constant("i32", 0, lanes)), f.variable(constant("double", 0.0, lanes))
        with f.loop(0, count) as index:
            top.set(f.intrinsic("smax", top.get(), magnitude(f, product(index))))
        exponent = f.op("add", f.op("lshr", top.get(), 23), 1023 - 126 - self.rule.digits)
        unit = f.cast("bitcast", f.op("shl", f.resize(exponent, "i64"), 52), "double")
        scale = f.op("fdiv", constant("double", 1.0, lanes), unit)
        with f.loop(0, count) as index:
            whole = f.intrinsic("trunc", f.op("fmul", f.cast("fpext", product(index), "double"), scale))
            total.set(f.op("fadd", total.get(), whole))
        rounded = f.cast("fpext", f.cast("fptrunc", total.get(), "float"), "double")
        exact = f.op("fmul", rounded, unit)
        tiny = f.compare("olt", f.intrinsic("fabs", exact), SMALLEST_NORMAL)
        return f.cast("fptrunc", f.select(tiny, f.op("fmul", exact, 0.0), exact), "float")


def add_truncated(
    f: Function, wholes: Sequence[Variable], products: Sequence[Value], scales: Sequence[Value]
) -> None:
    """Add each stored product, scaled and cut to a whole number, to its group's sum."""
    for whole, place, scale in zip(wholes, products, scales, strict=True):
        scaled = f.op("fmul", f.load(place, "float", scale.lanes), scale)
        whole.set(f.op("add", whole.get(), f.cast("fptosi", scaled, "i32")))


def magnitude(f: Function, x: Value) -> Value:
    return f.op("and", f.cast("bitcast", x, "i32"), 0x7FFFFFFF)


def largest_of(f: Function, vectors: Sequence[Value]) -> Value:
    """The greatest `magnitude` in each lane."""
    return reduce(partial(f.intrinsic, "smax"), (magnitude(f, x) for x in vectors))


def _garbled(f: Function, product: Value) -> Value:
    size = f.op("fmul", f.intrinsic("fabs", product), 2.0**48)
    affected = f.op("and", f.compare("oge", size, 128.0), f.compare("olt", size, 1024.0))
    p = f.cast("fptosi", f.select(affected, size, 0.0), "i32")
    kept = f.select(f.compare("ne", f.op("and", p, 127), 0), f.op("or", f.op("and", p, 63), 64), 0)
    garbled = f.intrinsic("copysign", f.op("fmul", f.cast("sitofp", kept, "float"), 2.0**-48), product)
    return f.select(affected, garbled, product)
