"""Layers that reduce or accumulate along axes."""

import math

import numpy as np

from tpuhal.errors import UnsupportedError
from tpuhal.hal import DynamicCall
from tpuhal.numerics import Array
from tpuhal_bm168x.dynamic.layers import functions
from tpuhal_bm168x.dynamic.layers.arithmetic import Real, chip_of, pooled_sum, row_sum
from tpuhal_bm168x.dynamic.layers.conversions import converted
from tpuhal_bm168x.dynamic.layers.define import Parameters, choose, layer

_MEAN, _SUM, _MAX, _MIN, _PRODUCT, _L2, _L1 = range(7)
_EXACT = {_MAX: np.maximum, _MIN: np.minimum, _PRODUCT: np.multiply}


@layer(50, "axes:8i count method input_scale:f output_scale:f keep_dims _:Q")
def reduce(call: DynamicCall, p: Parameters) -> Array:
    (x,), (dtype,) = call.inputs, call.outputs
    axes = sorted({range(x.ndim)[axis] for axis in p.axes[: p.count]})
    kept = [1 if axis in axes else n for axis, n in enumerate(x.shape) if p.keep_dims or axis not in axes]
    if p.method in _EXACT:
        result = _EXACT[p.method].reduce(x, tuple(axes), x.dtype).astype(dtype.numpy)
    elif dtype.is_float:
        result = _summed(call, x, axes, p.method)
    else:
        total = _summed(call, x.astype(np.float32), axes, p.method)
        result = converted(call, total * np.float32(p.input_scale / p.output_scale), dtype)
    return np.reshape(result, kept or [1])


def _summed(call: DynamicCall, x: Array, axes: list[int], method: int) -> Array:
    if method not in (_MEAN, _SUM, _L1, _L2):
        raise UnsupportedError(f"reduction {method} is not supported")
    x = x * x if method == _L2 else np.abs(x) if method == _L1 else x
    # Each run of neighbouring axes is summed at once, the last run first.
    while axes:
        first = last = axes.pop()
        while axes and axes[-1] == first - 1:
            first = axes.pop()
        length, inner = math.prod(x.shape[first : last + 1]), math.prod(x.shape[last + 1 :])
        factor = 1 / length if method == _MEAN else 1
        x = x.reshape(*x.shape[:first], length, inner)
        if inner == 1 and (first < last or length * x.itemsize % chip_of(call).vector_bytes == 0):
            x = row_sum(chip_of(call), x[..., 0], factor)
        else:
            x = pooled_sum(x, -2, factor)
    return functions.sqrt(Real.of(call, x)).array() if method == _L2 else x


@layer(27, "axis method _ last_on_ties with_values")
def arg(call: DynamicCall, p: Parameters) -> list[Array]:
    (x,) = call.inputs
    find = choose({0: np.argmax, 1: np.argmin}, p.method, "search method")
    exact = x.astype(np.float64)
    index = find(np.flip(exact, p.axis) if p.last_on_ties else exact, p.axis, keepdims=True)
    if p.last_on_ties:
        index = x.shape[p.axis] - 1 - index
    results = [index.astype(call.outputs[0].numpy), np.take_along_axis(x, index, p.axis)]
    return [np.atleast_1d(result.squeeze(p.axis)) for result in results[: len(call.outputs)]]


@layer(58, "axis _:5i")
def cumulative_sum(call: DynamicCall, p: Parameters) -> Array:
    x = call.inputs[0]
    return np.cumsum(x, p.axis, x.dtype)
