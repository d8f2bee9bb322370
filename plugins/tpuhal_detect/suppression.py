"""Non-maximum suppression: keeps the best of the boxes that lie on one object."""

import numpy as np

from tpuhal.numerics import Array


def best_first(scores: Array) -> Array:
    return np.argsort(-scores, kind="stable")


def suppress(boxes: Array, scores: Array, classes: Array, iou: float, limit: int) -> Array:
    """The rows, best first, that no better kept box of their class overlaps by more than `iou`."""
    order = best_first(scores)
    left, top, right, bottom = boxes.T
    table = np.stack([left, top, right, bottom, (right - left) * (bottom - top), classes], dtype=np.float32)
    kept = np.empty(0, np.intp)
    # Each round judges a few rows at once: against those kept so far, and then against one another.
    for start in range(0, len(order), 128):
        rows = order[start : start + 128]
        rows = rows[~_clashes(table.take(kept, 1), table.take(rows, 1), iou).any(axis=0)]
        rivals = table.take(rows, 1)
        clashes = np.triu(_clashes(rivals, rivals, iou), 1)
        alive = np.ones(len(rows), bool)
        for row in np.flatnonzero(clashes.any(axis=1)):
            if alive[row]:
                alive &= ~clashes[row]
        kept = np.concatenate([kept, rows[alive]])
        if len(kept) >= limit:
            break
    return kept[:limit]


def _clashes(firsts: Array, seconds: Array, iou: float) -> Array:
    """For each pair of boxes, whether they are of one class and overlap by more than `iou`.

    A box is a column of its four sides, its area and its class.
    """
    one, other = firsts[:, :, None], seconds
    width = np.minimum(one[2], other[2]) - np.maximum(one[0], other[0])
    height = np.minimum(one[3], other[3]) - np.maximum(one[1], other[1])
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    return np.asarray((shared > iou * (one[4] + other[4] - shared)) & (one[5] == other[5]))
