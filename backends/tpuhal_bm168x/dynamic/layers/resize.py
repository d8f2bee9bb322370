"""Layers that read an image between its pixels."""

from collections.abc import Sequence

import numpy as np

from tpuhal import UnsupportedError
from tpuhal.hal import DynamicCall
from tpuhal.numerics import Array, DType, Rounding, round_to_integer
from tpuhal.sim import View
from tpuhal_bm168x.dynamic.layers.arithmetic import Real
from tpuhal_bm168x.dynamic.layers.conversions import converted
from tpuhal_bm168x.dynamic.layers.define import Parameters, host_layer, integers, layer
from tpuhal_bm168x.dynamic.lowering import Lowering, table
from tpuhal_layers import deformation, sampling
from tpuhal_layers.catalog import checked, choose

_SCALED = "_:2Q _:Q@..1.22 _:3i compiled_from:2i compiled_to:2i _ _@1.23.. align_corners"
_CAFFE, _PYTORCH = 0, 4
_IS_NEAREST = {_CAFFE: False, _PYTORCH: False, 2: True, 3: True, 5: True, 7: True}
_TORCHVISION = 2
_HALF = np.float32(0.5)


def _resized(
    call: Lowering, sizes: Sequence[int], *, nearest: bool, align_corners: bool, centred: bool
) -> View:
    x = call.inputs[0]
    checked([*x.shape[:-2], *np.maximum(sizes, x.shape[-2:])])
    y = x if nearest else converted(call, x, DType.F32)
    for axis, size in zip((-1, -2), reversed(sizes), strict=True):
        last = x.shape[axis] - 1
        step = np.float32(last / max(size - 1, 1) if align_corners else (last + 1) / size)
        index = np.arange(size, dtype=np.float32)
        at = np.clip(
            (index + _HALF) * step - _HALF if centred and not align_corners else index * step, 0, last
        )
        if nearest:
            y = y.take(axis, round_to_integer(at, Rounding.HALF_AWAY if align_corners else Rounding.DOWN))
            continue
        low, high = (Real.of(call, y.take(axis, np.minimum(at.astype(int) + n, last))) for n in (0, 1))
        share = Real.of(call, table((at - np.floor(at)).reshape(-1, *[1] * (-1 - axis)), DType.F32))
        y = (low * (1 - share) + high * share).stored()
    return converted(call, y, x.dtype, Rounding.HALF_EVEN)


@layer(20, "_:2i align_corners:? centred:? platform fixed shape:8i rank _:Q _ _:Q")
def resize(call: Lowering, p: Parameters) -> View:
    nearest = choose(_IS_NEAREST, p.platform, "resizing convention")
    sizes = (p.shape[: p.rank] if p.fixed else integers(call.value(1)))[-2:]
    return _resized(call, sizes, nearest=nearest, align_corners=p.align_corners, centred=p.centred)


def _in_proportion(x: View, p: Parameters) -> list[int]:
    """These kernels keep the ratio that they were compiled with, not the size."""
    ratios = zip(x.shape[2:], p.compiled_to, p.compiled_from, strict=True)
    return [int(size * new / old + 1e-3) for size, new, old in ratios]


@layer(10003, [f"{_SCALED} ...216@..1.22 ...264@1.23..", f"{_SCALED} ...232@..1.22 ...280@1.23.."])
def resize_linear(call: Lowering, p: Parameters) -> View:
    return _resized(
        call,
        _in_proportion(call.inputs[0], p),
        nearest=False,
        align_corners=bool(p.align_corners),
        centred=True,
    )


@layer(10004, f"{_SCALED} ...144@..1.22 ...160@1.23..")
def resize_nearest(call: Lowering, p: Parameters) -> View:
    return _resized(
        call,
        _in_proportion(call.inputs[0], p),
        nearest=True,
        align_corners=bool(p.align_corners),
        centred=False,
    )


@host_layer(123, "bins:2i scale:f samples by_position aligned _")
def roi_align(call: DynamicCall, p: Parameters) -> Array:
    images, rois = call.inputs
    return _aligned(images, rois, p, p.scale).astype(call.outputs[0].numpy)


@host_layer(169, "levels bins:2i scales:5f samples by_position aligned _:2i")
def roi_extractor(call: DynamicCall, p: Parameters) -> Array:
    """RoiAlign, where the second input says from which level of a pyramid each region comes."""
    rois, levels, *pyramid = call.inputs
    if rois.shape[-1] != 5:
        raise UnsupportedError(f"regions of {rois.shape[-1]} numbers are not supported")
    result = np.zeros(checked([len(rois), pyramid[0].shape[1], *p.bins]), call.outputs[0].numpy)
    for level, (images, scale) in enumerate(zip(pyramid, p.scales, strict=False)):
        chosen = levels.ravel() == level
        result[chosen] = _aligned(images, rois[chosen], p, scale)
    return result


def _aligned(images: Array, rois: Array, p: Parameters, scale: float) -> Array:
    if p.by_position:
        raise UnsupportedError("position-sensitive pooling is not supported")
    images, rois = images.astype(np.float32, copy=False), rois.astype(np.float32).reshape(-1, 5)
    *_, rows, columns = checked([len(rois), images.shape[1], *p.bins])
    options = {"scale": scale, "sampling_ratio": p.samples, "aligned": p.aligned}
    return sampling.roi_align(images, rois, (rows, columns), as_firmware=True, **options)


@host_layer(158, "_:4Q _:9i align_corners _:2f grid_is_planar:? nearest padding _")
def grid_sample(call: DynamicCall, p: Parameters) -> Array:
    images, grids = (x.astype(np.float32, copy=False) for x in call.inputs[:2])
    grids = np.moveaxis(grids, 1, -1) if p.grid_is_planar else grids
    checked([*images.shape[:2], *grids.shape[1:-1]])
    padding = choose(dict(enumerate(sampling.Padding)), p.padding, "padding mode")
    result = sampling.grid_sample(
        images, grids, nearest=p.nearest, padding=padding, align_corners=p.align_corners
    )
    return result.astype(call.outputs[0].numpy)


@host_layer(129, "masked groups kernel:2i before:2i after:2i stride:2i dilation:2i mode interleaved _:Q")
def deform_gather(call: DynamicCall, p: Parameters) -> Array:
    """The columns of a deformable convolution, which the next layer multiplies."""
    images, offsets, *mask = (x.astype(np.float32, copy=False) for x in call.inputs)
    if not p.interleaved or p.mode != _TORCHVISION:
        raise UnsupportedError("only torchvision's form of deformable convolution is supported")
    taps, output = (len(images) * p.groups, *p.kernel), offsets.shape[2:]
    offsets = offsets.reshape(*taps, 2, *output)
    checked([*images.shape[:2], *p.kernel, *output])
    rows, columns = (
        deformation.tap_positions(
            p.kernel[axis],
            output[axis],
            stride=p.stride[axis],
            dilation=p.dilation[axis],
            padding=p.before[axis],
        )
        for axis in (0, 1)
    )
    weights = mask[0].reshape(*taps, *output) if p.masked else None
    return deformation.deformed_columns(images, rows, columns, offsets, weights).astype(call.outputs[0].numpy)
