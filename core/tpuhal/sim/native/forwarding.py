"""Lets a product read its weights where a copy would have taken them from."""

import attrs
import numpy as np

from tpuhal.numerics import Array
from tpuhal.sim.axis import tabled
from tpuhal.sim.convolve import Convolve
from tpuhal.sim.expr import nodes, rearranged
from tpuhal.sim.ops import Map
from tpuhal.sim.view import View

_SHORTEST_RUN = 64


def with_weights_at_source(product: Convolve, copy: Map) -> Convolve | None:
    """None unless each filter lies in one run of what is copied, and the product reads nothing else of it."""
    if copy.value.op != "load" or copy.operands[0].dtype.itemsize != copy.result.dtype.itemsize:
        return None
    if any(node.op == "lookup" for node in nodes(product.weights)):
        return None
    copied, source = copy.result, copy.operands[0]
    length, starts, origins = _runs(copied, source)
    if length < _SHORTEST_RUN:
        return None
    moved = 0

    def at_source(view: View) -> View:
        nonlocal moved
        if not view.may_overlap(copied):
            return view
        low, high = view[0].extent
        lows = low + view.axes[0].offsets
        runs = np.searchsorted(starts, lows, side="right") - 1
        if runs.min() < 0 or (lows - starts[runs]).max() + high - low > length:
            return view
        moved += 1
        first, filters = tabled(origins[runs] + lows - starts[runs])
        offset = first + view.offset - low
        return View(source.block, offset, view.dtype, (filters, *view.axes[1:]), source.in_lane)

    weights = rearranged(product.weights, product.weight_shape, at_source)
    is_all = moved and moved == sum(view.may_overlap(copied) for view in product.reads)
    return attrs.evolve(product, weights=weights) if is_all else None


def _runs(copied: View, source: View) -> tuple[int, Array, Array]:
    """The length of a copy's runs of bytes, their starts in rising order, and where each comes from."""
    length, outer = copied.dtype.itemsize, len(copied.axes)
    for ours, theirs in zip(reversed(copied.axes), reversed(source.axes), strict=True):
        if ours.size > 1 and not ours.step == theirs.step == length:
            break
        length, outer = length * ours.size, outer - 1
    starts, origins = (
        view.with_axes(view.axes[:outer]).element_offsets().ravel() for view in (copied, source)
    )
    order = np.argsort(starts)
    return length, starts[order], origins[order]
