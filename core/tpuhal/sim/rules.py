"""Rounding, saturating and flushing, as expressions. Both ways of running a command take them from here."""

from tpuhal.errors import UnsupportedError
from tpuhal.numerics import DType, Rounding
from tpuhal.sim.expr import (
    Expr,
    Operand,
    bit_length,
    bits,
    clamp,
    expect_kind,
    expression,
    from_bits,
    integer_range,
    maximum,
    minimum,
    select,
    to_float,
    unary,
    widen,
    wrap,
)

__all__ = [
    "SIGN",
    "SMALLEST_NORMAL",
    "add_toward_zero",
    "flush",
    "integer_to_float",
    "is_nan",
    "multiply_flushing",
    "narrow",
    "round_float",
    "round_whole",
    "saturate",
    "shift",
    "shift_right",
    "widen",
]

SMALLEST_NORMAL = 2.0**-126
SIGN = -(1 << 31)
_INFINITY = 0x7F800000
_FRACTION_BITS = {DType.F32: 23, DType.F16: 10, DType.BF16: 7, DType.F8E4M3: 3, DType.F8E5M2: 2}
# The bits that follow those of the largest value.
_OVERFLOW = {DType.F16: 0x7C00, DType.F8E4M3: 0x7F, DType.F8E5M2: 0x7C}


def saturate(x: Expr, dtype: DType) -> Expr:
    return clamp(x, *integer_range(dtype))


def shift_right(x: Expr, amount: Operand, rounding: Rounding = Rounding.DOWN) -> Expr:
    """x / 2**amount, rounded. Amounts are clamped to 0 to 63."""
    n = clamp(amount, 0, 63)
    if rounding is Rounding.DOWN or n.high == 0 or (rounding is Rounding.TOWARD_ZERO and x.low >= 0):
        return x >> n
    negative = x >> 63 if x.low < 0 else expression(0)
    if rounding in (Rounding.UP, Rounding.TOWARD_ZERO):
        ceiling = ((x - 1) >> n) + 1
        return ceiling if rounding is Rounding.UP else select(x < 0, ceiling, x >> n)
    # Ties go up, unless 1 is taken off first. Shifting in two steps cannot overflow, as adding a half can.
    tie_down = {
        Rounding.HALF_UP: lambda: expression(0),
        Rounding.HALF_DOWN: lambda: expression(-1),
        Rounding.HALF_AWAY: lambda: negative,
        Rounding.HALF_EVEN: lambda: (x >> n & 1) - 1,
    }[rounding]()
    rounded = ((x + tie_down >> n - 1) + 1) >> 1
    return rounded if n.low > 0 else select(n > 0, rounded, x)


def shift(x: Expr, amount: Operand, rounding: Rounding = Rounding.DOWN) -> Expr:
    """x * 2**amount: to the left where the amount is positive, else to the right, rounded."""
    n = expression(amount)
    return shift_right(x << n, -n, rounding)


def is_nan(x: Expr) -> Expr:
    return ~x.equals(x)


def flush(x: Expr, *, below: float = SMALLEST_NORMAL) -> Expr:
    """An f32 whose subnormals have become zeros of their sign."""
    flushed = select(abs(x) < below, from_bits(bits(x) & SIGN), x)
    flushed.value = "flush"  # A kernel may know that it is idle.
    return flushed


def multiply_flushing(a: Expr, b: Expr) -> Expr:
    """The product of flushed f32s; zero if it is tiny once rounded to 24 bits."""
    product = a * b
    return select(abs((a + a) * b) < 2 * SMALLEST_NORMAL, from_bits(bits(product) & SIGN), product)


def add_toward_zero(a: Expr, b: Expr) -> Expr:
    """An f32 sum rounded toward zero."""
    total = a + b
    a_larger = abs(a) > abs(b)
    error = select(a_larger, b, a) - (total - select(a_larger, a, b))
    too_large = (error < 0) & (total > 0) | (error > 0) & (total < 0)
    return from_bits(bits(total) - select(too_large, 1, 0))


def round_whole(x: Expr, rounding: Rounding) -> Expr:
    """A float rounded to a whole number, still as a float."""
    if rounding is Rounding.HALF_EVEN:
        return unary("rint", x)
    if rounding in (Rounding.DOWN, Rounding.UP):
        return unary("floor" if rounding is Rounding.DOWN else "ceil", x)
    whole = unary("trunc", x)
    if rounding is Rounding.TOWARD_ZERO:
        return whole
    rest = x - whole
    up = rest > 0.5 if rounding is Rounding.HALF_DOWN else rest >= 0.5
    down = rest < -0.5 if rounding is Rounding.HALF_UP else rest <= -0.5
    return select(up, whole + 1, select(down, whole - 1, whole))


def _round_magnitude(magnitude: Expr, amount: Operand, negative: Expr, rounding: Rounding) -> Expr:
    if rounding in (Rounding.HALF_EVEN, Rounding.HALF_AWAY, Rounding.TOWARD_ZERO):
        return shift_right(magnitude, amount, Rounding.DOWN if rounding is Rounding.TOWARD_ZERO else rounding)
    return abs(shift_right(select(negative, -magnitude, magnitude), amount, rounding))


def integer_to_float(x: Expr, dtype: DType, rounding: Rounding = Rounding.HALF_EVEN) -> Expr:
    """An integer rounded once to the precision of `dtype`, as an f32."""
    if not dtype.is_float:
        raise UnsupportedError(f"{dtype} is not a float type")
    digits = _FRACTION_BITS[dtype] + 1
    if max(-x.low, x.high) <= 1 << digits or (dtype is DType.F32 and rounding is Rounding.HALF_EVEN):
        return to_float(x)
    dropped = maximum(bit_length(abs(x)) - digits, 0)
    return to_float(shift_right(x, dropped, rounding) << dropped)


def narrow(
    x: Expr, dtype: DType, rounding: Rounding = Rounding.HALF_EVEN, *, nan: Operand | None = None
) -> Expr:
    """The bits of an f32 rounded to a narrower float as IEEE would, with subnormals.

    Every NaN gives `nan`, by default all bits but the sign. E4M3 has no infinity: where one is due, it gives
    the NaN of that sign. To saturate instead, `clamp` first.
    """
    if dtype is DType.F32 or dtype not in _FRACTION_BITS:
        raise UnsupportedError(f"an f32 cannot be narrowed to {dtype}")
    raw = bits(expect_kind(x, "f32"))
    magnitude, negative = minimum(raw & ~SIGN, _INFINITY), raw < 0
    sign = raw >> 32 - dtype.bits & 1 << dtype.bits - 1
    is_integer = x.op == "to_float" and not x.args[0].is_float
    if dtype is DType.BF16 and is_integer and max(-x.args[0].low, x.args[0].high) <= 256:
        rounded = raw >> 16 & 0xFFFF  # It is exact.
    elif dtype is DType.BF16 and rounding is Rounding.HALF_EVEN:
        rounded = wrap(raw + 0x7FFF + (raw >> 16 & 1), DType.I32) >> 16 & 0xFFFF
    elif dtype is DType.BF16:
        rounded = _round_magnitude(magnitude, 16, negative, rounding) | sign
    elif dtype is DType.F16 and rounding is Rounding.HALF_EVEN:
        rounded = Expr("narrow", "int", (x,), DType.U16.range)
    else:
        rounded = _narrow_magnitude(magnitude, negative, dtype, rounding) | sign
    if is_integer:
        return rounded
    result = select(is_nan(x), (1 << dtype.bits - 1) - 1 if nan is None else nan, rounded)
    if rounding is Rounding.HALF_EVEN:
        result.value = dtype  # For `narrowed`.
    return result


def narrowed(node: Expr) -> tuple[Expr, DType] | None:
    """The arguments of the `narrow` to nearest even that made a node, if one did."""
    is_marked = node.op == "select" and isinstance(node.value, DType)
    return (node.args[0].args[0].args[0], node.value) if is_marked else None


def _narrow_magnitude(magnitude: Expr, negative: Expr, dtype: DType, rounding: Rounding) -> Expr:
    """For a type with fewer exponents than f32."""
    fraction_bits, overflow = _FRACTION_BITS[dtype], _OVERFLOW[dtype]
    least_normal = 129 - (1 << dtype.bits - fraction_bits - 2)
    dropped = 23 - fraction_bits
    # Past the largest value, all that is above its last tie rounds the same way.
    finite = minimum(magnitude, (overflow << dropped) + (least_normal - 1 << 23) - 1)
    exponent = clamp(finite >> 23, 1, least_normal)
    aligned = finite - (exponent - 1 << 23)
    rounded = _round_magnitude(aligned, minimum(dropped + least_normal - exponent, 26), negative, rounding)
    return select(magnitude.equals(_INFINITY), overflow, rounded)


def round_float(x: Expr, dtype: DType) -> Expr:
    """An f32 rounded to the nearest value of a float type, still as an f32.

    For bf16, a NaN's low 16 bits must be zero.
    """
    if dtype is DType.F32:
        return x
    if dtype is DType.F16:
        return widen(Expr("narrow", "int", (expect_kind(x, "f32"),), DType.U16.range), dtype)
    if dtype is DType.BF16:
        raw = bits(expect_kind(x, "f32"))
        return from_bits(raw + 0x7FFF + (raw >> 16 & 1) & -0x10000)
    return widen(narrow(x, dtype), dtype)
