"""Box decoding and non-maximum suppression, in f32. A box is the last axis: low x, low y, high x, high y."""

from collections.abc import Callable

import numpy as np

from tpuhal.numerics import Array
from tpuhal_layers.host_math import HALF, ZERO, Budget, exp
from tpuhal_layers.ordering import SORT_COST, queue_order

Clash = Callable[[int, Array], Array]
"""Given a candidate and some later ones, tells which of those overlap it too much."""


def sizes(boxes: Array) -> Array:
    return np.asarray(boxes[..., 2:] - boxes[..., :2])


def area(size: Array) -> Array:
    return np.asarray(size[..., 0] * size[..., 1])


def corners(centre: Array, size: Array) -> Array:
    return np.concatenate([centre - size * HALF, centre + size * HALF], axis=-1)


def shared_size(box: Array, others: Array) -> Array:
    """The width and height of each intersection. One of them is negative where the boxes lie apart."""
    return np.asarray(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]))


def overlap_ratio(shared: Array, total_area: Array) -> Array:
    """Intersection over union, from the intersection's size and the sum of both boxes' areas."""
    common = area(shared)
    return np.where((shared[:, 0] > 0) & (shared[:, 1] > 0), common / (total_area - common), ZERO)


def overlaps_above(boxes: Array, areas: Array, threshold: float) -> Clash:
    def clash(one: int, others: Array) -> Array:
        ratio = overlap_ratio(shared_size(boxes[one], boxes[others]), areas[one] + areas[others])
        return np.asarray(ratio > np.float32(threshold))

    return clash


def best_first(scores: Array) -> Array:
    """Positions by falling score. Equal scores stay in order."""
    return np.argsort(-scores, kind="stable")


def suppress(order: Array, clash: Clash, limit: int, budget: Budget) -> Array:
    """Keep up to `limit` candidates from `order`. Each removes the later ones that it clashes with."""
    kept: list[int] = []
    while order.size and len(kept) < limit:
        budget.spend(order.size)
        kept.append(int(order[0]))
        order = order[1:][~clash(kept[-1], order[1:])]
    return np.array(kept, np.intp)


def suppress_unsorted(scores: Array, clash: Clash, limit: int, budget: Budget) -> Array:
    """Meet candidates as they come: each removes later ones that clash, until a better one removes it."""
    kept: list[int] = []
    waiting = np.arange(scores.size)
    while waiting.size and len(kept) < limit:
        budget.spend(waiting.size)
        one, waiting = int(waiting[0]), waiting[1:]
        removed = clash(one, waiting)
        better = np.flatnonzero(removed & (scores[waiting] > scores[one]))
        if better.size:
            removed[better[0] :] = False
        else:
            kept.append(one)
        waiting = waiting[~removed]
    return np.array(kept, np.intp)


def onnx_nms(
    boxes: Array,
    scores: Array,
    *,
    limit: int,
    iou_threshold: float,
    score_threshold: float,
    order: Callable[[Array], Array] = queue_order,
) -> Array:
    """ONNX's NonMaxSuppression: rows of (image, class, box). Either diagonal's corners may give a box."""
    budget = Budget("non-maximum suppression")
    low, high = boxes[..., :2], boxes[..., 2:]
    boxes = np.concatenate([np.minimum(low, high), np.maximum(low, high)], axis=-1)
    areas = area(sizes(boxes))
    passed = scores > np.float32(score_threshold)
    rows: list[tuple[int, int, int]] = []
    for image, label in zip(*np.nonzero(passed.any(axis=2)), strict=True):
        candidates = np.flatnonzero(passed[image, label])
        budget.spend(candidates.size, each=SORT_COST)
        candidates = candidates[order(scores[image, label, candidates])]
        clash = overlaps_above(boxes[image], areas[image], max(iou_threshold, 0))
        rows += [(int(image), int(label), box) for box in suppress(candidates, clash, limit, budget)]
    return np.array(rows, np.int32).reshape(len(rows), 3)


def decode_ssd(deltas: Array, priors: Array, variances: Array) -> Array:
    """SSD's boxes, from offsets of the priors' centres and logarithms of their growth."""
    size, scaled = sizes(priors), variances * deltas
    centre = (priors[..., :2] + priors[..., 2:]) * HALF
    return corners(scaled[..., :2] * size + centre, exp(scaled[..., 2:]) * size)
