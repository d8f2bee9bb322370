"""The frames that stand in for what a camera sees: a picture, a folder of them, or a video."""

import re
from collections.abc import Iterator
from pathlib import Path

from tpuhal import InputError, files
from tpuhal.numerics import Array
from tpuhal_maix.opencv import cv2
from tpuhal_run.images import decode, is_image
from tpuhal_run.input_file import InputFile

_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")


class Footage:
    """Gives RGB frames in turn. It reads one ahead, so that it knows when it `has_ended`."""

    def __init__(self, path: Path) -> None:
        self._frames = _frames(path)
        self._next = next(self._frames, None)
        if self._next is None:
            raise InputError(f"the camera has no frames: {path} is no picture, folder of pictures or video")

    def has_ended(self) -> bool:
        return self._next is None

    def take(self) -> Array | None:
        frame, self._next = self._next, next(self._frames, None)
        return frame


def _frames(path: Path) -> Iterator[Array]:
    with files.reporting("read", path):
        path.stat()
        inside = sorted(path.iterdir(), key=_by_number) if path.is_dir() else None
    if inside is None and not is_image(path):
        video = cv2.VideoCapture(str(path))
        while (frame := video.read())[0]:
            yield frame[1][..., ::-1]
        return
    for file in [path] if inside is None else inside:
        if not file.name.startswith(".") and (file.suffix.lower() in _PICTURE_SUFFIXES or is_image(file)):
            yield decode(InputFile.read(file))


def _by_number(path: Path) -> list[str | int]:
    """So that frame2 comes before frame10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", path.name))]
