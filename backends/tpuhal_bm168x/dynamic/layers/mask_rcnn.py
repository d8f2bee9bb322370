"""Mask R-CNN's fused layers: region proposals, final boxes, and a pooler after each.

Their parameters hold no sizes. Firmware has those of one network built in, and so they are here: an image of
800 x 1216, a pyramid of 256 channels, 250 proposals, 80 classes and 100 detections.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tpuhal import UnsupportedError
from tpuhal.hal import DynamicCall
from tpuhal.numerics import Array, Rounding
from tpuhal.sim import View
from tpuhal_bm168x.dynamic.layers import functions
from tpuhal_bm168x.dynamic.layers.arithmetic import Real
from tpuhal_bm168x.dynamic.layers.define import Parameters, evaluated, host_layer
from tpuhal_bm168x.dynamic.layers.pooled import pooled_sum
from tpuhal_bm168x.dynamic.lowering import Lowering
from tpuhal_layers import boxes, sampling
from tpuhal_layers.host_math import HALF, ONE

_MAPS = [(200, 304), (100, 152), (50, 76), (25, 38), (13, 19)]
_PYRAMID = [(256, *size) for size in _MAPS[:4]]
_ANCHORS_PER_CELL, _BEST_PER_MAP, _CANDIDATES = 3, 1000, 4741
_PROPOSALS, _CLASSES, _DETECTIONS = 250, 80, 100
_FINEST_STRIDE, _FINEST_SIDE = 4, 56


def _operands(call: DynamicCall, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """The first inputs as f32 in the firmware's shapes, from which they may differ only by axes of 1."""
    if any(x.dtype not in (np.float32, np.int32) for x in call.inputs):
        raise UnsupportedError("its firmware takes only tensors of 32 bits")
    for position, shape in enumerate(shapes):
        if call.inputs[position].squeeze().shape != shape:
            raise UnsupportedError(
                f"its firmware takes only {list(shape)} for input {position}, whatever was compiled"
            )
    return [x.squeeze().view(np.float32) for x in call.inputs[: len(shapes)]]


def _on_chip(call: DynamicCall, function: Callable[..., Real], *operands: Array) -> Array:
    """A function in the chip's arithmetic, since its last bit can decide which box is kept."""

    def lower(lowering: Lowering, _: Parameters) -> View:
        return function(*(Real.of(lowering, x) for x in lowering.inputs)).stored()

    return evaluated(lower, call, operands)[0]


def _softmax(x: Real) -> Real:
    """Along the last axis, without taking the greatest element off first."""
    powers = functions.exp(x).stored()
    return Real.of(x.call, powers) * (1 / Real.of(x.call, pooled_sum(x.call, powers, -1))).settled()


def _moved(call: DynamicCall, regions: Array, deltas: Array, most_growth: float, limits: Array) -> Array:
    """Regions whose centres are moved and whose sizes grow by exp(delta), cut to the image."""
    size, centre = boxes.sizes(regions), (regions[..., :2] + regions[..., 2:]) * HALF
    growth = _on_chip(call, lambda x: functions.exp(x.clamp(-most_growth, most_growth)), deltas[..., 2:])
    corners = boxes.corners(size * deltas[..., :2] + centre, growth * size)
    return np.asarray(np.minimum(np.maximum(corners, 0), limits))


def _best(corners: Array, scores: Array, kinds: Array, overlap: float, least: float, count: int) -> Array:
    """The positions of the best boxes that no better one of their kind overlaps, padded with 0."""
    apart = corners + (kinds.astype(np.float32) * (corners.max() + ONE))[:, None]
    kept = boxes.onnx_nms(
        apart[None],
        scores[None, None],
        limit=count,
        iou_threshold=overlap,
        score_threshold=least,
        order=boxes.best_first,
    )[:, 2]
    return np.pad(kept, (0, count - len(kept)))


@host_layer(161, "means:4f deviations:4f most_growth:f overlap:f score:f _:26Q")
def mask_rcnn_proposals(call: DynamicCall, p: Parameters) -> Array:
    """Takes each map's scores, each map's deltas, the image's limits and each map's anchors.

    Gives rows of (box, score).
    """
    shapes: list[tuple[int, ...]] = [(n * _ANCHORS_PER_CELL, *size) for n in (1, 4) for size in _MAPS]
    shapes += [(_CANDIDATES, 4), *((_ANCHORS_PER_CELL * math.prod(size), 4) for size in _MAPS)]
    operands, maps = _operands(call, shapes), len(_MAPS)
    parts = []
    for level, anchors in enumerate(operands[-maps:]):
        scores = _on_chip(call, functions.sigmoid, operands[level]).transpose(1, 2, 0).ravel()
        deltas = operands[maps + level].transpose(1, 2, 0).reshape(-1, 4)
        chosen = boxes.best_first(scores)[:_BEST_PER_MAP] if scores.size > _BEST_PER_MAP else slice(None)
        parts.append((scores[chosen], deltas[chosen], anchors[chosen], np.full(scores[chosen].shape, level)))
    scores, deltas, anchors, levels = map(np.concatenate, zip(*parts, strict=True))
    deltas = deltas * np.array(p.deviations, np.float32) + np.array(p.means, np.float32)
    corners = _moved(call, anchors, deltas, p.most_growth, operands[2 * maps])
    # Empty boxes give way to rows of zeros at the end.
    solid = np.flatnonzero((boxes.sizes(corners) > 0).all(1))
    rows = np.zeros((_CANDIDATES, 6), np.float32)
    rows[: solid.size] = np.column_stack([corners, scores, levels])[solid]
    return rows[None, None, _best(rows[:, :4], rows[:, 4], rows[:, 5], p.overlap, p.score, _PROPOSALS), :5]


@host_layer(163, "score:f most_growth:f overlap:f mean:f deviations:2f _:20Q")
def mask_rcnn_boxes(call: DynamicCall, p: Parameters) -> list[Array]:
    """Takes regions, their deltas and scores by class, the image's limits, and the scale to undo.

    Gives rows of (box, score), and their classes. There are none if no score passes.
    """
    shapes = [(_PROPOSALS, columns) for columns in (5, 4 * _CLASSES, _CLASSES + 1)]
    regions, deltas, logits, limits, scales = _operands(call, [*shapes, *[(_PROPOSALS * _CLASSES, 4)] * 2])
    is_padding = regions[:, 4:] == 0
    deltas, logits = (np.where(is_padding, np.float32(0), x) for x in (deltas, logits))
    deltas = deltas.reshape(-1, 4) * np.array(p.deviations, np.float32).repeat(2) + np.float32(p.mean)
    scores = _on_chip(call, _softmax, logits)[:, :_CLASSES].ravel()
    passed = np.flatnonzero(scores > np.float32(p.score))
    if not passed.size:
        return [np.empty((1, 1, 0, 5), np.float32), np.empty((1, 1, 0, 1), np.int32)]
    sources, classes = np.divmod(passed, _CLASSES)
    corners = _moved(call, regions[sources, 1:], deltas[passed], p.most_growth, limits[passed])
    corners, scores = _on_chip(call, Real.__truediv__, corners, scales[passed]), scores[passed]
    # Firmware never sets this suppression's least score, so at times it finds nothing.
    best = _best(corners, scores, classes, p.overlap, -np.inf, _DETECTIONS)
    return [
        x[None, None, best] for x in (np.column_stack([corners, scores]), classes.astype(np.int32)[:, None])
    ]


def _level(area: Real) -> Real:
    side = (1 / area.rsqrt()).replacing(area, 0, 0)
    return (functions.log(side / _FINEST_SIDE + 1e-6) * math.log2(math.e)).whole(Rounding.DOWN).clamp(0, 3)


def _pooled(call: DynamicCall, pyramid: Sequence[Array], corners: Array, bins: int) -> tuple[Array, Array]:
    """RoiAlign on the level of the pyramid that suits each box's size, and the regions that it took."""
    regions = np.insert(corners, 0, 0, 1)
    levels = _on_chip(call, _level, boxes.area(boxes.sizes(corners)))
    result = np.zeros((len(regions), len(pyramid[0]), bins, bins), np.float32)
    for level, image in enumerate(pyramid):
        chosen = (levels == level) & (boxes.sizes(corners) != 0).all(1)
        result[chosen] = sampling.roi_align(
            image[None],
            regions[chosen],
            (bins, bins),
            scale=1 / (_FINEST_STRIDE << level),
            sampling_ratio=0,
            aligned=True,
            as_firmware=True,
        )
    return result, regions


@host_layer(162, "_ _:2Q")
def mask_rcnn_box_pooler(call: DynamicCall, p: Parameters) -> list[Array]:
    """Takes the pyramid and the proposals. Gives their features, and rows of (image, box)."""
    *pyramid, proposals = _operands(call, [*_PYRAMID, (_PROPOSALS, 5)])
    features, regions = _pooled(call, pyramid, proposals[:, :4], 7)
    return [features, regions[None, :, None]]


@host_layer(164, "_ _:5Q")
def mask_rcnn_mask_pooler(call: DynamicCall, p: Parameters) -> Array:
    """Takes the pyramid, the detections, their classes, which it ignores, and the scale to apply again."""
    if not call.inputs[4].size:
        return np.empty((0, _PYRAMID[0][0], 14, 14), np.float32)
    shapes = [*_PYRAMID, (_DETECTIONS, 5), (_DETECTIONS,), (_DETECTIONS, 4)]
    *pyramid, detections, _, scales = _operands(call, shapes)
    return _pooled(call, pyramid, detections[:, :4] * scales, 14)[0]
