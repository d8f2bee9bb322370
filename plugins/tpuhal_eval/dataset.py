"""Finds a data set's inputs, and their true classes, in a folder or a list."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from tpuhal import InputError, files
from tpuhal_run.input_file import RAW_SUFFIXES

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_SUFFIXES = (*_IMAGE_SUFFIXES, ".npy", ".npz", *RAW_SUFFIXES)
# Both a path and a class name may hold spaces and commas, so a path ends at its suffix.
_LINE = re.compile(rf'"?(.*?(?:{"|".join(map(re.escape, _SUFFIXES))}))"?(?:[\s,;]+"?(.*?)"?)?', re.IGNORECASE)


@attrs.frozen
class Sample:
    path: Path
    truth: int | None = None
    """The right class, if it is known."""


def read_dataset(
    source: files.PathLike, *, labels: Sequence[str] = (), root: files.PathLike | None = None
) -> list[Sample]:
    """The inputs in a folder and its subfolders, or in a text file of `PATH [CLASS]` lines.

    A class is a number, one of `labels`, or a label's first word. A subfolder's name may be one.
    A list's paths start from `root`, by default the list's own folder.
    """
    source = Path(source)
    classes = _Classes(labels)
    if source.is_dir():
        samples = list(_in_folder(source, classes))
    else:
        samples = list(_in_list(source, source.parent if root is None else Path(root), classes))
    if not samples:
        raise InputError(f"{source} holds no inputs; they end in {', '.join(_SUFFIXES)}")
    return samples


class _Classes:
    def __init__(self, labels: Sequence[str]) -> None:
        names = [_plain(label) for label in labels]
        first_words = [name.replace(",", " ").partition(" ")[0] for name in names]
        self._numbers: dict[str, int] = _unique(first_words) | _unique(names)

    def find(self, name: str) -> int | None:
        number = int(name) if re.fullmatch(r"\d{1,9}", name) else None
        return self._numbers.get(_plain(name), number)


def _plain(name: str) -> str:
    """File systems differ in how they spell accents."""
    return unicodedata.normalize("NFC", name)


def _unique(names: Sequence[str]) -> dict[str, int]:
    last = {name: index for index, name in enumerate(names)}
    repeated = {name for index, name in enumerate(names) if last[name] != index}
    return {name: index for name, index in last.items() if name not in repeated}


def _in_folder(top: Path, classes: _Classes) -> Iterator[Sample]:
    def refuse(error: OSError) -> None:
        with files.reporting("list", error.filename):
            raise error

    seen = set()
    for folder, subfolders, names in os.walk(top, onerror=refuse, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        parts = Path(folder).relative_to(top).parts
        truth = classes.find(parts[0]) if parts else None
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield Sample(Path(folder, name), truth)


def _in_list(path: Path, root: Path, classes: _Classes) -> Iterator[Sample]:
    for number, line in enumerate(map(str.strip, files.read_text(path).split("\n")), 1):
        if not line.strip(",;") or line.startswith("#"):
            continue
        match = _LINE.fullmatch(line)
        name, label = match.groups() if match else (line, None)
        truth = classes.find(label) if label else None
        if label and truth is None:
            raise InputError(
                f"{path}, line {number}: the class {label!r} is neither a number nor just one of the labels"
            )
        yield Sample(root / name, truth)
