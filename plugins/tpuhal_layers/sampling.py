"""Reading images between their pixels, in f32, with the terms added in the order of the vendor's layers."""

import enum
import itertools
import math
from collections.abc import Sequence
from functools import reduce
from operator import iadd

import numpy as np

from tpuhal import InputError
from tpuhal.numerics import Array, round_to_integer
from tpuhal_layers.host_math import HALF, ONE, ZERO, Budget, ordered_sum


class Padding(enum.IntEnum):
    """What a grid reads outside the image."""

    ZEROS = 0
    BORDER = 1
    REFLECTION = 2


def _pixels(image: Array, position: Sequence[Array]) -> tuple[Array, Array]:
    """Every channel's value at whole positions, and which of the positions lie inside the image."""
    within = [(at >= 0) & (at < size) for at, size in zip(position, image.shape[1:], strict=True)]
    inside = reduce(np.logical_and, within)
    index = [np.where(inside, at, 0).astype(np.intp) for at in position]
    return image.reshape(len(image), -1).take(np.ravel_multi_index(index, image.shape[1:]), axis=1), inside


def sample_linear(image: Array, position: Sequence[Array]) -> Array:
    """Interpolate a (channel, ...) image at one coordinate array per further axis. Outside it is zero."""
    neighbours = []
    for at in position:
        low = np.floor(at)
        neighbours.append([(low, ONE - (at - low)), (low + ONE, at - low)])
    total = np.zeros((len(image), *position[0].shape), np.float32)
    for corner in itertools.product(*neighbours):
        values, inside = _pixels(image, [at for at, _ in corner])
        weight = reduce(np.multiply, [share for _, share in reversed(corner)])
        np.add(total, values * weight, out=total, where=inside)
    return total


def sample_nearest(image: Array, position: Sequence[Array]) -> Array:
    values, inside = _pixels(image, [round_to_integer(at) for at in position])
    return np.where(inside, values, ZERO)


def _grid_position(grid: Array, size: int, padding: Padding, align_corners: bool) -> Array:
    last = np.float32(size - 1)
    at: Array = (grid + ONE) * HALF * last if align_corners else ((grid + ONE) * (last + ONE) - ONE) * HALF
    if padding is Padding.ZEROS:
        return at
    if padding is Padding.REFLECTION:
        start, span = (ZERO, last) if align_corners else (-HALF, last + ONE)
        distance = np.abs(at - start)
        rest = np.fmod(distance, span)
        at = np.where(np.floor(distance / span) % 2 == 0, rest, span - rest) + start
    return np.asarray(np.maximum(np.fmin(at, last), ZERO))


def grid_sample(
    images: Array, grids: Array, *, nearest: bool, padding: Padding, align_corners: bool
) -> Array:
    """PyTorch's `grid_sample` on images or volumes, except that nearest rounds halves away from zero."""
    result = np.empty((*images.shape[:2], *grids.shape[1:-1]), np.float32)
    budget = Budget("grid sampling")
    for image, grid, out in zip(images, grids, result, strict=True):
        budget.spend(out.size)
        position = [
            _grid_position(grid[..., -1 - axis], size, padding, align_corners)
            for axis, size in enumerate(image.shape[1:])
        ]
        out[...] = (sample_nearest if nearest else sample_linear)(image, position)
    return result


def image_of(images: Array, roi: Array) -> Array:
    """The image that a region's first number names."""
    if not -1 < roi[0] < len(images):
        raise InputError(f"a region of interest names image {roi[0]}, but the batch holds {len(images)}")
    return np.asarray(images[int(roi[0])])


def _bin_taps(
    start: Array, step: Array, bins: int, samples: int, size: int, as_firmware: bool
) -> list[tuple[Array, Array]]:
    """Along one axis, the (pixel, weight) of each sample's lower and upper neighbour, by sample and bin."""
    pitch = step / np.float32(samples)
    if as_firmware:
        counts = np.arange(bins * samples, dtype=np.float32).reshape(bins, samples).T
        at = start + HALF * pitch + counts * pitch
    else:
        at = np.full((samples, bins), pitch, np.float32)
        at[0] = start + np.arange(bins, dtype=np.float32) * step + HALF * pitch
        at = np.cumsum(at, axis=0)
    inside = (as_firmware | (at >= -1)) & (at <= size)
    at = np.where(inside, np.clip(at, 0, size - 1), ZERO)
    low = np.minimum(at.astype(np.intp), size - 1)
    share = at - np.floor(at)
    return [(low, (ONE - share) * inside), (np.minimum(low + 1, size - 1), share * inside)]


def roi_align(
    images: Array,
    rois: Array,
    bins: tuple[int, int],
    *,
    scale: float,
    sampling_ratio: int,
    aligned: bool,
    as_firmware: bool = False,
) -> Array:
    """Average samples in each bin of each region, given as (image, low x, low y, high x, high y).

    A sample counts as zero beyond the image's end, and over a pixel before its start. Firmware instead
    repeats the first row and column however far before them a sample lies, and rounds its place otherwise.
    """
    channels, height, width = images.shape[1:]
    result = np.zeros((len(rois), channels, *bins), np.float32)
    budget = Budget("roi_align")
    pixels = np.ascontiguousarray(images.reshape(len(images), channels, height * width).swapaxes(1, 2))
    for roi, out in zip(rois, result, strict=True):
        image = image_of(pixels, roi)
        start, end = roi[[[2, 1], [4, 3]]] * np.float32(scale) - (HALF if aligned else ZERO)
        step = (end - start if aligned else np.maximum(end - start, ONE)) * (1 / np.array(bins)).astype("f4")
        if not np.isfinite(step).all():
            raise InputError(f"the region of interest {roi[1:]} has no finite size at scale {scale}")
        down, across = (sampling_ratio if sampling_ratio > 0 else math.ceil(s) for s in step)
        budget.spend(out.size * max(down, 0) * max(across, 0), each=4)
        if min(down, across) <= 0:
            out[...] = 0 if down * across else np.nan  # No samples, divided by their supposed number.
            continue
        terms = (
            (y_weight[:, None, :, None] * x_weight[:, None])[..., None]
            * image.take(y[:, None, :, None] * width + x[:, None], axis=0)
            for y, y_weight in _bin_taps(start[0], step[0], bins[0], down, height, as_firmware)
            for x, x_weight in _bin_taps(start[1], step[1], bins[1], across, width, as_firmware)
        )
        total = ordered_sum(reduce(iadd, terms).reshape(-1, *bins, channels), 0)[0]
        out[...] = np.moveaxis(total, -1, 0) * np.float32(1 / (down * across))
    return result
