"""How convolutions and matrix products add up floats, and what they store."""

from tpuhal.numerics import DType
from tpuhal.sim import AlternatingSum, Expr, GroupedSum, Sum, bits, expression, from_bits, select
from tpuhal.sim.rules import narrow
from tpuhal_bm168x.isa.chips import Bm168xChip
from tpuhal_bm168x.isa.filters import channel_block
from tpuhal_bm168x.sim.vector import float_rules


def float_sum(
    chip: Bm168xChip, dtype: DType, bias: Expr | None, old: Expr | None = None, *, convolution: bool = False
) -> tuple[Sum, tuple[Expr, ...]]:
    """The rule for operands of `dtype`, and its accumulators' starts. `old` is a result to add to.

    A convolution and a matrix product differ only in which of two NaNs they pass on.
    """
    if dtype is DType.F32:
        # The bias and the old result are terms like any other, so the old result moves each product over.
        zero = expression(0.0)
        first = zero if bias is None else bias
        weights_win = chip.traits.weights_nan_wins or not convolution
        empty = expression(-0.0) if chip.traits.matrices_always_biased and not convolution else zero
        starts = (empty, first) if old is None else (first, old)
        return AlternatingSum(weights_win=weights_win, second_wins=old is not None), starts
    rule = GroupedSum(
        group=channel_block(chip, dtype),
        group_wins=not convolution,
        infinity_hides_nan=chip.traits.infinity_hides_nan,
        garbles_tiny_products=dtype is DType.F16 and chip.traits.garbles_tiny_f16_products,
    )
    if bias is None or old is None:
        return rule, tuple(start for start in (bias, old) if start is not None)
    return rule, (from_bits(float_rules.add(bits(bias), bits(old), DType.F32)),)


def stored(chip: Bm168xChip, total: Expr, dtype: DType) -> Expr:
    """The bits of an f32 sum in the result's type. A narrower NaN keeps only its sign, if the chip's have
    one.
    """
    if dtype is DType.F32:
        return float_rules.settled(chip, bits(total), dtype)
    if chip.traits.single_nan:
        return narrow(total, dtype)
    return narrow(total, dtype, nan=bits(total) >> 16 | 0x7FFF)


def without_negatives(raw: Expr, dtype: DType) -> Expr:
    """A ReLU that looks only at a float's sign bit."""
    return select((raw >> dtype.bits - 1 & 1).equals(0), raw, 0)
