"""Resizes pixels as MaixPy does, and maps places between the two sizes."""

import numpy as np

from tpuhal.numerics import Array
from tpuhal_detect import Placement
from tpuhal_maix import err
from tpuhal_maix.image.formats import Fit, ResizeMethod
from tpuhal_maix.opencv import cv2


def place(old: tuple[int, int], new: tuple[int, int], fit: Fit) -> Placement:
    """Where a picture of the `old` width and height lies once it is fitted to the `new`."""
    scale = (new[0] / old[0], new[1] / old[1])
    if fit in (Fit.FIT_CONTAIN, Fit.FIT_COVER):
        scale = ((min if fit == Fit.FIT_CONTAIN else max)(scale),) * 2
    elif fit != Fit.FIT_FILL:
        raise err.Exception(f"an image cannot be resized with {fit!r}")
    offset = ((new[0] - old[0] * scale[0]) / 2, (new[1] - old[1] * scale[1]) / 2)
    return Placement(size=old, scale=scale, offset=offset)


def resized(pixels: Array, width: int, height: int, fit: Fit, method: ResizeMethod) -> Array:
    """Height x width x channels bytes. What the picture does not cover is black."""
    across, down = place((pixels.shape[1], pixels.shape[0]), (width, height), fit).scale
    if fit == Fit.FIT_FILL or min(pixels.shape[:2]) * across < 1:
        return np.atleast_3d(cv2.resize(pixels, (width, height), interpolation=int(method)))
    scaled = cv2.resize(
        pixels, None, fx=float(np.float32(across)), fy=float(np.float32(down)), interpolation=int(method)
    )
    canvas = np.zeros((height, width, pixels.shape[2]), np.uint8)
    left, top = int((width - scaled.shape[1]) / 2), int((height - scaled.shape[0]) / 2)
    target, source = overlap(canvas, np.atleast_3d(scaled), left, top)
    target[...] = source
    return canvas


def overlap(below: Array, above: Array, x: int, y: int) -> tuple[Array, Array]:
    """The parts of two pictures that meet if the second has its corner at x, y of the first."""
    below, above = below[max(y, 0) :, max(x, 0) :], above[max(-y, 0) :, max(-x, 0) :]
    height, width = map(min, below.shape[:2], above.shape[:2])
    return below[:height, :width], above[:height, :width]


def resize_map_pos(
    w_in: int, h_in: int, w_out: int, h_out: int, fit: Fit, x: int, y: int, w: int = -1, h: int = -1
) -> list[int]:
    """A point or rectangle of a picture, after the picture has been resized."""
    placement = place((w_in, h_in), (w_out, h_out), fit)
    corner = np.multiply((x, y), placement.scale) + placement.offset
    return _whole(corner, np.multiply((w, h), placement.scale))


def resize_map_pos_reverse(
    w_in: int, h_in: int, w_out: int, h_out: int, fit: Fit, x: int, y: int, w: int = -1, h: int = -1
) -> list[int]:
    """A point or rectangle of a resized picture, as it lay before."""
    placement = place((w_in, h_in), (w_out, h_out), fit)
    return _whole(placement.to_photo(np.array((x, y))), np.divide((w, h), placement.scale))


def _whole(corner: Array, size: Array) -> list[int]:
    return [int(number) for number in (*corner, *(size if size.min() > 0 else ()))]
