"""Random element values. They are cut from fixed pools, which is cheap and the same on every numpy."""

import random
import zlib
from functools import cache
from typing import Literal

import ml_dtypes
import numpy as np

from tpuhal.numerics import Array, DType

Style = Literal["plain", "small", "finite", "any"]
"""
plain: floats of moderate size; integers of every size.
small: few distinct values around zero, so that ties and equal values are common.
finite: every exponent, with zeros, subnormals and the largest values; integers at and near their limits.
any: as `finite`, with infinities and NaNs.
"""

STYLES: tuple[Style, ...] = ("plain", "small", "finite", "any")
_POOL = 1 << 16


def draw(rng: random.Random, dtype: DType, style: Style, count: int) -> Array:
    """`count` values of `dtype.numpy`. For a 4-bit type these are bytes."""
    start = rng.randrange(_POOL)
    pool = _pool(dtype, style)
    return np.resize(pool[start : start + min(count, _POOL - 1)], count)


@cache
def _pool(dtype: DType, style: Style) -> Array:
    state = np.random.RandomState(zlib.crc32(f"{dtype} {style}".encode()))
    values = (_floats if dtype.is_float else _integers)(state, dtype, style)
    return np.tile(values, 2)


def _integers(state: np.random.RandomState, dtype: DType, style: Style) -> Array:
    if dtype.bits < 8:
        return state.randint(0, 256, _POOL, np.int64).astype(dtype.numpy)
    low, high = dtype.range
    if style == "small":
        return state.randint(max(low, -3), 4, _POOL, np.int64).astype(dtype.numpy)
    values = state.randint(low, high + 1, _POOL, np.int64)
    values = _mix(state, values, values >> state.randint(0, dtype.bits, _POOL, np.int64), 0.4)
    if style != "plain":
        edges = np.array([low, low + 1, max(low, -1), 0, 1, high // 2, high // 2 + 1, high - 1, high])
        values = _mix(state, values, state.choice(edges, _POOL), 0.3)
    return values.astype(dtype.numpy)


def _floats(state: np.random.RandomState, dtype: DType, style: Style) -> Array:
    if style == "small":
        return (state.randint(-6, 7, _POOL, np.int64) / 2).astype(dtype.numpy)
    moderate = state.uniform(-1, 1, _POOL) * 2.0 ** state.randint(-4, 5, _POOL, np.int64)
    values = moderate.astype(np.float32).astype(dtype.numpy)
    if style == "plain":
        return values
    word = np.dtype(f"u{dtype.itemsize}")
    sign, smallest_normal = 1 << dtype.bits - 1, 1 << ml_dtypes.finfo(dtype.numpy).nmant
    infinity = sign - smallest_normal
    edges = [0, 1, smallest_normal - 1, smallest_normal, smallest_normal + 1, infinity - 1]
    if style == "any":
        edges += [infinity, infinity, infinity + 1, infinity + smallest_normal // 2, sign - 1]
    odd = _mix(state, state.randint(0, infinity, _POOL, np.int64), state.choice(edges, _POOL), 0.4)
    odd += sign * state.randint(0, 2, _POOL, np.int64)
    return _mix(state, values.view(word), odd.astype(word), 0.5).view(dtype.numpy)


def _mix(state: np.random.RandomState, values: Array, others: Array, share: float) -> Array:
    return np.where(state.random_sample(_POOL) < share, others, values)
