"""Camera frames: YUV 4:2:0 planes, and rows and planes padded as the video hardware does."""

from collections.abc import Sequence

import numpy as np

from tpuhal.formats.cvimodel.frames import frame_planes
from tpuhal.formats.cvimodel.schema import target
from tpuhal.numerics import Array
from tpuhal_run.contract import Contract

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
    return [luma, pairs.reshape(len(pairs), 2 * blue.shape[1])]


def aligned_frame(planes: Sequence[Array], contract: Contract, chip: str) -> Array:
    """The bytes of one frame, from its planes of rows x bytes."""
    layout = frame_planes(contract.pixel_format, contract.height, contract.width, target(chip))
    parts = [np.zeros(place.size, planes[0].dtype) for place in layout]
    for part, plane, place in zip(parts, planes, layout, strict=True):
        part[: place.rows * place.stride].reshape(place.rows, place.stride)[:, : plane.shape[1]] = plane
    return np.concatenate(parts)


def _mix(rgb: Array, weights: tuple[float, float, float, int]) -> Array:
    red, green, blue, offset = weights
    return np.asarray(red * rgb[..., 0] + green * rgb[..., 1] + blue * rgb[..., 2] + offset, np.uint8)
