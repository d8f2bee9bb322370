"""What a command's arguments say about the model, its preprocessing and its labels."""

from pathlib import Path

import attrs

from tpuhal_run.classes import read_labels
from tpuhal_run.mud import read_mud
from tpuhal_run.options import ImageOptions


@attrs.frozen
class Job:
    model: Path
    options: ImageOptions
    labels: tuple[str, ...]


def make_job(model: Path, *, options: ImageOptions, labels: Path | None, mud: Path | None) -> Job:
    """Flags win over a .mud file, which may also stand in for the model."""
    names = read_labels(labels) if labels else ()
    stands_in = model.suffix.lower() == ".mud"
    if mud is None and not stands_in:
        return Job(model, options, names)
    described = read_mud(mud or model)
    path = read_mud(model).model if stands_in else model
    return Job(path, options.over(described.options), names or described.labels)
