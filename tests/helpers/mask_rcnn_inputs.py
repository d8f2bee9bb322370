"""Seeded inputs for Mask R-CNN's fused layers, whose sizes are too large to store."""

import numpy as np

IMAGE = 1216, 800
MAPS = [(200, 304), (100, 152), (50, 76), (25, 38), (13, 19)]


def spread(random, half_width, *shape):
    return ((random.random_sample(shape) * 2 - 1) * half_width).astype(np.float32)


def boxes(random, count, empty):
    """Boxes of every pyramid level, the last of which are zeros."""
    centres = random.random_sample((count, 2)) * IMAGE
    sizes = (3 + 24 * random.random_sample((count, 1))) ** 2 * (0.7 + 0.6 * random.random_sample((count, 2)))
    found = np.clip(np.hstack([centres - sizes / 2, centres + sizes / 2]), 0, IMAGE * 2)
    found[count - empty :] = 0
    return found


def anchors(level):
    stride, ratios = 4 << level, np.sqrt([0.5, 1, 2])
    half = np.column_stack([4 * stride / ratios, 4 * stride * ratios])
    rows, columns = np.indices(MAPS[level]) * stride
    centres = np.stack([columns, rows] * 2, -1)[:, :, None]
    return (centres + np.hstack([-half, half])).astype(np.float32).reshape(1, 1, -1, 4)


def as_floats(*arrays):
    return [np.asarray(x, np.float32) for x in arrays]


def proposal_inputs(seed, image):
    """Scores are coarse, so that many are equal."""
    random = np.random.RandomState(seed)
    scores = [np.round(spread(random, 6, 1, 3, *size) * 64) / 64 for size in MAPS]
    deltas = [spread(random, 1, 1, 12, *size) for size in MAPS]
    return as_floats(*scores, *deltas, np.tile(image, (1, 1, 4741, 2)))


def box_inputs(seed, contrast, background, empty):
    random = np.random.RandomState(seed)
    regions = np.insert(boxes(random, 250, empty), 0, 0, 1).reshape(1, 250, 1, 5)
    scores = spread(random, 1, 1, 250, 1, 81) * contrast
    scores[..., -1] += background
    limits, scales = np.tile(IMAGE, (1, 20000, 1, 2)), np.tile([1.5, 1.25], (1, 1, 20000, 2))
    return as_floats(regions, spread(random, 3, 1, 250, 1, 320), scores, limits, scales)


def pooler_inputs(seed, for_masks):
    random = np.random.RandomState(seed)
    pyramid = [spread(random, 1, 1, 256, *size) for size in MAPS[:4]]
    count = 100 if for_masks else 250
    rows = np.insert(boxes(random, count, 3), 4, 0.5, 1)
    rows[:3, :4] = [[8, 8, 120, 120], [40, 40, 40, 90], [100, 100, 548, 548]]  # On levels' borders, and flat.
    if not for_masks:
        return as_floats(*pyramid, rows.reshape(1, count, 1, 5))
    labels, scales = np.zeros((1, 1, count, 1)), np.tile([0.5, 0.75], (1, 1, count, 2))
    return as_floats(*pyramid, rows.reshape(1, 1, count, 5), labels, scales)
