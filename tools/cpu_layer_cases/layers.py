"""Random settings and inputs for every CPU layer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from dice import Dice
from graphs import Array, Layer, Shape, Verbatim, Weight, to_bf16

Layers = Iterator[Layer]


def f32(*shape: int) -> list[tuple[Shape, str]]:
    return [(shape, "f32")]


def conversions(dice: Dice) -> Layers:
    shape = dice.shape()
    edges = np.array([0.5, -0.5, 1.5, 2.5, 0.49999997, 127.5, -128.5, 3e9, -3e9, np.inf, np.nan, -0.0])
    halves = (dice.normal(12).view(np.uint32) & 0xFFFF0000 | 0x8000).view(np.float32)
    edges = np.concatenate([edges, halves]).astype(np.float32)
    for scale in ({"scale": 1.0}, {"scale": dice.rng.uniform(5, 90)}, {"threshold": dice.rng.uniform(1, 4)}):
        x = np.concatenate([edges, dice.normal(40)])
        yield Layer("quant", {"from": "FP32", "to": "INT8", **scale}, [x], [(x.shape, "i8")])
        x = dice.integers(shape, -128, 128, np.int8)
        yield Layer("quant", {"from": "INT8", "to": "NONE", **scale}, [x], f32(*shape))
    x = np.concatenate([edges, dice.normal(40)])
    yield Layer("quant", {"from": "NONE", "to": "BF16", "scale": 2.0}, [x], [(x.shape, "bf16")])
    yield Layer("quant", {"from": "BF16", "to": "NONE", "scale": 2.0}, [to_bf16(x)], f32(*x.shape))
    n, c, h, w = shape
    yield Layer("transpose", {}, [dice.normal(n, h, w, c)], f32(*shape))
    x = dice.integers((n, c * 4, h, w), -128, 128, np.int8)
    yield Layer("pixelshuffle", {"upscale_factor": 2, "mode": "DCR"}, [x], [((n, c, h * 2, w * 2), "i8")])
    settings = {
        "scale": dice.pick(1.0, 0.017),
        "raw_scale": dice.pick(0.0, 255.0),
        "mean": dice.scores(c),
        "color_order": dice.rng.permutation(c).tolist(),
    }
    yield Layer("preprocess", settings, [dice.normal(*shape)], f32(*shape))


def reductions(dice: Dice) -> Layers:
    shape = dice.shape()
    for name in ("softmax", "softmax_cpu", "cumsum"):
        yield Layer(name, {"axis": dice.number(0, 3)}, [dice.normal(*shape, spread=3)], f32(*shape))
    for name in ("cpu_reduce_mean", "cpu_reduce_max", "reduce_l2"):
        axes = dice.rng.permutation(4)[: 1 if name == "cpu_reduce_max" else dice.number(1, 3)].tolist()
        reduced = [1 if axis in axes else size for axis, size in enumerate(shape)]
        yield Layer(name, {"axes": axes}, [dice.normal(*shape)], f32(*reduced))
        yield Layer(name, {"axes": axes}, [dice.integers(shape, -128, 128, np.int8)], [(reduced, "i8")])
    gamma, beta = dice.scores(shape[1]) + np.float32(0.5), dice.normal(shape[1])
    operands = [dice.normal(*shape), Weight(gamma), Weight(beta)]
    yield Layer("instance_norm", {"variance_epsilon": 1e-5}, operands, f32(*shape))
    k = dice.number(1, shape[3])
    settings = {"K": k, "axis": 3, "sorted": True, "largest": dice.pick(True, False)}
    yield Layer("topk", settings, [dice.coarse(*shape)], f32(*shape[:3], k))


def argmaxes(dice: Dice) -> Layers:
    outputs = {"argmax": f32(3), "argmax_with_conf": f32(3, 2), "argmax_v3": f32(3) * dice.number(1, 2)}
    for name, results in outputs.items():
        length = dice.pick(7, 300, 520)
        x = np.round(dice.normal(3, length) * 9) - np.array([[0], [20], [90]])
        peaks = np.maximum.reduceat(x, np.arange(0, length, 256), axis=1)
        yield Layer(name, {"axis": 1, "scale": 0.3}, [x.astype(np.int8), peaks.astype(np.int8)], results)
        yield Layer(name, {"axis": 1, "scale": 0.3}, [to_bf16(x), to_bf16(peaks)], results)


def gather_nd(dice: Dice, *, records_rank: bool) -> Layer:
    shape, batch = dice.shape(), dice.number(0, 1)
    depth, count = dice.number(1, 3), dice.number(1, 4)
    limits = np.minimum(shape[batch : batch + depth], shape[:depth])
    indices = dice.integers([*shape[:batch], count, depth], 0, limits)
    settings = {"batch_dims": batch} | ({"indice_dims": indices.ndim} if records_rank else {})
    result = f32(*indices.shape[:-1], *shape[batch + depth :])
    return Layer("gathernd_tf", settings, [dice.normal(*shape), indices], result)


def gather_elements(dice: Dice) -> Layer:
    shape = dice.shape(dice.number(1, 4))
    axis = dice.number(0, len(shape) - 1)
    taken = [dice.number(1, size + 2 * (i == axis)) for i, size in enumerate(shape)]
    operands = [dice.normal(*shape), dice.integers(taken, 0, shape[axis])]
    return Layer("gatherelements_pt", {"axis": axis}, operands, f32(*taken))


def gathers(dice: Dice) -> Layers:
    yield gather_nd(dice, records_rank=True)
    yield gather_elements(dice)
    for element, table in (
        ("bf16", to_bf16(dice.normal(9, 4))),
        ("i8", dice.integers((9, 4), 0, 99, np.int8)),
    ):
        indices = dice.integers((2, 3), 0, 9, dice.pick(np.int16, np.uint16, np.int32))
        yield Layer("embedding", {}, [indices, Weight(table)], [((2, 3, 4), element)])


def grid_sample(dice: Dice, rank: int, mode: int) -> Layer:
    shape, points = dice.shape(rank, 4), dice.shape(rank - 1, 3)[1:]
    grid = dice.pick(dice.normal, dice.coarse)(shape[0], *points, rank - 2)
    settings = {"mode": mode, "padding_mode": dice.number(0, 2), "align_corners": dice.pick(True, False)}
    return Layer("grid_sampler", settings, [dice.normal(*shape), grid], f32(*shape[:2], *points))


def resampling(dice: Dice) -> Layers:
    plain = {"shrink_factor": 0, "zoom_factor": 0, "pad_beg": 0, "pad_end": 0}
    modes = [
        "half_pixel",
        "pytorch_half_pixel",
        "asymmetric",
        "align_corners",
        "nearest",
        "nearest_half_pixel",
    ]
    for mode in modes:
        shape, height, width = [1, 2, dice.number(1, 13), dice.number(2, 13)], dice.number(1, 15), 7
        x, element = dice.normal(*shape), "f32"
        if mode.startswith("nearest"):
            x, element = dice.pick((x, "f32"), (to_bf16(x), "bf16"), ((x * 30).astype(np.int8), "i8"))
        settings = {**plain, "height": height, "width": width, "coordinate_transformation_mode": mode}
        yield Layer("interp", settings, [x], [((1, 2, height, width), element)])
    shrink, zoom = dice.pick((2, 0), (0, 3), (2, 3))
    side = (5 // (shrink or 1)) * (zoom or 1) + 1
    settings = {"shrink_factor": shrink, "zoom_factor": zoom, "pad_beg": -1, "pad_end": -2, "height": 0}
    settings |= {"width": 0, "coordinate_transformation_mode": "align_corners"}
    yield Layer("interp", settings, [dice.normal(1, 2, 9, 9)], f32(1, 2, side, side))
    yield from (grid_sample(dice, 4, mode) for mode in (0, 1))


def deformable(dice: Dice) -> Layers:
    n, groups, kernel = dice.number(1, 2), dice.number(1, 2), (dice.number(1, 3), 2)
    stride, pad, dilation = dice.number(1, 2), dice.number(0, 1), dice.number(1, 2)
    out = ((6 + 2 * pad - dilation * (kernel[0] - 1) - 1) // stride + 1, 4)
    taps = kernel[0] * kernel[1]
    x = dice.normal(n, 4, 6, 5)
    offset, mask = dice.normal(n, groups * taps * 2, *out), dice.scores(n, groups * taps, *out)
    common = {
        "stride_h": stride,
        "stride_w": 1,
        "dilation_h": dilation,
        "dilation_w": 1,
        "deform_group": groups,
    }
    settings = {**common, "padding_t": pad, "padding_l": 0, "kernel_h": kernel[0], "kernel_w": kernel[1]}
    yield Layer("deform_im2col", settings, [x, offset, mask], f32(n, 4 * taps, *out))
    operands = [x, Weight(dice.normal(3, 4, *kernel)), Weight(dice.normal(3)), offset, mask]
    yield Layer("deform_conv2d", settings, operands, f32(n, 3, *out))
    masked = dice.pick(True, False)
    settings = {**common, "kh": kernel[0], "kw": kernel[1], "use_mask": masked}
    settings |= {"pad_t": pad * 2, "pad_b": 0, "pad_l": 0, "pad_r": 0}
    yield Layer("deform_gather", settings, [x, offset, mask][: 2 + masked], f32(n, 4 * taps, *out))


def ssd(dice: Dice) -> Layer:
    n, priors, classes, shared = dice.number(1, 2), 48, 3, dice.pick(True, True, False)
    keep = dice.pick(6, 30)
    settings = {"num_classes": classes, "share_location": shared, "background_label_id": dice.number(0, 1)}
    settings |= {"code_type": "CENTER_SIZE", "top_k": dice.pick(20, 100), "keep_top_k": keep}
    settings |= {"nms_threshold": 0.45, "confidence_threshold": dice.pick(0.1, 0.1, 0.6, 1.0)}
    anchors = np.stack([dice.boxes(priors, 1).ravel(), np.tile(np.float32([0.1, 0.1, 0.2, 0.2]), priors)])
    deltas = dice.coarse(n, priors * 4 * (1 if shared else classes))
    operands = [deltas, dice.scores(n, priors * classes), Weight(anchors[None])]
    return Layer("detectionoutput", settings, operands, f32(n, 1, keep, 7))


def yolo(dice: Dice) -> Layer:
    n, tiny, keep = dice.number(1, 2), dice.pick(True, False), dice.pick(8, 30)
    maps = [dice.coarse(n, 21, side, side) for side in (1, 3, 2)[: 3 - tiny]]
    settings = {"net_input_h": 96, "net_input_w": 64, "nms_threshold": 0.3, "obj_threshold": 0.3}
    settings |= {"keep_topk": keep, "class_num": 2, "tiny": tiny, "yolo_v4": dice.pick(True, False)}
    if dice.pick(True, False):
        settings["anchors"] = ",".join(map(str, dice.integers([6 * len(maps)], 10, 60) + 0.5))
    return Layer("yolo_detection", settings, maps, f32(n, 1, keep, 6))


def detectors(dice: Dice) -> Layers:
    yield ssd(dice)
    yield yolo(dice)
    n, keep = dice.number(1, 2), dice.pick(5, 20)
    settings: dict[str, Any] = {"feat_stride": 16, "anchor_base_size": dice.pick(2, 5, 16)}
    settings |= {"net_input_h": 90, "net_input_w": 120, "rpn_nms_post_top_n": keep}
    settings |= {"rpn_obj_threshold": 0.5, "rpn_nms_threshold": dice.pick(0.3, 0.7)}
    operands = [dice.scores(n, 18, 2, 3), dice.coarse(n, 36, 2, 3, spread=0.3)]
    yield Layer("proposal", settings, operands, f32(n, 1, keep, 5))
    settings = {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 0.25}
    operands = [dice.normal(n, 2, 7, 8), dice.rois(n * 4, n, 36).reshape(n, 1, 4, 5)]
    yield Layer("roi_pooling", settings, operands[:: 1 if n == 1 else -1], f32(n * 4, 2, 2, 3))
    settings = {"class_num": 3, "keep_topk": keep, "obj_threshold": 0.7, "nms_threshold": 0.2}
    scores = dice.scores(24, 3)
    operands = [dice.coarse(24, 12, spread=0.3), scores, dice.rois(24, 1, 60).reshape(1, 1, 24, 5)]
    yield Layer("frcn_detection", settings, operands, f32(1, 1, keep, 6))
    maps = [dice.scores(n, channels, side, side) for side in (3, 1, 2) for channels in (8, 4, 20)]
    settings = {"nms_threshold": 0.4, "confidence_threshold": dice.pick(0.1, 0.5), "keep_topk": keep}
    yield Layer("retinaface_detection", settings, maps, f32(n, 1, keep, 15))


def cvimodel_sampling(dice: Dice) -> Layers:
    yield from resampling(dice)
    yield from (layer for layer in deformable(dice) if layer.name != "deform_gather")


def bmodel_layers(dice: Dice) -> Layers:
    yield gather_nd(dice, records_rank=False)
    yield gather_elements(dice)
    yield from (grid_sample(dice, rank, mode) for rank in (4, 5) for mode in (0, 1))
    yield from (layer for layer in deformable(dice) if layer.name == "deform_gather")
    for results in (["f32", "i32"], [dice.pick("f32", "i32")]):
        shape, axis = dice.shape(3, 9), dice.number(1, 2)
        k = dice.number(1, shape[axis])
        settings = {"K": k, "axis": axis, "sorted": dice.pick(True, False), "largest": dice.pick(True, False)}
        settings["values_used_only"] = results == ["f32"]
        taken = [k if i == axis else size for i, size in enumerate(shape)]
        yield Layer("topk", settings, [dice.coarse(*shape)], [(taken, element) for element in results])
    settings = {"output_height": 2, "output_width": 3, "sampling_ratio": dice.number(0, 3)}
    settings |= {"spatial_scale": 0.25, "align_corners": dice.pick(True, False)}
    yield Layer("roi_align", settings, [dice.normal(2, 2, 7, 8), dice.rois(4, 2, 36)], f32(4, 2, 2, 3))
    limit = dice.pick(3, 30)
    boxes = np.stack([dice.boxes(24, 9), dice.boxes(24, 9)[:, [2, 3, 0, 1]]])
    limits = [Weight(np.int32([limit])), Weight(np.float32([0.3])), Weight(np.float32([0.2]))]
    settings = {"center_point_box": 0, "max_output_size": limit}
    yield Layer("onnx_nms", settings, [boxes, dice.scores(2, 2, 24), *limits], [((4 * limit, 3), "i32")])
    for element, dtype in (("f32", np.float32), ("i32", np.int32)):
        x, updates = (dice.normal(*shape, spread=9).astype(dtype) for shape in ((3, 4), (9,)))
        operands = [x, dice.integers((9, 2), 0, [3, 4]), updates]
        yield Layer("tensor_scatter", {"reduction": dice.number(0, 5)}, operands, [((3, 4), element)])


def compiled(dice: Dice) -> Layers:
    """Front-end operations, which show the conventions that the compiler really uses for each routine."""
    x = dice.normal(1, 2, 4, 5)
    for mode, coordinates in (
        ("linear", "half_pixel"),
        ("linear", "align_corners"),
        ("nearest", "half_pixel"),
    ):
        settings = {"mode": mode, "coord_mode": coordinates, "scale_h": 1.75, "scale_w": 1.4}
        yield Layer("top.Interp", settings, [x, None], f32(1, 2, 7, 7))
    yield Layer("top.CumSum", {"axis": 1}, [dice.normal(2, 3, 4), Weight(np.float32([1]))], f32(2, 3, 4))
    affine = [Weight(dice.scores(1, 2, 1, 1) + np.float32(0.5)), Weight(dice.normal(1, 2, 1, 1))]
    yield Layer("top.InstanceNorm", {"eps": 1e-5}, [x, *affine], f32(*x.shape))
    words = Weight(dice.integers((2, 3), 0, 9, np.float32))
    yield Layer("top.Gather", {"axis": Verbatim("0 : si32")}, [dice.normal(9, 4), words], f32(2, 3, 4))
    settings = {"axis": 1, "keepdims": True, "mode": "ArgMax", "select_last_index": False}
    yield Layer("top.Arg", settings, [dice.normal(2, 300)], f32(2, 1) * 2)
    yield Layer("top.TopK", {"axis": 1, "K": 3}, [dice.normal(2, 9)], [*f32(2, 3), None])
    yield front_end("GridSampler", grid_sample(dice, 4, 0))
    for name, layer in (
        ("GatherND", gather_nd(dice, records_rank=False)),
        ("GatherElements", gather_elements(dice)),
    ):
        indices = Weight(np.asarray(layer.inputs[1], np.float32))
        yield front_end(name, layer._replace(inputs=[layer.inputs[0], indices]))
    names = {
        "detectionoutput": "DetectionOutput",
        "proposal": "Proposal",
        "roi_pooling": "ROIPooling",
        "frcn_detection": "FrcnDetection",
        "retinaface_detection": "RetinaFaceDetection",
    }
    yield from (front_end(names[layer.name], layer) for layer in detectors(dice) if layer.name in names)
    maps: Sequence[Array] = [dice.coarse(1, 21, side, side) for side in (3, 2, 1)]
    settings = {"net_input_h": 96, "net_input_w": 64, "nms_threshold": 0.3, "obj_threshold": 0.3}
    settings |= {"keep_topk": 20, "class_num": 2, "version": "yolov3"}
    settings["anchors"] = dice.integers([18], 10, 60, float).tolist()
    yield Layer("top.YoloDetection", settings, maps, f32(1, 1, 20, 6))


def front_end(name: str, layer: Layer) -> Layer:
    return layer._replace(name=f"top.{name}")


GROUPS = {
    "cpu_conversions": ("cv183x", conversions),
    "cpu_reductions": ("cv183x", reductions),
    "cpu_argmaxes": ("cv183x", argmaxes),
    "cpu_gathers": ("cv183x", gathers),
    "cpu_sampling": ("cv183x", cvimodel_sampling),
    "cpu_detectors": ("cv183x", detectors),
    "cpu_compiled_bf16": ("cv183x", compiled),
    "cpu_layers": ("bm1684x", bmodel_layers),
}
