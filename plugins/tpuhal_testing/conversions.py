"""Conversions that round as a chip does, for making inputs and expected values."""

import numpy as np
from numpy.typing import ArrayLike

from tpuhal.hal import Chip
from tpuhal.numerics import Array, DType, Rounding, quantize, to_float

_LARGEST_BF16 = (2 - 2**-7) * 2.0**127


def to_f32(values: ArrayLike) -> Array:
    """Exact for bf16, f16 and integers of up to 24 bits."""
    return to_float(values, DType.F32)


def to_bf16(values: ArrayLike, chip: Chip) -> Array:
    """Round to nearest even. Subnormals become zero.

    A chip with `finite_floats` also has no -0, and gives its largest number for whatever is not finite.
    """
    wide = to_f32(values)
    tiny = np.abs(wide) < np.finfo(np.float32).smallest_normal
    rounded = to_float(np.where(tiny, 0 if chip.finite_floats else np.copysign(0, wide), wide), DType.BF16)
    if chip.finite_floats:
        rounded[~np.isfinite(rounded)] = _LARGEST_BF16
    return rounded


def to_int8(values: ArrayLike, *, signed: bool = True, rounding: Rounding = Rounding.HALF_EVEN) -> Array:
    """Round and saturate. Ties go to even, as in the chips' default casts. NaN gives 0."""
    dtype = DType.integer(8, signed=signed)
    return quantize(np.atleast_1d(to_f32(values)), dtype, rounding=rounding).reshape(np.shape(values))
