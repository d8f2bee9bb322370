"""Layers whose positions depend on data: gathers, scatters, sorting and searching.

As the chip's DMA does, a gather reads zero where an index leads outside, and a scatter writes nothing.
"""

import math

import numpy as np

from tpuhal import UnsupportedError
from tpuhal.hal import DynamicCall
from tpuhal.numerics import Array, DType
from tpuhal_bm168x.dynamic.layers.define import Parameters, firmware_fault, host_layer, integers
from tpuhal_layers import offsets, ordering
from tpuhal_layers.catalog import checked


def gathered(x: Array, index: Array, axis: int = 0) -> Array:
    checked([*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]])
    result = np.asarray(x.take(index, axis, mode="clip"))
    result[(slice(None),) * axis + ((index < 0) | (index >= x.shape[axis]),)] = 0
    return result


@host_layer(96, "axis _ wraps_negative@1.9..")
def gather(call: DynamicCall, p: Parameters) -> Array:
    x, index = call.inputs[0], call.inputs[1].astype(np.int64)
    axis = range(x.ndim)[p.axis]
    return gathered(x, np.where(index < 0, index + x.shape[axis], index) if p.wraps_negative else index, axis)


def _element_offsets(x: Array, index: Array, axis: int) -> Array:
    """-1 where an index is outside its own axis."""
    return np.where((index >= 0) & (index < x.shape[axis]), offsets.of_elements(x.shape, index, axis), -1)


@host_layer(159, "axis _ _:Q")
def gather_elements(call: DynamicCall, p: Parameters) -> Array:
    x, index = call.inputs[:2]
    return gathered(x.ravel(), _element_offsets(x, index, p.axis))


# Release 1.8.1 writes this type for a gather of elements, and without its axis, so that is refused.
@host_layer(157, "batch_axes _")
def gather_nd(call: DynamicCall, p: Parameters) -> Array:
    x, index = call.inputs[:2]
    slices = x.reshape(-1, *x.shape[p.batch_axes + index.shape[-1] :])
    return gathered(slices, offsets.of_slices(x.shape, index, p.batch_axes))


def _scattered(x: Array, indexed_axes: int, places: Array, updates: Array, *, add: bool) -> Array:
    result = x.copy()
    rows, places = result.reshape(math.prod(x.shape[:indexed_axes]), -1), places.ravel()
    inside = (places >= 0) & (places < len(rows))
    updates = updates.reshape(len(places), rows.shape[1])[inside]
    offsets.scatter(rows, places[inside], updates, np.add if add else lambda old, new: new)
    return result


@host_layer(153, "_:3i _:Q axis add@1.14..")
def scatter_elements(call: DynamicCall, p: Parameters) -> Array:
    x, index, updates = call.inputs[:3]
    places = _element_offsets(x, index, p.axis)
    return _scattered(x, x.ndim, places, updates[tuple(map(slice, index.shape))], add=p.add)


@host_layer(170, "_:3i axis add=0")
def shape_scatter_elements(call: DynamicCall, p: Parameters) -> Array | list[Array]:
    if call.inputs[1].dtype.kind == "i":
        firmware_fault(call, "scatters into a shape as if every index were 0")
    return scatter_elements(call, p)


@host_layer(130, "_:3i _:Q _:? add@1.22..")
def scatter_nd(call: DynamicCall, p: Parameters) -> Array:
    x, index, updates = call.inputs[:3]
    if index.dtype.kind not in "iu":
        firmware_fault(call, "reads the bits of a scatter's float indices as integers")
    return _scattered(x, index.shape[-1], offsets.of_slices(x.shape, index), updates, add=p.add)


@host_layer(126, "mode add _:Q")
def index_put(call: DynamicCall, p: Parameters) -> Array:
    """Writes whole slices of the first axis."""
    x, index, updates = call.inputs[:3]
    if index.size * x[0].size != updates.size:
        raise UnsupportedError("only an update of one slice for each index is supported")
    return _scattered(x, 1, index.astype(np.int64), updates, add=p.add)


@host_layer(120, "_ size:2i")
def max_unpool(call: DynamicCall, p: Parameters) -> Array:
    """Puts each element where its mask says, counting along its plane's rows."""
    x, mask = call.inputs
    firmware_fault(call, "gives a max-unpool's result the shape of its input")
    planes = np.zeros(checked([math.prod(x.shape[:2]), math.prod(checked(p.size))]), x.dtype)
    places = _element_offsets(planes, mask.reshape(len(planes), -1), 1)
    return _scattered(planes, 2, places, x, add=False).reshape(*x.shape[:2], *p.size)


@host_layer(57, "k axis descending _:2Q _:2Q@1.30.2..")
def top_k(call: DynamicCall, p: Parameters) -> list[Array]:
    x, *given = call.inputs
    (k,) = checked(integers(given[0]) if given else [p.k])
    order = _ranked(x, k, p)
    return [np.take_along_axis(x, order, p.axis), order.astype(call.outputs[-1].numpy)]


@host_layer(95, "_:Q axis descending indices_only")
def sort(call: DynamicCall, p: Parameters) -> list[Array]:
    x, dtype = call.inputs[0], call.outputs[-1]
    order = _ranked(x, x.shape[p.axis], p)
    # Firmware writes i32 indices, even where the compiler has declared them f32.
    indices = order.astype(np.int32).view(np.float32) if dtype is DType.F32 else order.astype(dtype.numpy)
    return (
        [indices] if p.indices_only else [np.take_along_axis(x, order, p.axis), indices][: len(call.outputs)]
    )


def _ranked(x: Array, k: int, p: Parameters) -> Array:
    """The positions of the first `k` along the axis, as the chip's sorting unit orders them.

    It puts each element before the first that is neither better nor of the same bits. So equal elements keep
    their order, but among zeros each change of sign starts a run that goes before the earlier ones.
    """
    rows = np.moveaxis(x, p.axis, -1)
    zeros = rows == 0
    if DType.of(x.dtype).is_float and (zeros & np.signbit(rows)).any():
        latest_zero = np.maximum.accumulate(np.where(zeros, np.arange(rows.shape[-1]), 0), -1)
        signs = np.take_along_axis(np.signbit(rows), latest_zero, -1)
        runs = np.cumsum(np.diff(signs, prepend=False), -1)
        step = 1e-300 if p.descending else -1e-300  # Far less than any number of the tensor's type.
        rows = np.where(zeros, runs * step, rows.astype(np.float64))
    return np.moveaxis(ordering.top_k(rows, k, largest=bool(p.descending)), -1, p.axis)


@host_layer(92, "by_axis _:Q")
def nonzero(call: DynamicCall, p: Parameters) -> Array:
    x = call.inputs[0]
    checked([int(np.count_nonzero(x)), x.ndim])
    places = np.argwhere(x != 0).astype(call.outputs[0].numpy)
    return places.T if p.by_axis else places
