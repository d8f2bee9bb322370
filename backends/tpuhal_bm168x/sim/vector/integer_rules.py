"""The vector unit's integer arithmetic. The chip works in 64 bits, and shifts left by a positive amount."""

from tpuhal.numerics import DType, Rounding
from tpuhal.sim import Expr, bit_length, clamp, rarely, rules, select, wrap
from tpuhal_bm168x.isa.chips import Bm168xChip

_BEYOND_32_BITS = 1 << 32
_FAR = 1 << 30
_TOP_BIT = -(1 << 63)
_FOR_POSITIVES = {Rounding.HALF_AWAY: Rounding.HALF_UP, Rounding.TOWARD_ZERO: Rounding.DOWN}


def saturate(x: Expr, dtype: DType, *, symmetric: bool = False) -> Expr:
    """A symmetric range leaves out a signed type's least value."""
    low, high = dtype.range
    return clamp(x, max(low, -high) if symmetric else low, high)


def short_amount(amount: Expr) -> Expr:
    """An amount of which a shift to the left takes only five bits, where the other shifts take six."""
    return select(amount > 0, amount & 31, amount) if amount.high > 31 else amount


def shift(chip: Bm168xChip, x: Expr, amount: Expr, rounding: Rounding, *, unsigned: bool = False) -> Expr:
    """x * 2**amount, rounded and wrapped. An `unsigned` x may fill all 64 bits, and so may the result."""
    return _by_direction(chip, amount, x << (amount & 63), _shift_right(chip, x, -amount, rounding, unsigned))


def scale(chip: Bm168xChip, x: Expr, amount: Expr, rounding: Rounding) -> Expr:
    """As `shift`, for a result that will be saturated: one too large for 32 bits may be any such number."""
    left = x << (amount & 63)
    if left.low == _TOP_BIT:
        left = _bounded(left & ~_TOP_BIT | x & _TOP_BIT if chip.traits.shifts_keep_sign else left)
    return _by_direction(chip, amount, left, _shift_right(chip, x, -amount, rounding, unsigned=False))


def scale_sum(chip: Bm168xChip, x: Expr, amount: Expr, rounding: Rounding, *, unsigned: bool) -> Expr:
    """`scale` as the saturating add, subtract and multiply do it. Unless shifts keep their sign, they
    never overflow.
    """
    if chip.traits.shifts_keep_sign and not unsigned:
        return scale(chip, x, amount, rounding)
    right = _shift_right(chip, x, -amount, rounding, unsigned)
    if chip.traits.shifts_keep_sign:
        left = _bounded(x << (amount & 63), unsigned=True)
    else:
        left = clamp(_bounded(x, unsigned=unsigned), 1 - _BEYOND_32_BITS, _BEYOND_32_BITS - 1) << (
            amount & 63
        )
    return _by_direction(
        chip, amount, left, _bounded(right, unsigned=True) if unsigned and x.low < 0 else right
    )


def requantize(
    chip: Bm168xChip,
    x: Expr,
    multiplier: Expr,
    amount: Expr,
    zero_point: Expr,
    rounding: Rounding,
    dtype: DType,
) -> Expr:
    """x * multiplier * 2**amount + zero_point, yet to be saturated to `dtype`."""
    scaled = scale(chip, x * multiplier, amount, rounding)
    is_small = dtype.bits <= 16 and abs(zero_point).high < _FAR // 2 and abs(x).high < _BEYOND_32_BITS
    if not is_small or rounding not in (Rounding.HALF_UP, Rounding.HALF_AWAY):
        return scaled + zero_point
    # Vectors of 32 bits are several times as fast. So move the factors up until only the high word counts.
    room = max(31 - max(x.high, ~x.low).bit_length(), 0)
    raised = multiplier << clamp(amount + 33 - room, 0, 32)
    product = (x << room) * wrap(raised, DType.I32)
    high = product + (product >> 63 if rounding is Rounding.HALF_AWAY else 0) >> 32
    usual = rules.shift_right(high, clamp(room - 32 - amount, 1, 31), Rounding.HALF_UP)
    is_unusual = (amount >= 0) | (amount < room - 63) | ~raised.equals(wrap(raised, DType.I32))
    return rarely(is_unusual, clamp(scaled, -_FAR, _FAR), usual) + zero_point


def rotate(x: Expr, amount: Expr, dtype: DType) -> Expr:
    word, left = unsigned_bits(x, dtype), amount & dtype.bits - 1
    return word << left | word >> dtype.bits - left


def leading_zeros(x: Expr, dtype: DType) -> Expr:
    return dtype.bits - bit_length(unsigned_bits(x, dtype))


def unsigned_bits(x: Expr, dtype: DType) -> Expr:
    return wrap(x, DType.integer(dtype.bits, signed=False))


def _by_direction(chip: Bm168xChip, amount: Expr, left: Expr, right: Expr) -> Expr:
    if chip.traits.long_shifts_clear and amount.high > 63:
        left = select(amount > 63, 0, left)
    if amount.high <= 0 or amount.low > 0:
        return left if amount.low > 0 else right
    return rarely(amount > 0, left, right)


def _bounded(x: Expr, *, unsigned: bool = False) -> Expr:
    if unsigned and x.low < 0:
        x = select(x < 0, _BEYOND_32_BITS, x)
    return clamp(x, -_BEYOND_32_BITS, _BEYOND_32_BITS)


def _shift_right(chip: Bm168xChip, x: Expr, amount: Expr, rounding: Rounding, unsigned: bool) -> Expr:
    if chip.traits.shifts_keep_sign and max(x.high, -x.low) >= 1 << 62 and amount.high > 63:
        # A shift by more than 63 leaves less than a half.
        x = select(amount > 63, abs(clamp(x, -1, 1)) if unsigned else clamp(x, -1, 1), x)
    if not unsigned or x.low >= 0:
        return rules.shift_right(x, amount, rounding)
    # A product of two u32s that reads as negative is 2**64 too small.
    count = clamp(amount, 0, 63)
    shifted = rules.shift_right(x, count, _FOR_POSITIVES.get(rounding, rounding))
    return shifted + select(x < 0, 2 << 63 - count, 0)
