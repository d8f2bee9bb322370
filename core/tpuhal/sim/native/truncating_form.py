"""The inner loops of `TruncatingSum`."""

import math
from typing import ClassVar

import attrs

from tpuhal.sim.expr import Expr, bits, from_bits, select
from tpuhal.sim.native.code import Function, Value, constant
from tpuhal.sim.native.grouped_form import magnitude
from tpuhal.sim.native.sum_forms import SumForm, Tile, accumulated
from tpuhal.sim.native.target import Target
from tpuhal.sim.rules import SMALLEST_NORMAL

_NAN_BITS, _LARGEST_BITS = 0x7FC00000, 0x7F7FFFFF
# No sum of smaller factors, from a smaller start, overflows.
_HUGE_FACTOR, _HUGE_START = 2.0**48, 2.0**120


@attrs.frozen
class Truncating(SumForm):
    """`TruncatingSum`, compiled. It gives up on a subnormal start, which the processor would flush.

    A huge factor goes in as a NaN whose low bits are its bf16. A tile that meets one starts again, and
    watches for overflow.
    """

    toward_zero: ClassVar[bool] = True
    gives_up: ClassVar[bool] = True

    def operand(self, x: Expr, target: Target) -> Expr:
        hidden = from_bits(bits(x) >> 16 & 0xFFFF | _NAN_BITS)
        return select(abs(x) < _HUGE_FACTOR, super().operand(x, target), hidden)

    def start(self, x: Expr, target: Target) -> Expr:
        is_subnormal = (abs(x) < SMALLEST_NORMAL) & ~x.equals(0)
        return select(is_subnormal, math.nan, select(x.equals(x), x, math.inf))

    def sums(self, tile: Tile) -> list[Value]:
        f, totals = tile.f, accumulated(tile, 0, 1)
        huge = constant("i1", 0, tile.target.lanes)
        for start in tile.starts(0):
            huge = f.op("or", huge, f.compare("oge", f.intrinsic("fabs", start.get()), _HUGE_START))
        with f.when(f.op("or", f.any(huge), tile.any_nan([total.get() for total in totals])), rare=True):
            rows = max(tile.target.registers // 4 // tile.width, 1)  # Each sum takes two registers.
            parts = (
                attrs.evolve(tile, weights=tile.weights[row:][:rows], totals=tile.totals[row:][:rows])
                for row in range(0, len(tile.weights), rows)
            )
            for total, watched in zip(
                totals, [x for part in parts for x in _watched_sums(part)], strict=True
            ):
                total.set(watched)
        return [f.op("fadd", total.get(), 0.0) for total in totals]


def _watched_sums(tile: Tile) -> list[Value]:
    """Rounding toward zero turns an overflow into the largest number, so that is what to watch for."""
    f, totals, largest = tile.f, tile.starts(0), tile.zeros("i32")
    with f.loop(0, tile.terms) as term:
        for total, top, (a, b) in zip(totals, largest, tile.factors(term, "float"), strict=True):
            product = tile.multiply(_revealed(f, a), _revealed(f, b))
            total.set(tile.add(total.get(), product))
            for value in (product, total.get()):
                top.set(f.intrinsic("smax", top.get(), magnitude(f, value)))
    results = []
    for total, top, start in zip(totals, largest, tile.starts(0), strict=True):
        result = f.select(f.compare("slt", top.get(), _LARGEST_BITS), total.get(), math.inf)
        results.append(f.select(tile.is_nan(start.get()), start.get(), result))
    return results


def _revealed(f: Function, factor: Value) -> Value:
    raw = f.cast("bitcast", factor, "i32")
    return f.cast("bitcast", f.select(f.compare("sge", raw, _NAN_BITS), f.op("shl", raw, 16), raw), "float")
