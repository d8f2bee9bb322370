"""MaixPy's .mud files, which name a model and say how to feed it."""

import configparser
from pathlib import Path

import attrs

from tpuhal import FormatError, InputError, files
from tpuhal_run.classes import read_labels
from tpuhal_run.options import ImageOptions


@attrs.frozen(kw_only=True)
class Mud:
    model: Path
    options: ImageOptions
    labels: tuple[str, ...]


def read_mud(path: files.PathLike) -> Mud:
    """Read a .mud file. The model and a file of labels are found relative to it."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(files.read_text(path), source=str(path))
    except configparser.Error as error:
        raise FormatError(f"{path} is not a .mud file: {' '.join(error.message.split())}") from error
    model = parser.get("basic", "model", fallback="")
    if not model or "\0" in model:
        raise FormatError(f"{path} names no model; it needs a [basic] section with model = FILE")
    extra = {key: value for key, value in parser["extra"].items() if value} if "extra" in parser else {}
    try:
        options = ImageOptions(
            pixel_format=extra.get("input_type"), mean=extra.get("mean"), scale=extra.get("scale")
        )
    except InputError as error:
        raise FormatError(f"{path}: {error}") from error
    folder = Path(path).parent
    return Mud(model=folder / model, options=options, labels=_labels(extra.get("labels", ""), folder))


def _labels(value: str, folder: Path) -> tuple[str, ...]:
    if value.endswith(".txt") and "," not in value and "\0" not in value:
        return read_labels(folder / value)
    return tuple(label.strip() for label in value.split(",")) if value else ()
