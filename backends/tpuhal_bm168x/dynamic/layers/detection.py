"""Non-maximum suppression, and the YOLO and SSD heads that end in it.

A head gives [1, 1, boxes, 7], whose rows are the image, the class, the score and four numbers of a box.
"""

import numpy as np

from tpuhal.hal import DynamicCall
from tpuhal.numerics import Array, boxes
from tpuhal_bm168x.dynamic.layers.define import Parameters, layer


def _best_first(scores: Array) -> Array:
    return np.argsort(-scores, kind="stable")


@layer(147, "overlap:f score:f limit centred _:2i _:Q _")
def nms(call: DynamicCall, p: Parameters) -> Array:
    corners, scores, *given = (x.astype(np.float32, copy=False) for x in call.inputs)
    if p.centred:
        corners = boxes.corners(corners[..., :2], corners[..., 2:])
    rows = boxes.onnx_nms(
        corners, scores, limit=p.limit, iou_threshold=p.overlap, score_threshold=p.score, order=_best_first
    )
    return rows.astype(call.outputs[0].numpy)
