"""The size of a camera frame with padded rows, which old cvimodels do not store."""

from tpuhal.errors import UnsupportedError
from tpuhal.formats.cvimodel.schema import Target


def _padded(size: int, alignment: int) -> int:
    return size + -size % alignment


def frame_bytes(pixel_format: str, shape: tuple[int, ...], target: Target) -> int:
    if len(shape) != 4:
        raise UnsupportedError(f"an aligned frame has four dimensions, unlike {list(shape)}")
    batch, channels, height, width = shape
    row = _padded(width, target.row_alignment)
    match pixel_format:
        case "GRAYSCALE":
            return batch * channels * height * row
        case "RGB_PACKED" | "BGR_PACKED":
            return batch * height * _padded(width * channels, target.row_alignment)
        case "RGB_PLANAR" | "BGR_PLANAR" | "RGBA_PLANAR":
            planes = [(height * row, channels)]
        case "YUV_NV12" | "YUV_NV21":
            planes = [(height * row, 1), (height // 2 * row, 1)]
        case "YUV420_PLANAR":
            luma = height * _padded(width, 2 * target.row_alignment)
            planes = [(luma, 1), (height // 2 * _padded(width // 2, target.row_alignment), 2)]
        case _:
            raise UnsupportedError(f"aligned frames of the pixel format {pixel_format!r} are unknown")
    return batch * sum(_padded(size, target.plane_alignment) * count for size, count in planes)
