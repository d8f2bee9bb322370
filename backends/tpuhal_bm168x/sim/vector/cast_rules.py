"""Conversions between types. A float is given as its bits, and an integer as its value."""

from tpuhal import CommandError
from tpuhal.numerics import DType, Rounding
from tpuhal.sim import Expr, bits, rules, select, to_float, truncate
from tpuhal.sim.rules import is_nan, narrow, widen
from tpuhal_bm168x.isa.chips import Bm168xChip
from tpuhal_bm168x.sim.vector import float_rules
from tpuhal_bm168x.sim.vector.fp8_rules import LARGEST, held
from tpuhal_bm168x.sim.vector.integer_rules import saturate

_LAST_FP8_STEP = {DType.F8E4M3: 32, DType.F8E5M2: 8192}
_LEAST_NORMAL_FP8 = {DType.F8E4M3: 2.0**-6, DType.F8E5M2: 2.0**-14}
_ONE_SIDED_TIES = (Rounding.HALF_UP, Rounding.HALF_DOWN)


def cast(
    chip: Bm168xChip, x: Expr, source: DType, target: DType, rounding: Rounding, *, saturating: bool = False
) -> Expr:
    """Integer results saturate, and if `saturating` so do floats that are narrowed.

    A cast from a float type to itself rounds to a whole number.
    """
    if not target.is_float:
        return float_to_integer(x, source, target, rounding) if source.is_float else saturate(x, target)
    if source is target:
        return _round_whole(x, source, rounding)
    if target.bits == 8:
        value = widen(x, source) if source.is_float else to_float(x)
        return _narrow_to_fp8(held(value, target) if saturating else value, target, rounding)
    if not source.is_float:
        raw = _integer_to_float(chip, x, source, target, rounding)
    elif source is DType.F32:
        raw = _narrow(widen(x, source), target, rounding)
    else:
        return _widen(x, source, target)
    return float_rules.finite(raw, target) if saturating else raw


def _widen(x: Expr, source: DType, target: DType) -> Expr:
    if target.bits == source.bits:
        raise CommandError(f"the chip cannot cast {source} to {target}; cast to f32 in between")
    wide = widen(x, source)
    if source is DType.BF16:
        return bits(wide)
    nan = (x << 32 - source.bits | ~rules.SIGN) >> 32 - target.bits
    return select(is_nan(wide), nan, bits(wide)) if target is DType.F32 else narrow(wide, target, nan=nan)


def _narrow_to_fp8(x: Expr, dtype: DType, rounding: Rounding) -> Expr:
    sign, largest = bits(x) >> 24 & 0x80, LARGEST[dtype]
    # From one step past the largest value on, every mode overflows.
    x = select(abs(x) >= largest + _LAST_FP8_STEP[dtype], x * float("inf"), rules.flush(x))
    if rounding in _ONE_SIDED_TIES:  # As for f16, these modes act on the magnitude of a normal result.
        x = select(abs(x) < _LEAST_NORMAL_FP8[dtype], x, abs(x))
    return narrow(x, dtype, rounding) | sign


def float_to_integer(x: Expr, source: DType, target: DType, rounding: Rounding) -> Expr:
    if rounding in _ONE_SIDED_TIES:
        raise CommandError(f"the chip cannot round a float to an integer {rounding.value}")
    return truncate(rules.round_whole(widen(x, source), rounding), target)


def requantize(x: Expr, scale: Expr, offset: Expr, target: DType, to_f32: Rounding, back: Rounding) -> Expr:
    """x * scale + offset in f32, as an integer."""

    def formula(steps: float_rules.Steps) -> Expr:
        converted = rules.integer_to_float(x, DType.F32, to_f32)
        return steps.add(steps.multiply(converted, steps.value(scale)), steps.value(offset))

    return float_to_integer(bits(formula(float_rules.Steps(DType.F32))), DType.F32, target, back)


def dequantize(x: Expr, zero_point: Expr, scale: Expr) -> Expr:
    """(x - zero_point) * scale in f32, for integers of at most 16 bits."""
    difference = to_float(x - zero_point)
    return float_rules.calculate(lambda steps, factor: steps.multiply(difference, factor), DType.F32, scale)


def _integer_to_float(chip: Bm168xChip, x: Expr, source: DType, target: DType, rounding: Rounding) -> Expr:
    if target is DType.F32:
        return bits(rules.integer_to_float(x, target, rounding))
    if source.bits <= 16 and rounding is Rounding.HALF_EVEN:
        return narrow(to_float(x), target)
    if source.bits <= 16 and not chip.traits.casts_round_once:
        return _narrow(to_float(x), target, rounding)
    narrowing = _narrow if chip.traits.integer_casts_overflow else narrow
    return narrowing(rules.integer_to_float(x, target, rounding), target, rounding)


def _round_whole(x: Expr, dtype: DType, rounding: Rounding) -> Expr:
    value = widen(x, dtype)
    whole = rules.round_whole(value, rounding)
    return select(
        is_nan(value),
        x,
        bits(whole) >> 32 - dtype.bits if dtype in (DType.F32, DType.BF16) else narrow(whole, dtype),
    )


def _narrow(x: Expr, dtype: DType, rounding: Rounding) -> Expr:
    sign = bits(x) >> 16 & 0x8000
    if dtype is DType.BF16 or rounding is not Rounding.HALF_EVEN:
        x = rules.flush(x)
    if dtype is DType.F16 and rounding is not Rounding.HALF_EVEN:
        x = select(abs(x) >= 2.0**16, x * float("inf"), x)
    rounded = narrow(x, dtype, rounding, nan=sign | 0x7FFF)
    if rounding not in _ONE_SIDED_TIES:
        return rounded
    # Outside f16's subnormal range, these modes act on the magnitude.
    by_magnitude = narrow(abs(x), dtype, rounding) | sign
    return select(abs(x) < 2.0**-14, rounded, by_magnitude) if dtype is DType.F16 else by_magnitude
