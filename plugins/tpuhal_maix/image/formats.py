"""The enumerations and small records of maix.image."""

import enum

from tpuhal import UnsupportedError
from tpuhal.numerics import Array
from tpuhal_exec import Partial
from tpuhal_maix.opencv import cv2


class Format(enum.IntEnum):
    """A layout of pixels. Images exist here only in those that `channels_of` knows."""

    FMT_RGB888 = 0
    FMT_BGR888 = 1
    FMT_RGBA8888 = 2
    FMT_BGRA8888 = 3
    FMT_RGB565 = 4
    FMT_BGR565 = 5
    FMT_YUV422SP = 6
    FMT_YUV422P = 7
    FMT_YVU420SP = 8
    FMT_YUV420SP = 9
    FMT_YVU420P = 10
    FMT_YUV420P = 11
    FMT_GRAYSCALE = 12
    FMT_JPEG = 31
    FMT_PNG = 32
    FMT_INVALID = 255


class Fit(enum.IntEnum):
    """How a picture takes another aspect ratio: stretched, letterboxed or cropped."""

    FIT_NONE = -1
    FIT_FILL = 0
    FIT_CONTAIN = 1
    FIT_COVER = 2


class ResizeMethod(enum.IntEnum):
    """An interpolation, with OpenCV's number for it."""

    NEAREST = 0
    BILINEAR = 1
    BICUBIC = 2
    AREA = 3
    LANCZOS = 4


class FlipDir(enum.Enum):
    """The axis to mirror about, with OpenCV's number for it."""

    X = 0
    Y = 1
    XY = -1


_CHANNELS = {
    Format.FMT_RGB888: "RGB",
    Format.FMT_BGR888: "BGR",
    Format.FMT_RGBA8888: "RGBA",
    Format.FMT_BGRA8888: "BGRA",
    Format.FMT_GRAYSCALE: "Y",
}
fmt_names = [each.name.removeprefix("FMT_") for each in Format if each <= Format.FMT_GRAYSCALE]
fmt_size = [3, 3, 4, 4, 2, 2, 2, 2, 1.5, 1.5, 1.5, 1.5, 1]


class Size(Partial):
    """A width and a height."""

    def __init__(self, width: int = 0, height: int = 0) -> None:
        self._sizes = [width, height]

    def width(self, width: int = -1) -> int:
        return self._set(0, width)

    def height(self, height: int = -1) -> int:
        return self._set(1, height)

    def __getitem__(self, index: int) -> int:
        return self._sizes[index]

    def __str__(self) -> str:
        return f"Size({self[0]}x{self[1]})"

    def _set(self, index: int, size: int) -> int:
        if size != -1:
            self._sizes[index] = size
        return self[index]


def format_name(format: Format) -> str:
    return Format(format).name.removeprefix("FMT_")


def channels_of(format: Format) -> str:
    """A letter for each channel, in order. Grey is Y."""
    if format not in _CHANNELS:
        known = ", ".join(map(format_name, _CHANNELS))
        raise UnsupportedError(
            f"tpuhal's stand-in for maix has no {format_name(format)} images, only {known}"
        )
    return _CHANNELS[format]


def convert(pixels: Array, old: Format, new: Format) -> Array:
    """A copy of height x width x channels bytes, in another format."""
    source, target = (channels_of(each).replace("Y", "GRAY") for each in (old, new))
    if source == target:
        return pixels.copy()
    converted: Array = cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{source}2{target}"))
    return converted.reshape(*pixels.shape[:2], -1)
