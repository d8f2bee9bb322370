"""The constants that firmware keeps in static memory, for the series that compiled models sum."""

import math
import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from tpuhal.numerics import Array, DType, to_float
from tpuhal_bm168x.isa.chips import Bm168xChip

# The erfc approximation in Press et al., Numerical Recipes.
_ERFC = (
    *(-1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806),
    *(0.27886807, -1.13520398, 1.48851587, -0.82215223, 0.17087277),
)
_HALF_ENTRIES = 16
_TABLES_BYTES = 3072
_PLACE = re.compile(r"(\w+)@(\d+):?(\d*)")


@cache
def static_tables(chip: Bm168xChip) -> Array:
    """The first bytes of static memory."""
    image = np.zeros(min(_TABLES_BYTES, chip.memory("static").size), np.uint8)
    for name, places in chip.static_tables.items():
        for type_name, offset, count in _PLACE.findall(places):
            dtype = DType(type_name)
            usual = _HALF_ENTRIES if dtype.is_float and dtype.bits == 16 else None
            values = _rounded(series()[name][: int(count) if count else usual], dtype).view(np.uint8)
            image[int(offset) :][: values.size] = values
    return image


def _rounded(values: Sequence[float], dtype: DType) -> Array:
    if not dtype.is_float:
        return np.array(values, dtype.numpy)
    if dtype is not DType.BF16:
        return to_float(values, dtype)
    # By its bits, so that opening a device need not load numpy's bf16 type.
    bits = to_float(values, DType.F32).view(np.uint32)
    return np.asarray(bits + 0x7FFF + (bits >> 16 & 1) >> 16, np.uint16)


@cache
def series() -> dict[str, Sequence[float]]:
    """Taylor series hold their non-zero terms only: of sin 2πx, cos 2πx and tan πx among them."""
    turn = 2 * math.pi
    return {
        "powers of e": [math.exp(i - 103) for i in range(192)],
        "exp": [1 / math.factorial(i) for i in range(32)],
        "log": [0.0] + [(-1) ** (i + 1) / i for i in range(1, 64)],
        "erfc": _ERFC,
        "integers": range(64),
        "reciprocals": [1 / (1 + i / 128) for i in range(128)],
        "sin": [(-1) ** i * turn ** (2 * i + 1) / math.factorial(2 * i + 1) for i in range(32)],
        "cos": [(-1) ** i * turn ** (2 * i) / math.factorial(2 * i) for i in range(32)],
        "asin": [math.comb(2 * i, i) / (4**i * (2 * i + 1)) for i in range(64)],
        "tan": [term * math.pi ** (2 * i + 1) for i, term in enumerate(_tangent_terms(32))],
        "atan": [(-1) ** i / (2 * i + 1) for i in range(32)],
    }


def _tangent_terms(count: int) -> list[float]:
    """From tan' = 1 + tan², by way of the odd derivatives at 0, which are whole numbers."""
    slopes = [1]
    for i in range(1, count):
        slopes.append(sum(math.comb(2 * i, 2 * j + 1) * slopes[j] * slopes[-1 - j] for j in range(i)))
    return [slope / math.factorial(2 * i + 1) for i, slope in enumerate(slopes)]
