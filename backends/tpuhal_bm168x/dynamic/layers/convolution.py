"""Convolutions and deconvolutions."""

import math
from collections.abc import Sequence

import attrs

from tpuhal.numerics import DType
from tpuhal.sim import Expr, View, rules, scalar
from tpuhal_bm168x.dynamic.layers import filters as stored_filters
from tpuhal_bm168x.dynamic.layers.arithmetic import relu, rounding_of
from tpuhal_bm168x.dynamic.layers.conversions import requantized, requantizing_terms
from tpuhal_bm168x.dynamic.layers.define import Parameters, firmware_fault, layer
from tpuhal_bm168x.dynamic.layers.pooled import moved
from tpuhal_bm168x.dynamic.layers.products import Finish, convolve, depthwise
from tpuhal_bm168x.dynamic.layers.windows import Slide, taps
from tpuhal_bm168x.dynamic.lowering import Lowering
from tpuhal_bm168x.isa.filters import channel_block
from tpuhal_bm168x.sim.matrix import float_sums
from tpuhal_layers.catalog import checked

_CONV = (
    "groups channels outputs kernel:2i stride:2i dilation:2i pads:4i has_bias relu limit:f _ rounding _:2i "
    "filter_zero_point _ fill _ folding _ weight_bits@1.23.. _:5i reorders_again=1@..1.8.1"
)
_DECONV = (
    "groups outputs kernel:2i stride:2i dilation:2i pads:4i extra:2i has_bias _:4i relu limit:f _:4? "
    "filter_zero_point fill _:2i"
)
_CONV_3D = (
    "groups outputs kernel:3i stride:3i dilation:3i pads:6i has_bias _:4i relu limit:f _:2? "
    "filter_zero_point fill _"
)
_WITH_REQUANTIZING = 2


@layer(0, f"{_CONV} merged _:2i", local=f"{_CONV} _:8i merged _:3i")
def conv(call: Lowering, p: Parameters) -> View:
    chip, (x, stored, *rest) = call.chip, call.inputs
    image = x[:, :, :, None] if len(x.shape) == 3 else x
    slides = Slide.each(image.shape[2:], p.kernel, p.stride, p.pads, p.dilation)
    is_depthwise = 1 < p.groups == p.channels == p.outputs
    channels = p.channels // p.groups
    # With few channels, the compiler folds kernel rows (1), columns (2) or both into them.
    for axis in (0, 1):
        if p.folding >> axis & 1 and not is_depthwise:
            channels *= slides[axis].kernel
            image, slides = _folded(call, image, slides, axis, p.fill)
    shape = checked([p.outputs, channels, *(slide.kernel for slide in slides)])
    bias, terms = rest[0] if p.has_bias and rest else None, []
    # Integer filters lie by lane even with nothing merged into them.
    by_lane = (
        call.is_weight[1]
        and not stored.dtype.is_float
        and stored.shape[:2] == (1, chip.lanes)
        and bias is None
    )
    if call.local and p.merged and p.groups > 1 and p.outputs > chip.lanes:
        firmware_fault(
            call, f"loads only some filters of a grouped INT8 convolution of over {chip.lanes} channels"
        )
    misreads = p.reorders_again and not (call.local and chip.traits.fuses_products)
    if misreads and x.dtype.bits == 16 and not is_depthwise:
        firmware_fault(call, "of release 1.8.1 misreads a 16-bit convolution's filters")
    # Filters are blocked by the type of the products, even if they are stored in fewer bits.
    blocked_as, is_packed = (DType.I4, True) if 1 in call.packed else (stored.dtype, p.weight_bits == 4)
    if p.merged or by_lane:
        size = math.prod(shape[2:]) if is_depthwise else stored_filters.stored_size(chip, blocked_as, shape)
        size = -(-size // 2) if is_packed else size
        parts = stored_filters.unmerged(
            chip, stored, p.outputs, size, requantizes=p.merged == _WITH_REQUANTIZING, has_bias=p.has_bias
        )
        stored, bias, terms = parts.filters, parts.bias, parts.requantizing
    else:
        stored = call.reshape(stored, p.outputs, -1) if is_depthwise else stored
    stored = call.unpacked(stored) if is_packed else stored
    filters = stored if is_depthwise else _filters(call, p, stored, shape, channel_block(chip, blocked_as))
    result = (depthwise if is_depthwise else convolve)(
        call,
        image,
        filters,
        bias,
        slides,
        _finish(call, p, terms),
        fill=p.fill,
        zero_point=p.filter_zero_point,
    )
    return result[:, :, :, 0] if len(x.shape) == 3 else result


def _folded(
    call: Lowering, image: View, slides: Sequence[Slide], axis: int, fill: int
) -> tuple[View, list[Slide]]:
    """Make each kernel position along one axis a channel of its own."""
    along = [slide if index == axis else Slide(slide.size) for index, slide in enumerate(slides)]
    stacked = call.copy(moved(taps(call, image, along, scalar(0 if image.dtype.is_float else fill)), 0, 2))
    rest = [Slide(slide.count) if index == axis else slide for index, slide in enumerate(slides)]
    return stacked.merge(1, 2), rest


def _filters(call: Lowering, p: Parameters, stored: View, shape: tuple[int, ...], block: int) -> View:
    if not call.is_weight[1]:
        return stored.reshape(shape)
    if max(p.stride) <= stored_filters.LARGEST_STRIDE:
        return stored_filters.unblocked(stored, shape, block)
    if stored.dtype.is_float:
        return stored_filters.from_float_cells(call, stored, shape, p.stride, p.groups)
    return stored_filters.from_integer_cells(call, stored, shape, p.stride, block)


def _finish(call: Lowering, p: Parameters, words: Sequence[View] = ()) -> Finish:
    """`words` are each channel's terms for requantising, if the layer does that."""
    chip, (dtype,) = call.chip, call.outputs

    def rule(total: Expr, *terms: Expr) -> Expr:
        if dtype.is_float:
            return float_sums.stored(call.chip, relu(total, p.relu, p.limit), dtype)
        if not terms:
            return rules.saturate(relu(total, p.relu), dtype)
        return requantized(
            chip, relu(total, p.relu), requantizing_terms(chip, terms), dtype, rounding_of(p.rounding)
        )

    return Finish(dtype, rule, [column[:, None, None] for column in words])


@layer(22, f"{_DECONV} _:2Q _:2i", local=f"{_DECONV} _:3i")
def deconv(call: Lowering, p: Parameters) -> View:
    """A convolution of the spread-out image by the reversed kernel."""
    x, stored, *rest = call.inputs
    if call.local and (any(p.extra) or not x.dtype.is_float):
        firmware_fault(call, "fails on a deconvolution with output padding or in INT8")
    image = x[:, :, :, None] if len(x.shape) == 3 else x
    slides = [
        attrs.evolve(
            s, stride=1, gap=s.stride - 1, before=s.span - 1 - s.before, after=s.span - 1 - s.after + extra
        )
        for s, extra in zip(
            Slide.each(image.shape[2:], p.kernel, p.stride, p.pads, p.dilation), p.extra, strict=True
        )
    ]
    if is_depthwise := 1 < p.groups == p.outputs == image.shape[1]:
        filters = stored.reshape([p.outputs, math.prod(p.kernel)])[:, ::-1]
    else:
        shape, block = (
            (p.outputs, image.shape[1] // p.groups, *p.kernel),
            channel_block(call.chip, stored.dtype),
        )
        filters = stored_filters.unblocked(stored, shape, block)[:, :, ::-1, ::-1]
    bias = rest[0] if p.has_bias else None
    result = (depthwise if is_depthwise else convolve)(
        call, image, filters, bias, slides, _finish(call, p), fill=p.fill, zero_point=p.filter_zero_point
    )
    return result[:, :, :, 0] if len(x.shape) == 3 else result


@layer(109, f"{_CONV_3D} _:2Q _:3i", local=f"{_CONV_3D} _:6i")
def conv3d(call: Lowering, p: Parameters) -> View:
    """The kernel's depth is folded into the channels, and the result's into the batch."""
    x, stored, *rest = call.inputs
    block, channels = channel_block(call.chip, stored.dtype), x.shape[1] // p.groups
    if call.local:  # Each depth of the kernel is stored as a filter of its own.
        firmware_fault(call, "aborts on a 3-D convolution")
        planes = stored_filters.unblocked(stored, [p.outputs * p.kernel[0], channels, *p.kernel[1:]], block)
        filters = moved(planes.split(0, p.kernel[0]), 1, 2).merge(1, 2)
    else:
        filters = stored_filters.unblocked(stored, [p.outputs, channels * p.kernel[0], *p.kernel[1:]], block)
    slides = Slide.each(x.shape[2:], p.kernel, p.stride, p.pads, p.dilation)
    folded, (depth, *slides) = _folded(call, x, slides, 0, p.fill)
    images, bias = moved(folded, 2, 1).merge(0, 1), rest[0] if p.has_bias else None
    result = convolve(
        call, images, filters, bias, slides, _finish(call, p), fill=p.fill, zero_point=p.filter_zero_point
    )
    return moved(result.split(0, depth.size), 1, 2)
