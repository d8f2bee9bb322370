"""The checks and conversions between a user's arguments and an emitter's."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np

from tpuhal.errors import InputError
from tpuhal.hal import LocalTensor, Sliding
from tpuhal.numerics import Array, DType, to_float

Sizes = int | Sequence[int]

_LONGEST_SHIFT = 31


def constant_bits(value: float, dtype: DType) -> int:
    if dtype.is_float and isinstance(value, Real):
        return int.from_bytes(to_float(np.array([value]), dtype).tobytes(), "little")
    if not dtype.is_float and isinstance(value, Integral) and dtype.range[0] <= value <= dtype.range[1]:
        return int(value) % (1 << dtype.bits)
    raise InputError(f"{value!r} is neither a local tensor nor a value of {dtype}")


def checked_shift(shift: int, dtype: DType) -> int:
    if not isinstance(shift, int) or not 0 <= shift <= (0 if dtype.is_float else _LONGEST_SHIFT):
        raise InputError(f"a shift is 0 to {_LONGEST_SHIFT} for integers and 0 for floats, not {shift!r}")
    return shift


def checked_array(values: Array, what: str, rank: int) -> Array:
    if not isinstance(values, np.ndarray) or values.ndim != rank:
        raise InputError(f"{what} must be a numpy array with {rank} axes")
    return values


def checked_bias(bias: Array, filters: int, dtype: DType) -> Array:
    wanted = DType.F32 if dtype.is_float else DType.I16
    if checked_array(bias, "a bias", 1).dtype != wanted.numpy or len(bias) != filters:
        raise InputError(f"the bias must be {wanted.numpy}[{filters}], not {bias.dtype}{list(bias.shape)}")
    return bias


def sliding(kernel: Sizes, stride: Sizes, dilation: Sizes, padding: Sizes) -> Sliding:
    top, bottom, left, right = _sizes("padding", padding, 4, 0)
    return Sliding(
        kernel=_pair("kernel", kernel),
        stride=_pair("stride", stride),
        dilation=_pair("dilation", dilation),
        padding=(top, bottom, left, right),
    )


def check_windows(result: LocalTensor, image: LocalTensor, channels: int, window: Sliding) -> None:
    """The result must have `channels`, and an element for each place of the window."""
    places = []
    for axis, size in enumerate(image.shape[2:]):
        room = size + sum(window.padding[2 * axis : 2 * axis + 2])
        places.append(
            (room - (window.kernel[axis] - 1) * window.dilation[axis] - 1) // window.stride[axis] + 1
        )
    if min(places) < 1:
        raise InputError(f"the window does not fit the padded image {image}")
    if result.shape != (shape := (image.shape[0], channels, *places)):
        raise InputError(f"the result must have the shape {list(shape)}, not {list(result.shape)}")


def reciprocal(count: int, dtype: DType) -> tuple[int, int]:
    """The weight and the shift that stand for a division by `count`."""
    if dtype.is_float:
        return constant_bits(1 / count, dtype), 0
    shift = int(math.log2(255 * count))
    return round(2**shift / count), shift


def _pair(name: str, value: Sizes) -> tuple[int, int]:
    rows, columns = _sizes(name, value, 2, 1)
    return rows, columns


def _sizes(name: str, value: Sizes, count: int, least: int) -> list[int]:
    sizes = list(value) if isinstance(value, Sequence) else [value] * count
    if len(sizes) != count or not all(isinstance(size, int) and size >= least for size in sizes):
        raise InputError(f"{name} is one integer from {least} up, or {count} of them, not {value!r}")
    return sizes
