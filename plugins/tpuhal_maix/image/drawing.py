"""The methods of maix.image.Image that draw on it."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from tpuhal.numerics import Array
from tpuhal_exec import Partial
from tpuhal_maix import err
from tpuhal_maix.image.colors import Color
from tpuhal_maix.image.formats import Format, convert, format_name
from tpuhal_maix.image.geometry import overlap
from tpuhal_maix.image.text import put_text, string_size, wrapped
from tpuhal_maix.opencv import cv2

_Self = TypeVar("_Self", bound="Canvas")
_WHITE = Color.from_rgb(255, 255, 255)


class Canvas(Partial):
    """Height x width x channels `pixels` to draw on.

    Each method returns the canvas. A thickness of -1 fills.
    """

    pixels: Array
    _format: Format

    def draw_image(self: _Self, x: int, y: int, img: "Canvas") -> _Self:
        if img.pixels.shape[2] > self.pixels.shape[2]:
            raise err.Exception(
                f"a {format_name(img._format)} image cannot be drawn on a {format_name(self._format)} one"
            )
        below, above = overlap(self.pixels, convert(img.pixels, img._format, self._format), x, y)
        if not below.size:
            raise err.Exception(f"an image at {x}, {y} lies wholly outside the one that it is drawn on")
        cover = above[..., 3:] / 255 if above.shape[2] == 4 else 1
        below[..., :3] = np.rint(above[..., :3] * cover + below[..., :3] * (1 - cover))
        below[..., 3:] = np.maximum(below[..., 3:], above[..., 3:])
        return self

    def draw_rect(self: _Self, x: int, y: int, w: int, h: int, color: Color, thickness: int = 1) -> _Self:
        if w > 0 and h > 0:
            cv2.rectangle(self.pixels, (x, y), (x + w - 1, y + h - 1), color.values(self._format), thickness)
        return self

    def draw_line(self: _Self, x1: int, y1: int, x2: int, y2: int, color: Color, thickness: int = 1) -> _Self:
        cv2.line(self.pixels, (x1, y1), (x2, y2), color.values(self._format), thickness)
        return self

    def draw_arrow(
        self: _Self, x0: int, y0: int, x1: int, y1: int, color: Color, thickness: int = 1
    ) -> _Self:
        cv2.arrowedLine(self.pixels, (x0, y0), (x1, y1), color.values(self._format), thickness)
        return self

    def draw_circle(self: _Self, x: int, y: int, radius: int, color: Color, thickness: int = 1) -> _Self:
        cv2.circle(self.pixels, (x, y), radius, color.values(self._format), thickness)
        return self

    def draw_ellipse(
        self: _Self,
        x: int,
        y: int,
        a: int,
        b: int,
        angle: float,
        start_angle: float,
        end_angle: float,
        color: Color,
        thickness: int = 1,
    ) -> _Self:
        cv2.ellipse(
            self.pixels, (x, y), (a, b), angle, start_angle, end_angle, color.values(self._format), thickness
        )
        return self

    def draw_cross(self: _Self, x: int, y: int, color: Color, size: int = 5, thickness: int = 1) -> _Self:
        self.draw_line(x - size, y, x + size, y, color, thickness)
        return self.draw_line(x, y - size, x, y + size, color, thickness)

    def draw_edges(
        self: _Self,
        corners: Sequence[Sequence[int]],
        color: Color,
        size: int = 0,
        thickness: int = 1,
        fill: bool = False,
    ) -> _Self:
        for (x1, y1), (x2, y2) in zip(corners, [*corners[1:], *corners[:1]], strict=True):
            self.draw_line(x1, y1, x2, y2, color, thickness)
            if size > 0:
                self.draw_circle(x1, y1, size, color, -1 if fill else thickness)
        return self

    def draw_keypoints(
        self: _Self,
        keypoints: Sequence[int],
        color: Color,
        size: int = 4,
        thickness: int = -1,
        line_thickness: int = 0,
    ) -> _Self:
        points = [point for point in zip(keypoints[::2], keypoints[1::2], strict=True) if min(point) >= 0]
        for x, y in points:
            self.draw_circle(x, y, size, color, thickness)
        return self.draw_edges(points, color, 0, line_thickness) if line_thickness > 0 else self

    def draw_string(
        self: _Self,
        x: int,
        y: int,
        textstring: str,
        color: Color = _WHITE,
        scale: float = 1,
        thickness: int = -1,
        wrap: bool = True,
        wrap_space: int = 4,
        font: str = "",
    ) -> _Self:
        def fits(line: str) -> bool:
            return x + string_size(line, scale, thickness, font).width() <= int(self.pixels.shape[1])

        step = string_size(" ".join(textstring.splitlines()), scale, thickness, font).height() + wrap_space
        for row, line in enumerate(wrapped(textstring, fits) if wrap else [textstring]):
            put_text(self.pixels, x, y + row * step, line, color.values(self._format), scale, thickness, font)
        return self
