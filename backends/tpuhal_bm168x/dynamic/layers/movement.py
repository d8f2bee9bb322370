"""Layers that rearrange elements without computing with them. Shape tensors use the same ones."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from tpuhal import UnsupportedError
from tpuhal.numerics import DType
from tpuhal.sim import View, load, scalar, select
from tpuhal_bm168x.dynamic.layers.arithmetic import element, rectified
from tpuhal_bm168x.dynamic.layers.define import Parameters, firmware_fault, integers, layer
from tpuhal_bm168x.dynamic.layers.pooled import along
from tpuhal_bm168x.dynamic.layers.windows import Slide, padded
from tpuhal_bm168x.dynamic.lowering import Lowering, outline, table
from tpuhal_layers.catalog import checked, choose

_LITERAL = 0x08000000
_PAD_MODES = {0: "constant", 1: "reflect", 2: "symmetric", 3: "edge"}


def transposed(x: View, order: Sequence[int]) -> View:
    outline(x).transpose(order)  # Refuses what is no order of the axes.
    return x.transpose(*order)


@layer(18, "rank shape:8i _", local="rank shape:8i _")
@layer(72, "rank shape:8i", name="shape_reshape")
def reshape(call: Lowering, p: Parameters) -> View:
    x = call.inputs[0]
    if "largest" in vars(p) and (p.largest or x.size != 1):
        return _reshaped_blindly(call, x, p.largest)
    extents = p.shape[: p.rank & ~_LITERAL]
    if not p.rank & _LITERAL:
        return _reshaped(call, x, extents)
    # Extents are marked as literal, or else name the axis of the input that they copy.
    return call.reshape(
        x, *(-1 if n == -1 else n & ~_LITERAL if n & _LITERAL else x.shape[n] for n in extents)
    )


def _reshaped_blindly(call: Lowering, x: View, largest: Sequence[int]) -> View:
    """A local reshape that the compiler added by itself states no shape, as before an INT8 softmax."""
    padded = (*x.shape, *[1] * (len(largest) - len(x.shape)))
    only_pads = len(padded) == len(largest) and all(map(operator.le, padded, largest))
    if not largest or not (only_pads or x.size == math.prod(largest)):
        raise UnsupportedError("the compiler left its shape out; compile with --disable_layer_group")
    firmware_fault(call, "loses the shape of a reshape that the compiler added")
    return call.reshape(x, *(padded if only_pads else largest))


def _reshaped(call: Lowering, x: View, extents: Sequence[int]) -> View:
    """An extent of 0 copies the input's. If there are fewer elements than compiled, the batch gives way."""
    extents = [n or (x.shape[axis] if x.size else 0) for axis, n in enumerate(extents)]
    fits = -1 in extents or math.prod(extents) == x.size
    return call.reshape(x, *(extents if fits else [-1, *extents[1:]]))


@layer(43, "")
def reshape_to(call: Lowering, p: Parameters) -> View:
    return _reshaped(call, call.inputs[0], integers(call.value(1)))


@layer(46, "axes:8i count", local="axes:8i count")
@layer(90, "axes:8i count", name="shape_squeeze")
def squeeze(call: Lowering, p: Parameters) -> View:
    x = call.inputs[0]
    return x.reshape(outline(x).squeeze(tuple(p.axes[: p.count]) or None).shape or [1])


@layer(144, "axes:8i count", local="axes:8i count")
@layer(143, "axes:8i count", name="shape_unsqueeze")
def unsqueeze(call: Lowering, p: Parameters) -> View:
    x = call.inputs[0]
    return x.reshape(np.expand_dims(outline(x), tuple(p.axes[: p.count])).shape)


@layer(49, "_:Q order:8i _")
@layer(168, "order:8i", name="shape_transpose")
def transpose(call: Lowering, p: Parameters) -> View:
    x = call.inputs[0]
    return transposed(x, p.order[: len(x.shape)])


@layer(104, "_ axis")
@layer(69, "_ axis", name="shape_reverse")
def reverse(call: Lowering, p: Parameters) -> View:
    return along(call.inputs[0], p.axis, slice(None, None, -1))


def joined(call: Lowering, parts: Sequence[View], axis: int) -> View:
    result = call.new(np.concatenate([outline(part) for part in parts], axis).shape, call.outputs[0])
    start = 0
    for part in parts:
        if part.dtype.bits != result.dtype.bits:
            raise TypeError(f"a part of a {result.dtype} tensor cannot be {part.dtype}")
        call.assign(along(result, axis, slice(start, start := start + part.shape[axis])), part)
    return result


@layer(7, "_ axis _:ni", local="_ axis _:ni")
@layer(174, "axis", name="core_join")
def concat(call: Lowering, p: Parameters) -> View:
    rank = max(len(x.shape) for x in call.inputs)  # Arg-max drops an axis that the compiler counts on.
    return joined(call, [x.reshape([*x.shape, *[1] * (rank - len(x.shape))]) for x in call.inputs], p.axis)


@layer(173, "axis")
def core_split(call: Lowering, p: Parameters) -> list[View]:
    (x,) = call.inputs
    sizes = [part.shape[p.axis] for part in np.array_split(outline(x), len(call.outputs), p.axis)]
    stops = np.cumsum(sizes).tolist()
    return [along(x, p.axis, slice(stop - size, stop)) for size, stop in zip(sizes, stops, strict=True)]


@layer(51, "no_begin no_end begin:8i end:8i step:8i rank other_masks:3i _:? given:3?")
def slice_(call: Lowering, p: Parameters) -> View:
    """A bound that is given at run time stands for the one axis that its mask leaves open."""
    x, bounds = call.inputs[0], list(range(1, len(call.inputs)))
    begin, end, step, rank = list(p.begin), list(p.end), list(p.step), len(x.shape)
    for given, target, mask in zip(
        p.given, (begin, end, step), (p.no_begin, p.no_end, p.no_end), strict=True
    ):
        if given:
            numbers = integers(call.value(bounds.pop(0)))
            axes = [axis for axis in range(rank) if len(numbers) == rank or not mask >> axis & 1]
            for axis, number in zip(axes, numbers, strict=False):
                target[axis] = number
    return _sliced(x, p, begin, end, step)


@layer(41, "begin:8i end:8i step:8i rank no_begin no_end other_masks:3i _")
def shape_slice(call: Lowering, p: Parameters) -> View:
    (x,) = call.inputs
    return _sliced(x, p, p.begin, p.end, p.step)


def _sliced(x: View, p: Parameters, begin: list[int], end: list[int], step: list[int]) -> View:
    if any(p.other_masks):
        raise UnsupportedError("slices that add, drop or skip axes are not supported")
    index = [
        slice(None if p.no_begin >> i & 1 else begin[i], None if p.no_end >> i & 1 else end[i], step[i])
        for i in range(min(p.rank, len(x.shape)))
    ]
    return x[tuple(index)]


_PAD = "pads:8i mode value:f is_dynamic:?@1.14.. inserts:?@1.17.. _:2i@1.17.. forgets_shape=1@..1.8.1"


@layer(26, _PAD, local=_PAD)
def pad(call: Lowering, p: Parameters) -> View:
    x, mode = call.inputs[0], choose(_PAD_MODES, p.mode, "padding mode")
    if p.inserts:
        raise UnsupportedError("padding between elements is not supported")
    if p.forgets_shape:
        firmware_fault(call, "of release 1.8.1 gives a padded tensor the shape that it had")
    if len(x.shape) > 4 and not p.is_dynamic:
        raise UnsupportedError("the chip's firmware cannot pad a tensor of more than four axes")
    if p.is_dynamic:
        pairs = np.reshape(integers(call.value(1)), (2, len(x.shape))).T.tolist()
    else:
        pairs = np.reshape(p.pads, (4, 2))[-len(x.shape) :].tolist()
    slides = [Slide(n, before=before, after=after) for n, (before, after) in zip(x.shape, pairs, strict=True)]
    checked([slide.before + slide.size + slide.after for slide in slides])
    if mode == "constant":
        return padded(call, x, slides, element(p.value, call.outputs[0]))
    for axis, (before, after) in enumerate(pairs):
        places = np.arange(x.shape[axis])[max(-before, 0) : after if after < 0 else None]
        x = x.take(axis, np.pad(places, (max(before, 0), max(after, 0)), mode))  # type: ignore[call-overload]
    return x


def _repeated(call: Lowering, x: View, counts: Sequence[int], *, whole: bool) -> View:
    """Along each axis, repeat the whole tensor, or else each element."""
    rank = len(x.shape)
    result = call.new([n * count for n, count in zip(x.shape, counts, strict=True)], x.dtype)
    pairs = [(count, n) if whole else (n, count) for n, count in zip(x.shape, counts, strict=True)]
    repeats, own = range(not whole, 2 * rank, 2), range(whole, 2 * rank, 2)
    call.assign(result.reshape([n for pair in pairs for n in pair]).transpose(*repeats, *own), x)
    return result


@layer(28, "repeats:8i _ _:Q _:12i", local="repeats:8i _")
@layer(68, "repeats:8i", name="shape_tile")
def tile(call: Lowering, p: Parameters) -> View:
    x = call.inputs[0]
    repeats = integers(call.value(1)) if call.inputs[1:] else p.repeats[: len(x.shape)]
    if not call.inputs[1:] and x.shape and not any(repeats):
        raise UnsupportedError("the compiler left its counts out; compile without --dynamic")
    x = x[(None,) * (len(repeats) - len(x.shape))]
    return _repeated(call, x, [1] * (len(x.shape) - len(repeats)) + repeats, whole=True)


@layer(66, "factor relu", local="factor relu")
def upsample(call: Lowering, p: Parameters) -> View:
    return _repeated(call, rectified(call, call.inputs[0], p.relu), [1, 1, p.factor, p.factor], whole=False)


@layer(102, "block:2i from_nchw to_nchw to_depth channels_first columns_first")
def depth_to_space(call: Lowering, p: Parameters) -> View:
    x = call.inputs[0] if p.from_nchw else transposed(call.inputs[0], [0, 3, 1, 2])
    n, c, h, w = x.shape
    rows, columns = checked(p.block)
    # Axes of the depth form's channels, among [n, c, h, row in block, w, column in block].
    block = [5, 3] if p.columns_first else [3, 5]
    order = [0, *([1, *block] if p.channels_first else [*block, 1]), 2, 4]
    if p.to_depth:
        parts = call.reshape(x, n, c, h // rows, rows, w // columns, columns)
        y = call.reshape(parts.transpose(*order), n, -1, h // rows, w // columns)
    else:
        sizes = [n, c // (rows * columns), h, rows, w, columns]
        parts = call.reshape(x, *(sizes[axis] for axis in order))
        y = call.reshape(parts.transpose(*np.argsort(order)), n, -1, h * rows, w * columns)
    return y if p.to_nchw else y.transpose(0, 2, 3, 1)


@layer(137, "count axes:8i offsets:8i", local="count axes:8i offsets:8i")
def roll(call: Lowering, p: Parameters) -> View:
    x = call.inputs[0]
    for axis, offset in zip(p.axes[: p.count], p.offsets, strict=False):
        x = x.take(axis, np.roll(np.arange(x.shape[axis]), -offset))
    return x


@layer(138, "order:3i _")
def swap_channels(call: Lowering, p: Parameters) -> View:
    return call.inputs[0].take(1, p.order)


@layer(125, "upper diagonal", local="upper diagonal")
def triangle(call: Lowering, p: Parameters) -> View:
    x = call.inputs[0]
    rows, columns = (load(table(places, DType.I32)) for places in np.ogrid[: x.shape[-2], : x.shape[-1]])
    kept = columns - rows >= scalar(p.diagonal) if p.upper else columns - rows <= scalar(p.diagonal)
    return call.compute(x.dtype, lambda value: select(kept, value, 0), x)


@layer(10008, "_:3Q ...72")
def concat_slice(call: Lowering, p: Parameters) -> View:
    """Appends the second input to the first, along its last axis of more than 1, and drops as much."""
    old, new = call.inputs
    axis = max((axis for axis, extent in enumerate(old.shape) if extent > 1), default=0)
    return along(joined(call, [old, new], axis), axis, slice(new.shape[axis], None))


@layer(167, "_:8i")
def randn_like(call: Lowering, p: Parameters) -> View:
    """The compiler drew the numbers, for the largest shape."""
    like, drawn = call.inputs
    return call.reshape(call.reshape(drawn, -1)[: like.size], *like.shape)
