"""Fonts and text. OpenCV draws the built-in fonts, and Pillow those that a program loads."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tpuhal import InputWarning, files
from tpuhal.numerics import Array
from tpuhal_maix import err
from tpuhal_maix.board import BOARD, locate
from tpuhal_maix.image.formats import Size
from tpuhal_maix.opencv import cv2

_STYLES = ("simplex", "plain", "duplex", "complex", "triplex", "complex_small", "script_simplex")
_BUILT_IN = {f"hershey_{style}": getattr(cv2, f"FONT_HERSHEY_{style.upper()}") for style in _STYLES}
_BOARD_FILES = "/maixapp/"


def load_font(name: str, path: str, size: int = 16) -> err.Err:
    found = locate(path)
    if path.startswith(_BOARD_FILES) and not found.exists():
        message = (
            f"the board's font {path} is not here, so a Latin one stands in; put it in the --models folder"
        )
        warnings.warn(message, InputWarning, stacklevel=2)
        BOARD.fonts[name] = ImageFont.load_default(size)
    else:
        with files.reporting("read the font", found):
            BOARD.fonts[name] = ImageFont.truetype(found, size)
    return err.Err.ERR_NONE


def set_default_font(name: str) -> err.Err:
    BOARD.default_font = _known(name)
    return err.Err.ERR_NONE


def fonts() -> list[str]:
    return [*_BUILT_IN, *BOARD.fonts]


def string_size(string: str, scale: float = 1, thickness: int = 1, font: str = "") -> Size:
    if (name := _known(font)) in BOARD.fonts:
        return Size(*map(int, _scaled(name, scale).getbbox(string)[2:]))
    (width, height), below = cv2.getTextSize(string, _BUILT_IN[name], scale, abs(thickness))
    return Size(width, height + below)


def put_text(
    pixels: Array, x: int, y: int, text: str, color: tuple[int, ...], scale: float, thickness: int, font: str
) -> None:
    """Draw one line, with its top left corner at x, y."""
    if (name := _known(font)) in BOARD.fonts:
        ink = Image.new("L", pixels.shape[1::-1])
        ImageDraw.Draw(ink).text((x, y), text, 255, _scaled(name, scale))
        cover = np.asarray(ink)[..., None] / 255
        pixels[...] = np.rint(pixels * (1 - cover) + np.multiply(color, cover))
    else:
        (_, height), _ = cv2.getTextSize(text[:1], _BUILT_IN[name], scale, abs(thickness))
        cv2.putText(pixels, text, (x, y + height), _BUILT_IN[name], scale, color, abs(thickness), cv2.LINE_AA)


def wrapped(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    """The text's lines, each broken after the last character that fits."""
    for line in text.splitlines():
        while not fits(line) and len(line) > 1:
            end = next(end for end in range(1, len(line)) if not fits(line[: end + 1]))
            yield line[:end]
            line = line[end:]
        yield line


def _known(font: str) -> str:
    if (name := font or BOARD.default_font) not in fonts():
        raise err.Exception(f"the font {name!r} has not been loaded; there are {', '.join(fonts())}")
    return name


def _scaled(name: str, scale: float) -> ImageFont.FreeTypeFont:
    font: ImageFont.FreeTypeFont = BOARD.fonts[name]
    return font.font_variant(size=max(1, font.size * scale))
