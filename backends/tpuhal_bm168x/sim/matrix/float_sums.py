"""How convolutions and matrix products add up floats, and what they store."""

from tpuhal.numerics import DType
from tpuhal.sim.expr import Expr, bits, expression, from_bits, select
from tpuhal.sim.rules import SMALLEST_NORMAL, narrow
from tpuhal.sim.sums import AlternatingSum, GroupedSum, Sum
from tpuhal_bm168x.isa import Bm168xChip
from tpuhal_bm168x.sim.vector import float_rules


def channel_block(chip: Bm168xChip, dtype: DType) -> int:
    """The input channels that the chip multiplies at once, which lie together in a convolution's weights."""
    return 1 if dtype is DType.F32 else chip.lanes * 8 // dtype.bits


def float_sum(
    chip: Bm168xChip, dtype: DType, bias: Expr | None, old: Expr | None = None, *, weights_win: bool = True
) -> tuple[Sum, tuple[Expr, ...]]:
    """The rule for operands of `dtype`, and its accumulators' starts. `old` is a result to add to."""
    zero = expression(0.0)
    if dtype is DType.F32:
        # The bias and the old result are terms like any other, so the old result moves each product over.
        first = zero if bias is None else _added_to_zero(bias)
        starts = (zero, first) if old is None else (first, _added_to_zero(old))
        return AlternatingSum(weights_win=weights_win, second_wins=old is not None), starts
    garbles = dtype is DType.F16 and bool(chip.generation)
    rule = GroupedSum(group=channel_block(chip, dtype), garbles_tiny_products=garbles)
    if bias is None or old is None:
        return rule, tuple(start for start in (bias, old) if start is not None)
    return rule, (from_bits(float_rules.add(bits(bias), bits(old), DType.F32)),)


def stored(total: Expr, dtype: DType) -> Expr:
    """The bits of an f32 sum in the result's type. A 16-bit NaN keeps only its sign."""
    return bits(total) if dtype is DType.F32 else narrow(total, dtype, nan=bits(total) >> 16 | 0x7FFF)


def without_negatives(raw: Expr, dtype: DType) -> Expr:
    """A ReLU that looks only at a float's sign bit."""
    return select((raw >> dtype.bits - 1 & 1).equals(0), raw, 0)


def _added_to_zero(x: Expr) -> Expr:
    return select(abs(x) < SMALLEST_NORMAL, 0.0, x)
