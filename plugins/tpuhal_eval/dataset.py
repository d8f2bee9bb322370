"""Finds a data set's inputs, and their true classes, in a folder or a list."""

from collections.abc import Callable, Sequence
from pathlib import Path

import attrs

from tpuhal import InputError, files
from tpuhal.argument_types import refuse_file_name
from tpuhal.messages import suggestion
from tpuhal_eval.boxes import data_yaml
from tpuhal_eval.class_names import ClassNames
from tpuhal_eval.folders import find_inputs
from tpuhal_eval.lists import read_list


@attrs.frozen
class Sample:
    """One input of a data set. `truth` is its right class, if that is known."""

    path: Path
    truth: int | None = None


def read_dataset(
    source: files.PathLike,
    *,
    labels: Sequence[str] = (),
    root: files.PathLike | None = None,
    on_note: Callable[[str], None] = lambda note: None,
) -> list[Sample]:
    """The inputs in a folder and its subfolders, in a text file of `PATH [CLASS]` lines, or of a data.yaml.

    A class is a number, one of `labels`, or a label's first word. A subfolder's name may be one.
    A list's paths start from `root`, by default the list's own folder.
    `on_note` is told of files and lines that are passed over.
    """
    refuse_file_name(labels)
    source = Path(source)
    classes = ClassNames(labels)
    if source.suffix.lower() in data_yaml.SUFFIXES and not source.is_dir():
        parts = data_yaml.read_data_yaml(source).validation()
        found = (
            read_dataset(part, on_note=on_note)
            for part in parts
            if part.suffix.lower() not in data_yaml.SUFFIXES
        )
        samples = [Sample(sample.path) for part in found for sample in part]
    elif source.is_dir():
        samples = [
            Sample(path, _folder_class(path, source, classes)) for path in find_inputs(source, on_note)
        ]
        folders = (sample.path.relative_to(source).parts for sample in samples if sample.truth is None)
        unknown = dict.fromkeys(parts[0] for parts in folders if parts[1:])
        if labels and unknown:
            named = (f"{name}{suggestion(name, labels)}" for name in unknown)
            on_note(f"these folders are not named for just one of the labels: {', '.join(named)}")
    else:
        rows = read_list(source, source.parent if root is None else Path(root), classes, on_note)
        samples = [Sample(*row) for row in rows]
    if not samples:
        raise InputError(f"{source} holds no inputs: no images, and no npy, npz or raw files")
    return samples


def _folder_class(path: Path, top: Path, classes: ClassNames) -> int | None:
    folder, *inside = path.relative_to(top).parts
    return classes.find(folder) if inside else None
