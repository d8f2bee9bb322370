"""Sums of products on whole tensors, in the order and with the rounding of the chip's matrix unit."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tpuhal import limits, sim
from tpuhal.numerics import Array, DType
from tpuhal.sim import Convolve, Window, host_view
from tpuhal.sim.expr import Expr, load, scalar
from tpuhal.sim.sums import IntegerSum, Sum
from tpuhal_bm168x.dynamic.layers.define import checked
from tpuhal_bm168x.dynamic.layers.windows import Slide, alternating_sum, positions
from tpuhal_bm168x.isa.chips import Bm168xChip
from tpuhal_bm168x.isa.filters import channel_block
from tpuhal_bm168x.sim.matrix.float_sums import float_sum


def total_type(x: Array) -> DType:
    return DType.F32 if DType.of(x.dtype).is_float else DType.I32


def _summing(chip: Bm168xChip, dtype: DType, bias: Array | None) -> tuple[Sum, tuple[Expr, ...]]:
    """The rule, and what its accumulators start at."""
    start = None if bias is None else load(host_view(bias))
    if dtype.is_float:
        return float_sum(chip, dtype, start)
    return IntegerSum(), () if start is None else (start,)


def _less(values: Expr, zero_point: int) -> Expr:
    return values - scalar(zero_point) if zero_point and not values.is_float else values


def convolve(
    chip: Bm168xChip,
    x: Array,
    filters: Array,
    bias: Array | None,
    slides: Sequence[Slide],
    *,
    fill: int = 0,
    zero_point: int = 0,
) -> Array:
    """The f32 or i32 totals of x [n, c, h, w] and filters [m, c / groups, kh, kw] less `zero_point`."""
    dtype, (rows, columns) = DType.of(x.dtype), slides
    outputs, channels = filters.shape[:2]
    groups = x.shape[1] // channels
    if groups * channels != x.shape[1] or outputs % groups:
        raise ValueError(f"filters of shape {list(filters.shape)} do not fit {x.shape[1]} channels")
    totals = np.empty(checked([len(x), outputs, rows.count, columns.count]), total_type(x).numpy)
    window = Window(
        size=(rows.size, columns.size),
        kernel=(rows.kernel, columns.kernel),
        stride=(rows.stride, columns.stride),
        dilation=(rows.dilation, columns.dilation),
        before=(rows.before, columns.before),
        insert=(rows.gap, columns.gap),
    )
    image, weights, result = host_view(x), host_view(filters), host_view(totals)
    for group in range(groups):
        part = slice(group * outputs // groups, (group + 1) * outputs // groups)
        rule, starts = _summing(chip, dtype, None if bias is None else bias.reshape(outputs, 1, 1)[part])
        operation = Convolve(
            result=result[:, part],
            image=load(image[:, group * channels : (group + 1) * channels]),
            weights=_less(load(weights[part]), zero_point),
            channels=channels,
            window=window,
            rule=rule,
            block=channel_block(chip, dtype),
            pad=0 if dtype.is_float else scalar(fill),
            initial=starts,
        )
        sim.run([operation])
    return totals


def depthwise(
    x: Array,
    filters: Array,
    bias: Array | None,
    slides: Sequence[Slide],
    *,
    fill: int = 0,
    zero_point: int = 0,
) -> Array:
    """As `convolve` with a filter per channel, but the pooling unit sums floats in their own type."""
    taps = filters.reshape(x.shape[1], -1).T[..., None, None]
    if total_type(x) is DType.I32:
        x, taps = x.astype(np.int32), taps.astype(np.int32) - np.int32(zero_point)
    start = np.zeros((), x.dtype) if bias is None else bias.reshape(-1, 1, 1).astype(x.dtype)
    products = (term * tap for term, tap in zip(positions(x, slides, fill), taps, strict=True))
    return alternating_sum(itertools.chain([start], products)).astype(total_type(x).numpy, copy=False)


def multiply(
    chip: Bm168xChip,
    left: Array,
    right: Array,
    bias: Array | None = None,
    *,
    zero_points: Sequence[int] = (0, 0),
) -> Array:
    """The f32 or i32 totals of left [..., m, k] and right [..., k, n], whose other axes broadcast."""
    dtype, (depth, columns) = DType.of(left.dtype), right.shape[-2:]
    if left.shape[-1] != depth:
        raise ValueError(f"rows of {left.shape[-1]} cannot be multiplied by columns of {depth}")
    batches = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    totals = np.zeros(checked([*batches, left.shape[-2], columns]), total_type(left).numpy)
    if not totals.size or not depth:
        return totals
    result = totals
    if math.prod(right.shape[:-2]) == 1:
        left, right, batches = left.reshape(-1, depth), right.reshape(depth, columns), ()
        result = totals.reshape(-1, columns)
    limits.check("the number of matrix products in a layer", math.prod(batches), limits.LOOP_ITERATIONS)
    lefts, rights = (host_view(x).broadcast((*batches, *x.shape[-2:])) for x in (left, right))
    results, (rule, starts) = host_view(result), _summing(chip, dtype, bias)
    for index in np.ndindex(*batches):
        a, b = (_less(load(x[index]), zero) for x, zero in zip((lefts, rights), zero_points, strict=True))
        sim.run([sim.matmul(results[index], a, b, depth, rule=rule, initial=starts)])
    return totals
