"""Conversions between host values and the types that a chip holds."""

import numpy as np
from numpy.typing import ArrayLike

from tpuhal.errors import InputError
from tpuhal.numerics.types import Array, DType, Rounding


def round_to_integer(values: ArrayLike, rounding: Rounding = Rounding.HALF_AWAY) -> Array:
    """Round floats to whole numbers, which keep their float type."""
    x: Array = np.asarray(values)
    direct = {
        Rounding.HALF_EVEN: np.rint,
        Rounding.TOWARD_ZERO: np.trunc,
        Rounding.DOWN: np.floor,
        Rounding.UP: np.ceil,
    }
    if rounding in direct:
        return np.asarray(direct[rounding](x))
    whole = np.trunc(x)
    with np.errstate(invalid="ignore"):
        rest = x - whole  # Exact, where adding one half would round.
    up = rest > 0.5 if rounding is Rounding.HALF_DOWN else rest >= 0.5
    down = rest < -0.5 if rounding is Rounding.HALF_UP else rest <= -0.5
    return np.asarray(whole + up - down)


def to_float(values: ArrayLike, dtype: DType) -> Array:
    """Round to a float type by way of f32, to nearest even."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(values, np.float32).astype(dtype.numpy, copy=False)


def quantize(
    values: ArrayLike,
    dtype: DType,
    *,
    scale: float = 1.0,
    zero_point: int = 0,
    rounding: Rounding = Rounding.HALF_AWAY,
) -> Array:
    """Round `values * scale + zero_point`, computed in f32, and saturate. NaN becomes 0."""
    if dtype.is_float:
        raise InputError(f"quantising gives integers, not {dtype}; round floats with to_float")
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.asarray(values, np.float32) * np.float32(scale) + np.float32(zero_point)
    whole = round_to_integer(scaled, rounding).astype(np.float64 if dtype.bits > 16 else np.float32)
    whole[np.isnan(whole)] = 0
    return np.asarray(np.clip(whole, *dtype.range), dtype.numpy)


def dequantize(values: ArrayLike, *, scale: float = 1.0, zero_point: int = 0) -> Array:
    """`(values - zero_point) * scale`, in f32."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray((np.asarray(values, np.float32) - np.float32(zero_point)) * np.float32(scale))


def unpack_nibbles(packed: Array, count: int) -> Array:
    """The first `count` 4-bit elements, a byte each. They are signed if `packed` is."""
    return np.asarray(np.stack([packed << 4, packed], axis=-1).ravel()[:count] >> 4)
