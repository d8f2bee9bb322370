"""f32 arithmetic as a plain C loop does it, and a bound on work whose amount depends on the data."""

import numpy as np

from tpuhal import limits
from tpuhal.numerics.types import Array


def exp(x: Array) -> Array:
    """Rounded once, which is nearer to C's `expf` than numpy's own f32 function."""
    return np.asarray(np.exp(x, dtype=np.float64), np.float32)


def sigmoid(x: Array) -> Array:
    return np.asarray(np.float32(1) / (np.float32(1) + exp(-x)))


def ordered_sum(x: Array, axis: int) -> Array:
    """Add from first to last, starting at zero, in `x`'s own type. The axis stays, with length 1."""
    if not x.shape[axis]:
        return np.asarray(x.sum(axis, x.dtype, keepdims=True))
    return np.asarray(np.cumsum(x, axis, x.dtype).take([-1], axis) + x.dtype.type(0))


class Budget:
    """Counts the elements that one layer's loops visit, so that no input makes it run for ever."""

    _ROUND = 4096  # What one pass of a Python loop costs, in elements.

    def __init__(self, layer: str) -> None:
        self._layer = layer
        self._steps = 0

    def spend(self, elements: int) -> None:
        """Account for one pass over arrays of this many elements, before making them."""
        limits.check(f"the size of a working array of {self._layer}", elements, limits.CPU_LAYER_ELEMENTS)
        self._steps += elements + self._ROUND
        limits.check(f"the number of steps in {self._layer}", self._steps, limits.CPU_LAYER_STEPS)
