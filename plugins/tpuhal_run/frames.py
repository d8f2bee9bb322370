"""Camera frames: YUV 4:2:0 planes, and the padding that a chip's video hardware puts after rows and planes."""

from collections.abc import Sequence

import numpy as np

from tpuhal.formats.cvimodel.schema import target
from tpuhal.numerics import Array

# BT.601 in video range, with the constants and the truncation that the compiler calibrates with.
_LUMA = (0.2569, 0.5044, 0.0979, 16)
_BLUE_CHROMA = (-0.1483, -0.2911, 0.4394, 128)
_RED_CHROMA = (0.4394, -0.3679, -0.0715, 128)


def yuv_planes(rgb: Array, pixel_format: str) -> list[Array]:
    """The planes of an image of height x width x 3 bytes. Each 2 x 2 block has its first pixel's chroma."""
    corners = rgb[:-1:2, :-1:2]
    luma, blue, red = _mix(rgb, _LUMA), _mix(corners, _BLUE_CHROMA), _mix(corners, _RED_CHROMA)
    if pixel_format == "YUV420_PLANAR":
        return [luma, blue, red]
    pairs = np.stack([blue, red] if pixel_format == "YUV_NV12" else [red, blue], axis=-1)
    return [luma, pairs.reshape(len(pairs), -1)]


def aligned_frame(planes: Sequence[Array], pixel_format: str, chip: str) -> Array:
    """The bytes of one frame, from its planes of rows x bytes."""
    rule = target(chip)
    parts = []
    for index, plane in enumerate(planes):
        wide = pixel_format == "YUV420_PLANAR" and index == 0
        rows = _padded(plane, rule.row_alignment * (2 if wide else 1)).ravel()
        parts.append(_padded(rows, rule.plane_alignment) if len(planes) > 1 else rows)
    return np.concatenate(parts)


def _mix(rgb: Array, weights: tuple[float, float, float, int]) -> Array:
    red, green, blue, offset = weights
    return np.asarray(red * rgb[..., 0] + green * rgb[..., 1] + blue * rgb[..., 2] + offset, np.uint8)


def _padded(array: Array, alignment: int) -> Array:
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % alignment)])
