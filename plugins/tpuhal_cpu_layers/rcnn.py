"""The three host routines of Faster R-CNN. Their boxes count both end pixels."""

import numpy as np

from tpuhal import InputError
from tpuhal.numerics import Array, round_to_integer
from tpuhal.numerics.boxes import HALF, area, corners, overlaps_above, sizes, suppress_unsorted
from tpuhal.numerics.host_math import Budget, exp
from tpuhal.numerics.sampling import image_of
from tpuhal_cpu_layers.call import Call
from tpuhal_cpu_layers.heads import by_anchor, cell_origins, per_image, survivors

_ONE = np.float32(1)
_RATIOS, _SCALES = np.float32([0.5, 1, 2]), np.float32([8, 16, 32])
_ANCHORS = _RATIOS.size * _SCALES.size


def _anchor_sizes(base: np.float32) -> Array:
    widths = round_to_integer(np.sqrt(base * base / _RATIOS))
    shapes = np.column_stack([widths, round_to_integer(widths * _RATIOS)])
    return np.asarray((shapes[:, None] * _SCALES[:, None]).reshape(_ANCHORS, 2))


def _move(centre: Array, size: Array, deltas: Array) -> Array:
    return corners(deltas[:, :2] * size + centre, exp(deltas[:, 2:]) * size)


def propose(call: Call) -> list[Array]:
    """Rows of image and box, in the order of their anchors rather than their scores."""
    scores, deltas = sorted(call.feature_maps(2), key=lambda x: x.shape[1])
    base, stride = np.float32(call.integer("anchor_base_size", 1)), call.integer("feat_stride")
    last_pixel = np.float32([call.integer("net_input_w"), call.integer("net_input_h")] * 2) - _ONE
    threshold, keep = float(call.real("rpn_nms_threshold")), call.integer("rpn_nms_post_top_n")
    grid = scores.shape[2:]

    def find(image: int, budget: Budget) -> Array:
        own = call.leading(scores[image], 2, _ANCHORS, *grid)[1]
        where = anchor, row, column = np.nonzero(own >= call.real("rpn_obj_threshold"))
        centre = cell_origins(column, row, stride) + (base - _ONE) * HALF
        boxes = _move(centre, _anchor_sizes(base)[anchor], by_anchor(call, deltas[image], _ANCHORS, 4, grid)[where])
        boxes = np.maximum(np.minimum(boxes, last_pixel), np.float32(0))
        clash = overlaps_above(boxes, area(sizes(boxes) + _ONE), threshold)
        return np.insert(boxes[suppress_unsorted(own[where], clash, keep, budget)], 0, image, axis=1)

    return per_image(call, min(len(scores), len(deltas)), find)


def _bins(start: Array, end: Array, count: int, length: int) -> Array:
    """Along one axis, the first pixel of each bin and the one after its last, in turn."""
    step = np.maximum(end - start + _ONE, _ONE) / np.float32(count)
    edges = np.arange(count + 1, dtype=np.float32) * step
    spans = np.column_stack([np.floor(edges[:-1]), np.ceil(edges[1:])]) + start
    return np.asarray(np.clip(spans, 0, length), np.intp).ravel()


def _pool(x: Array, bins: Array, axis: int) -> Array:
    """Each bin's maximum, or zero if that is greater. `x` ends in a spare pixel, so every bound is an index."""
    peaks = np.fmax.reduceat(x, bins, axis).swapaxes(axis, -1)[..., ::2]
    return np.where((peaks > 0) & (bins[::2] < bins[1::2]), peaks, np.float32(0)).swapaxes(axis, -1)


def pool_regions(call: Call) -> list[Array]:
    images, rois = call.feature_maps(2)
    if rois.shape[3] != 5 or call.output.shape[:2] != (len(rois) * rois.shape[2], images.shape[1]):
        images, rois = rois, images
    rois = call.leading(rois, len(images) * rois.shape[2], 5)
    channels, height, width = images.shape[1:]
    result = call.blank(len(rois), channels, call.integer("pooled_h", 1), call.integer("pooled_w", 1))
    boxes = round_to_integer(rois[:, 1:] * call.real("spatial_scale"))
    if not (np.abs(boxes) < 2**30).all():
        raise InputError(f"CPU layer {call.name} got a region that is not finite, or beyond 2^30 pixels")
    images = np.pad(images, [(0, 0), (0, 0), (0, 1), (0, 1)])
    budget = Budget(call.name)
    for roi, (left, top, right, bottom), out in zip(rois, boxes, result, strict=True):
        rows, columns = _bins(top, bottom, out.shape[1], height), _bins(left, right, out.shape[2], width)
        region = image_of(images, roi)[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        budget.spend(channels * (region.shape[1] + rows.size) * (region.shape[2] + columns.size))
        out[...] = _pool(_pool(region, rows - rows[0], 1), columns - columns[0], 2)
    return [result]


def detect(call: Call) -> list[Array]:
    """Rows of box, class and score. Class 0 is the background."""
    deltas, scores, rois = sorted(call.feature_maps(3), key=lambda x: -x.shape[1])
    images, count, classes = len(rois), rois.shape[2], call.integer("class_num", 1)
    deltas = call.leading(deltas, images, count, classes, 4)
    scores = call.leading(scores, images, count, classes)
    rois = call.leading(rois, images, count, 5)

    def find(image: int, budget: Budget) -> Array:
        passed = scores[image] > max(call.real("obj_threshold"), np.float32(0))
        passed[:, 0] = False
        where = region, label = np.nonzero(passed)
        regions = rois[image, region, 1:]
        size = sizes(regions) + _ONE
        boxes = _move(regions[:, :2] + size * HALF, size, deltas[image][where])
        rows = np.column_stack([boxes, label.astype(np.float32), scores[image][where]])
        return survivors(call, rows, boxes, area(sizes(boxes) + _ONE), budget)

    return per_image(call, images, find)
