"""maix.image.Image, and the ways to make one."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tpuhal import InputWarning, files, limits
from tpuhal.numerics import Array
from tpuhal_maix import err
from tpuhal_maix.board import locate
from tpuhal_maix.image import geometry
from tpuhal_maix.image.colors import Color
from tpuhal_maix.image.drawing import Canvas
from tpuhal_maix.image.formats import (
    Fit,
    FlipDir,
    Format,
    ResizeMethod,
    Size,
    channels_of,
    convert,
    format_name,
)
from tpuhal_maix.opencv import cv2
from tpuhal_maix.tensor import Tensor
from tpuhal_run.images import decode
from tpuhal_run.input_file import InputFile

_BOARD_ICONS = "/maixapp/share/icon/"


class Image(Canvas):
    """A picture in RGB, BGR, either with alpha, or grey."""

    def __init__(
        self, width: int, height: int, format: Format = Format.FMT_RGB888, bg: Color | None = None
    ) -> None:
        _check_size(width, height)
        self._format = Format(format)
        self.pixels = np.zeros((height, width, len(channels_of(format))), np.uint8)
        if bg is not None and bg.format != Format.FMT_INVALID:
            self.pixels[...] = bg.values(format)

    @classmethod
    def of(cls, pixels: Array, format: Format) -> "Image":
        """An image that shares the memory of height x width x channels bytes, if OpenCV can draw on that."""
        image = cls(1, 1, format)
        image.pixels = np.require(np.atleast_3d(pixels), np.uint8, ["C", "W"])
        return image

    def width(self) -> int:
        return int(self.pixels.shape[1])

    def height(self) -> int:
        return int(self.pixels.shape[0])

    def size(self) -> Size:
        return Size(self.width(), self.height())

    def format(self) -> Format:
        return self._format

    def data_size(self) -> int:
        return self.pixels.size

    def to_str(self) -> str:
        kind = f"{self.width()}, {self.height()}, Format.{format_name(self._format)}"
        return f"Image({kind}), data size: {self.data_size()}"

    __str__ = to_str

    def get_pixel(self, x: int, y: int, rgbtuple: bool = False) -> list[int]:
        """The channels, or all of them in one number; nothing outside the image."""
        if not (0 <= x < self.width() and 0 <= y < self.height()):
            return []
        values = self.pixels[y, x].tobytes()
        return list(values) if rgbtuple else [int.from_bytes(values, "big")]

    def set_pixel(self, x: int, y: int, pixel: Sequence[int]) -> err.Err:
        if not (0 <= x < self.width() and 0 <= y < self.height()):
            return err.Err.ERR_RUNTIME
        self.pixels[y, x] = list(pixel[0].to_bytes(self.pixels.shape[2], "big") if len(pixel) == 1 else pixel)
        return err.Err.ERR_NONE

    def to_bytes(self, copy: bool = True) -> bytes:
        return self.pixels.tobytes()

    def to_tensor(self, chw: bool = False, copy: bool = True) -> Tensor:
        pixels = self.pixels.transpose(2, 0, 1) if chw else self.pixels
        return Tensor.of(pixels.copy() if copy or chw else pixels)

    def to_tensor_float32(
        self, chw: bool = False, mean: Sequence[float] = (), scale: Sequence[float] = ()
    ) -> Tensor:
        values = (self.pixels - np.array(mean or 0, np.float32, ndmin=1)) * np.array(scale or 1, np.float32)
        return Tensor.of(values.transpose(2, 0, 1).copy() if chw else values)

    def to_format(self, format: Format) -> "Image":
        return Image.of(convert(self.pixels, self._format, format), format)

    def copy(self) -> "Image":
        return self.to_format(self._format)

    def clear(self) -> "Image":
        self.pixels[...] = 0
        return self

    def crop(self, x: int, y: int, w: int, h: int) -> "Image":
        if min(x, y) < 0 or min(w, h) < 1 or x + w > self.width() or y + h > self.height():
            raise err.Exception(f"the crop {[x, y, w, h]} does not lie within an image of {self.size()}")
        return Image.of(self.pixels[y : y + h, x : x + w].copy(), self._format)

    def flip(self, dir: FlipDir) -> "Image":
        return Image.of(cv2.flip(self.pixels, dir.value), self._format)

    def rotate(
        self, angle: float, width: int = -1, height: int = -1, method: ResizeMethod = ResizeMethod.BILINEAR
    ) -> "Image":
        """Turn anticlockwise about the centre. A width or height of -1 is as large as it must be."""
        old = np.array([self.width(), self.height()])
        turn = cv2.getRotationMatrix2D((old[0] / 2, old[1] / 2), angle, 1)
        needed = (np.abs(turn[:, :2]) @ old).astype(int).tolist()
        size = (needed[0] if width < 0 else width, needed[1] if height < 0 else height)
        turn[:, 2] += (size - old) / 2
        return self._warped(turn, *size, method)

    def affine(
        self,
        src_points: Sequence[int],
        dst_points: Sequence[int],
        width: int = -1,
        height: int = -1,
        method: ResizeMethod = ResizeMethod.BILINEAR,
    ) -> "Image":
        """Warp so that three points, each x and y, come to lie on three others."""
        source, target = (
            np.array(points[:6], np.float32).reshape(3, 2) for points in (src_points, dst_points)
        )
        return self._warped(cv2.getAffineTransform(source, target), *self._full_size(width, height), method)

    def resize(
        self, width: int, height: int, fit: Fit = Fit.FIT_FILL, method: ResizeMethod = ResizeMethod.NEAREST
    ) -> "Image":
        width, height = self._full_size(width, height)
        return Image.of(geometry.resized(self.pixels, width, height, fit, method), self._format)

    def resize_map_pos(
        self, w_out: int, h_out: int, fit: Fit, x: int, y: int, w: int = -1, h: int = -1
    ) -> list[int]:
        return geometry.resize_map_pos(self.width(), self.height(), w_out, h_out, fit, x, y, w, h)

    def save(self, path: str, quality: int = 95) -> err.Err:
        suffix = Path(path).suffix.lower()
        if not cv2.haveImageWriter(f"picture{suffix}"):
            raise err.Exception(f"cannot save {path}: its suffix names no kind of picture")
        settings = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix in (".jpg", ".jpeg") else []
        pixels = self.pixels if self._format == Format.FMT_GRAYSCALE else image2cv(self)
        files.write_bytes(path, cv2.imencode(suffix, pixels, settings)[1].tobytes())
        return err.Err.ERR_NONE

    def _full_size(self, width: int, height: int) -> tuple[int, int]:
        """A width or height of -1 keeps the aspect ratio."""
        width = height * self.width() // self.height() if width == -1 else width
        height = width * self.height() // self.width() if height == -1 else height
        _check_size(width, height)
        return width, height

    def _warped(self, matrix: Array, width: int, height: int, method: ResizeMethod) -> "Image":
        _check_size(width, height)
        return Image.of(cv2.warpAffine(self.pixels, matrix, (width, height), flags=int(method)), self._format)


def load(path: str, format: Format = Format.FMT_RGB888) -> Image | None:
    """None if there is no such file, as on the board."""
    if not (found := locate(path)).is_file():
        if not str(path).startswith(_BOARD_ICONS):
            return None
        message = f"the board's icon {path} is not here, so a grey square stands in; put it in --models"
        warnings.warn(message, InputWarning, stacklevel=2)
        return Image(32, 32, format, Color.from_gray(127))
    stored = Format.FMT_RGBA8888 if "A" in channels_of(format) else Format.FMT_RGB888
    return Image.of(decode(InputFile.read(found), channels_of(stored)), stored).to_format(format)


def from_bytes(width: int, height: int, format: Format, data: bytes, copy: bool = True) -> Image:
    image = Image(width, height, format)
    if len(data) != image.data_size():
        raise err.Exception(f"{image} cannot be made of {len(data)} bytes")
    image.pixels.flat[:] = np.frombuffer(data, np.uint8)
    return image


def cv2image(array: Array, bgr: bool = True, copy: bool = True) -> Image:
    formats = {
        1: Format.FMT_GRAYSCALE,
        3: Format.FMT_BGR888 if bgr else Format.FMT_RGB888,
        4: Format.FMT_BGRA8888 if bgr else Format.FMT_RGBA8888,
    }
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or np.atleast_3d(array).shape[2] not in formats:
        raise err.Exception(
            f"an image is bytes with 1, 3 or 4 channels, not {array.dtype}{list(array.shape)}"
        )
    return Image.of(array.copy() if copy else array, formats[np.atleast_3d(array).shape[2]])


def image2cv(img: Image, ensure_bgr: bool = True, copy: bool = True) -> Array:
    """Without a copy, the channels keep their order whatever `ensure_bgr` says, as on the board."""
    if not copy:
        return img.pixels
    bgr = Format.FMT_BGRA8888 if img.pixels.shape[2] == 4 else Format.FMT_BGR888
    return convert(img.pixels, img.format(), bgr if ensure_bgr else img.format())


def _check_size(width: int, height: int) -> None:
    if min(width, height) < 1:
        raise err.Exception(f"an image cannot be {width} x {height} pixels")
    limits.check("the size of an image", 4 * width * height, limits.SCRATCH_BYTES)
