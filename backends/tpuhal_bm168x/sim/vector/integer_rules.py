"""The vector unit's integer arithmetic. The chip works in 64 bits, and shifts left by a positive amount."""

from tpuhal.numerics import DType, Rounding
from tpuhal.sim import rules
from tpuhal.sim.expr import Expr, bit_length, clamp, maximum, rarely, select, wrap
from tpuhal_bm168x.isa import Bm168xChip

_BEYOND_32_BITS = 1 << 32
_FOR_POSITIVES = {Rounding.HALF_AWAY: Rounding.HALF_UP, Rounding.TOWARD_ZERO: Rounding.DOWN}


def saturate(x: Expr, dtype: DType, *, symmetric: bool = False) -> Expr:
    """A symmetric range leaves out a signed type's least value."""
    low, high = dtype.range
    return clamp(x, max(low, -high) if symmetric else low, high)


def shift(x: Expr, amount: Expr, rounding: Rounding, *, unsigned: bool = False) -> Expr:
    """x * 2**amount, rounded. An `unsigned` x may fill all 64 bits, and so may the result."""
    right = _shift_right(x, -amount, rounding, unsigned)
    if amount.high <= 0:
        return right
    left = x << (amount & 31)
    return left if amount.low > 0 else rarely(amount > 0, left, right)


def scale(chip: Bm168xChip, x: Expr, amount: Expr, rounding: Rounding, *, unsigned: bool = False) -> Expr:
    """As `shift`, for a result that will be saturated: one too large for 32 bits may be any such number."""
    shifted = shift(x, amount, rounding, unsigned=unsigned)
    if max(-shifted.low, shifted.high) < 1 << 63:
        return shifted
    positive = select(shifted < 0, _BEYOND_32_BITS, shifted)
    if unsigned:
        return positive
    if chip.generation:
        # BM1688 keeps the sign of a number whose shift overflows.
        shifted = select(x < 0, maximum(x, -_BEYOND_32_BITS) << (amount & 31), positive)
    bounded = clamp(shifted, -_BEYOND_32_BITS, _BEYOND_32_BITS)
    return rarely(amount > 0, bounded, _shift_right(x, -amount, rounding, unsigned))


def requantize(
    chip: Bm168xChip, x: Expr, multiplier: Expr, amount: Expr, zero_point: Expr, rounding: Rounding
) -> Expr:
    """x * multiplier * 2**amount + zero_point, yet to be saturated."""
    return scale(chip, x * multiplier, amount, rounding) + zero_point


def rotate(x: Expr, amount: Expr, dtype: DType) -> Expr:
    word, left = unsigned_bits(x, dtype), amount & dtype.bits - 1
    return word << left | word >> dtype.bits - left


def leading_zeros(x: Expr, dtype: DType) -> Expr:
    return dtype.bits - bit_length(unsigned_bits(x, dtype))


def unsigned_bits(x: Expr, dtype: DType) -> Expr:
    return wrap(x, DType.integer(dtype.bits, signed=False))


def _shift_right(x: Expr, amount: Expr, rounding: Rounding, unsigned: bool) -> Expr:
    if not unsigned or x.low >= 0:
        return rules.shift_right(x, amount, rounding)
    # A product of two u32s that reads as negative is 2**64 too small.
    count = clamp(amount, 0, 63)
    shifted = rules.shift_right(x, count, _FOR_POSITIVES.get(rounding, rounding))
    return shifted + select(x < 0, 2 << 63 - count, 0)
