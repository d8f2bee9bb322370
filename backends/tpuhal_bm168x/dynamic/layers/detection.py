"""Non-maximum suppression, and the YOLO and SSD heads that end in it.

A head gives [1, 1, boxes, 7], whose rows are the image, the class, the score and four numbers of a box.
"""

from collections.abc import Callable, Iterable

import numpy as np

from tpuhal import UnsupportedError
from tpuhal.hal import DynamicCall
from tpuhal.numerics import Array
from tpuhal_bm168x.dynamic.layers.define import Parameters, host_layer
from tpuhal_layers import boxes
from tpuhal_layers.host_math import Budget, exp, sigmoid

# Gives boxes as centre and size, from [anchor, row, column, 4] predictions and the index of their map.
Decode = Callable[[Array, int], Array]

_DECODED = "limit overlap:f score:f any_class image_size"
_CORNER, _CENTRE_AND_SIZE, _CORNER_AND_SIZE = 1, 2, 3


def _floats(call: DynamicCall) -> list[Array]:
    return [x.astype(np.float32, copy=False) for x in call.inputs]


@host_layer(147, "overlap:f score:f limit centred _:2i _:Q _")
def nms(call: DynamicCall, p: Parameters) -> Array:
    corners, scores = _floats(call)[:2]
    if p.centred:
        corners = boxes.corners(corners[..., :2], corners[..., 2:])
    rows = boxes.onnx_nms(
        corners,
        scores,
        limit=p.limit,
        iou_threshold=p.overlap,
        score_threshold=p.score,
        order=boxes.best_first,
    )
    return rows.astype(call.outputs[0].numpy)


def _survivors(rows: Array, corners: Array, p: Parameters, limit: int, budget: Budget) -> Array:
    """The best rows of (class, score, box) that no better one of their class overlaps."""
    any_class = bool(vars(p).get("any_class"))
    if "image_size" in vars(p) and not any_class:
        # These heads only move the classes an image apart, so boxes that overhang may still clash.
        corners, any_class = corners + rows[:, :1] * np.float32(p.image_size), True
    overlaps = boxes.overlaps_above(corners, boxes.area(boxes.sizes(corners)), p.overlap)

    def clash(one: int, others: Array) -> Array:
        return np.asarray(overlaps(one, others) & (any_class | (rows[others, 0] == rows[one, 0])))

    return np.asarray(rows[boxes.suppress(boxes.best_first(rows[:, 1]), clash, limit, budget)])


def _detections(call: DynamicCall, images: Iterable[Array], *, marks_none: bool) -> Array:
    """With `marks_none`, finding nothing at all gives a row of -1 for each image."""
    found = list(images)
    if marks_none and not any(map(len, found)):
        found = [np.full((1, 6), -1, np.float32)] * len(found)
    rows = np.concatenate([np.insert(part, 0, image, 1) for image, part in enumerate(found)])
    return rows.astype(call.outputs[0].numpy)[None, None]


def _yolo(
    call: DynamicCall, p: Parameters, candidates: Iterable[Array], *, marks_none: bool = False
) -> Array:
    budget = Budget("a YOLO head")
    images = (
        _survivors(rows, boxes.corners(rows[:, 2:4], rows[:, 4:]), p, p.limit, budget) for rows in candidates
    )
    return _detections(call, images, marks_none=marks_none)


def _candidates(p: Parameters, centres_and_sizes: Array, scores: Array) -> Array:
    """Each box stands for its best class, if that scores enough."""
    best = scores.max(-1)
    passed = best > np.float32(p.score)
    return np.column_stack([scores[passed].argmax(-1), best[passed], centres_and_sizes[passed]]).astype(
        np.float32
    )


def _anchored(call: DynamicCall, p: Parameters, decode: Decode) -> Iterable[Array]:
    """Each input is a map [image, anchor * (box, objectness, classes), row, column]."""
    for maps in zip(*_floats(call), strict=True):
        parts = []
        for index, x in enumerate(maps):
            cells = x.reshape(p.anchors_per_map, 5 + p.classes, *x.shape[1:]).transpose(2, 3, 0, 1)
            scores = sigmoid(cells[..., 4:5]) * sigmoid(cells[..., 5:])
            parts.append(_candidates(p, decode(cells[..., :4], index), scores))
        yield np.concatenate(parts)


def _grid(cells: Array) -> Array:
    """Each cell's column and row."""
    return np.moveaxis(np.indices(cells.shape[:2], np.float32)[::-1], 0, -1)[:, :, None]


def _anchors(p: Parameters, numbers: Iterable[float]) -> Array:
    return np.array(p.anchors, np.float32).reshape(-1, 2)[[int(number) for number in numbers]]


@host_layer(
    93,
    "_:2i classes anchors_per_map _ limit overlap:f score:f anchors:18f strides:3f masks:9f "
    "paddle _:4i _:Q _",
)
def yolov3(call: DynamicCall, p: Parameters) -> Array:
    """Boxes are fractions of the image."""
    if p.paddle:
        raise UnsupportedError("Paddle's yolo_box is not supported")

    def decode(cells: Array, index: int) -> Array:
        extent = np.array(cells.shape[1::-1], np.float32)
        anchors = _anchors(p, p.masks[index * p.anchors_per_map :][: p.anchors_per_map])
        size = exp(cells[..., 2:]) * anchors / (extent * np.float32(p.strides[index]))
        return np.concatenate([(_grid(cells) + sigmoid(cells[..., :2])) / extent, size], -1)

    return _yolo(call, p, _anchored(call, p, decode), marks_none=True)


@host_layer(
    146, [_DECODED, "_:2i classes anchors_per_map limit overlap:f score:f anchors:128f strides:8f any_class"]
)
def yolov5(call: DynamicCall, p: Parameters) -> Array:
    """Takes the maps, or [image, box, (box, objectness, classes)] that the network has decoded."""

    def decode(cells: Array, index: int) -> Array:
        doubled = sigmoid(cells) * 2
        anchors = _anchors(p, range(index * p.anchors_per_map, (index + 1) * p.anchors_per_map))
        centre = (_grid(cells) + doubled[..., :2] - 0.5) * np.float32(p.strides[index])
        return np.concatenate([centre, doubled[..., 2:] * doubled[..., 2:] * anchors], -1)

    if "anchors" not in vars(p):
        return _yolo(call, p, (_candidates(p, x[:, :4], x[:, 4:5] * x[:, 5:]) for x in _floats(call)[0]))
    image_size = np.array(call.inputs[0].shape[:1:-1], np.float32) * np.float32(p.strides[0])
    return _within(_yolo(call, p, _anchored(call, p, decode))[0, 0], image_size)[None, None]


def _within(rows: Array, image_size: Array) -> Array:
    """Detections cut to the image, without those that lie outside it."""
    corners = np.clip(boxes.corners(rows[:, 3:5], rows[:, 5:]), 0, np.tile(image_size - 1, 2))
    size = boxes.sizes(corners)
    cut = np.hstack([rows[:, :3], corners[:, :2] + size / 2, size]).astype(rows.dtype)
    return np.asarray(cut[(size > 0).all(1)])


@host_layer(148, _DECODED)
def yolov8(call: DynamicCall, p: Parameters) -> Array:
    """Takes [image, (box, classes), box]. Finding nothing gives one row of -1."""
    found = _yolo(call, p, (_candidates(p, x[:4].T, x[4:].T) for x in _floats(call)[0]))
    return found if found.size else np.full((1, 1, 1, 7), -1, found.dtype)


@host_layer(
    76,
    "classes shared_boxes background coding scaled_already limit score:f overlap:f decay:f per_class "
    "decoded _:Q _",
)
def ssd(call: DynamicCall, p: Parameters) -> Array:
    """Takes offsets, scores and priors as Caffe does, or decoded boxes and [image, class, box] scores."""
    if not p.shared_boxes or p.decay != 1:
        raise UnsupportedError("boxes for each class, and a decaying overlap, are not supported")
    locations, scores, *priors = _floats(call)
    corners = locations.reshape(len(locations), -1, 4)
    if p.decoded:
        scores = scores.reshape(len(scores), p.classes, -1)
    else:
        corners = _decoded_ssd(p, corners, *priors[0].reshape(-1, corners.shape[1], 4)[:2])
        scores = scores.reshape(len(scores), -1, p.classes).swapaxes(1, 2)
    budget = Budget("an SSD head")
    images = (_ssd_image(p, *image, budget) for image in zip(corners, scores, strict=True))
    return _detections(call, images, marks_none=True)


def _decoded_ssd(p: Parameters, offsets: Array, priors: Array, variances: Array) -> Array:
    variances = np.ones_like(variances) if p.scaled_already else variances
    if p.coding == _CENTRE_AND_SIZE:
        return boxes.decode_ssd(offsets, priors, variances)
    if p.coding not in (_CORNER, _CORNER_AND_SIZE):
        raise UnsupportedError(f"box coding {p.coding} is not supported")
    unit = np.tile(boxes.sizes(priors), 2) if p.coding == _CORNER_AND_SIZE else np.float32(1)
    return np.asarray(priors + variances * offsets * unit)


def _ssd_image(p: Parameters, corners: Array, scores: Array, budget: Budget) -> Array:
    parts = [np.empty((0, 6), np.float32)]
    for label, row in enumerate(scores):
        budget.spend(row.size)
        passed = np.flatnonzero(row > np.float32(p.score)) if label != p.background else np.empty(0, int)
        passed = passed[boxes.best_first(row[passed])][: p.per_class if p.per_class >= 0 else None]
        rows = np.column_stack([np.full(len(passed), label, np.float32), row[passed], corners[passed]])
        parts.append(_survivors(rows, corners[passed], p, len(rows), budget))
    rows = np.concatenate(parts)
    return rows if p.limit < 0 else rows[np.sort(boxes.best_first(rows[:, 1])[: p.limit])]
