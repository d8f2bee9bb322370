"""Class labels, and the best classes of a row of scores."""

import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from tpuhal import InputError, files
from tpuhal.argument_types import refuse_file_name
from tpuhal.numerics import Array


@attrs.frozen
class Guess:
    """One class, and the score that a classifier gave it."""

    index: int
    label: str | None
    score: float


def read_labels(path: files.PathLike) -> tuple[str, ...]:
    """One label a line, in class order. Blank lines do not count."""
    labels = tuple(line.strip() for line in files.read_text(path).split("\n") if line.strip())
    if not labels:
        raise InputError(f"{path} holds no labels; it needs one a line, in class order")
    return labels


def class_scores(outputs: Mapping[str, Array], *, name: str | None = None, classes: int = 0) -> Array:
    """A row of scores per batch item, from the named output or else the first that looks like scores."""
    if name is not None and name not in outputs:
        raise InputError(f"there is no output {name!r}; the outputs are {', '.join(map(repr, outputs))}")
    for key, array in outputs.items():
        rows = score_rows(array)
        if name in (None, key) and rows is not None and classes in (0, rows.shape[1]):
            return rows
    shapes = ", ".join(f"{key!r} {list(a.shape)}" for key, a in outputs.items() if name in (None, key))
    wanted = f"a score for each of {classes} labels" if classes else "a row of class scores"
    raise InputError(f"no output holds {wanted}: {shapes}")


def score_rows(array: Array) -> Array | None:
    """The array as batch x classes, or None if it has no axis of classes, or several."""
    item = array.shape[1:] or array.shape
    classes = math.prod(item)
    return array.reshape(-1, classes) if classes > 1 and classes in item else None


def top_classes(scores: Array, *, count: int = 5, labels: Sequence[str] = ()) -> list[Guess]:
    """The highest of one row of scores, best first. Ties go to the lower class, and NaN comes last."""
    refuse_file_name(labels)
    row = np.asarray(scores, np.float64).ravel()
    if labels and len(labels) != row.size:
        raise InputError(f"there are {len(labels)} labels for {row.size} classes")
    best = map(int, np.argsort(-row, kind="stable")[:count])
    return [Guess(index, labels[index] if labels else None, float(row[index])) for index in best]
