"""How the video hardware pads a camera frame's rows and planes."""

import attrs

from tpuhal import limits
from tpuhal.errors import UnsupportedError
from tpuhal.formats.cvimodel.schema import Target
from tpuhal.numerics.sizes import round_up


@attrs.frozen
class Plane:
    rows: int
    row_bytes: int
    stride: int
    size: int


def frame_planes(pixel_format: str, channels: int, height: int, width: int, target: Target) -> list[Plane]:
    """The planes of one frame, which lie end to end."""

    def plane(rows: int, row_bytes: int, alignment: int = target.plane_alignment, *, wide: int = 1) -> Plane:
        stride = round_up(row_bytes, wide * target.row_alignment)
        return Plane(rows, row_bytes, stride, round_up(rows * stride, alignment))

    match pixel_format:
        case "GRAYSCALE":
            return [plane(height, width, 1)] * channels
        case "RGB_PACKED" | "BGR_PACKED":
            return [plane(height, channels * width, 1)]
        case "RGB_PLANAR" | "BGR_PLANAR" | "RGBA_PLANAR":
            return [plane(height, width)] * channels
        case "YUV_NV12" | "YUV_NV21":
            return [plane(height, width), plane(height // 2, width)]
        case "YUV420_PLANAR":
            chroma = plane(height // 2, width // 2)
            return [plane(height, width, wide=2), chroma, chroma]
    raise UnsupportedError(f"aligned frames of the pixel format {pixel_format!r} are unknown")


def frame_bytes(pixel_format: str, shape: tuple[int, ...], target: Target) -> int:
    """The size of a batch of frames, which old cvimodels do not store."""
    if len(shape) != 4:
        raise UnsupportedError(f"an aligned frame has four dimensions, unlike {list(shape)}")
    batch, channels, height, width = shape
    limits.check("the number of a frame's channels", channels, 1 << 16)
    return batch * sum(plane.size for plane in frame_planes(pixel_format, channels, height, width, target))
