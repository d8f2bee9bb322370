"""Matches input files to a net's inputs."""

import difflib
import math
from collections.abc import Sequence
from pathlib import Path

import attrs

import tpuhal
from tpuhal import InputError, files
from tpuhal.formats import Stage, Tensor
from tpuhal.numerics import Array
from tpuhal_run import arrays
from tpuhal_run.contract import find_contract
from tpuhal_run.options import ImageOptions

RAW_SUFFIXES = (".dat", ".bin", ".raw", ".yuv")
_MAGIC = {b"PK\x03\x04": "npz", b"PK\x05\x06": "npz", b"\x93NUM": "npy"}


@attrs.frozen
class Inputs:
    arrays: tuple[Array, ...]
    """In the model's order."""
    images: int = 0
    """How many of the batch's items are images that were given."""
    notes: tuple[str, ...] = ()
    """Guesses that were made about an image's preprocessing, and options that did not apply."""


def read_inputs(
    model: tpuhal.Model,
    paths: Sequence[files.PathLike],
    *,
    net: str | int | None = None,
    stage: int | None = None,
    options: ImageOptions | None = None,
) -> Inputs:
    """Read one npz or dat file with every input, one file per input, or a batch of images for the only one.

    Raw files and images have no shapes that could select a stage. They go to `stage`, or the first that fits.
    """
    stages = _stages(model, net, stage)
    tensors = stages[0].inputs
    kinds = [_kind(path) for path in paths]
    options = options or ImageOptions()
    if kinds == ["npz"]:
        return Inputs(tuple(_named_arrays(paths[0], tensors)))
    if kinds == ["raw"]:
        return Inputs(tuple(_raw_arrays(paths[0], [stage.inputs for stage in stages])))
    if len(tensors) == 1 and set(kinds) == {"image"}:
        return _images(paths, [stage.inputs[0] for stage in stages], options, model.file.chip)
    if len(paths) != len(tensors):
        raise InputError(
            f"got {len(paths)} input files, but the net takes {describe(tensors)}; "
            "pass one npz or dat file with them all, or one file for each"
        )
    parts = [
        _one_input(path, kind, [stage.inputs[index] for stage in stages], options, model.file.chip)
        for index, (path, kind) in enumerate(zip(paths, kinds, strict=True))
    ]
    return Inputs(
        tuple(part.arrays[0] for part in parts),
        max((part.images for part in parts), default=0),
        tuple(note for part in parts for note in part.notes),
    )


def describe(tensors: Sequence[Tensor]) -> str:
    return ", ".join(f"{tensor.name!r} {tensor.dtype}{list(tensor.shape)}" for tensor in tensors)


def _stages(model: tpuhal.Model, net: str | int | None, index: int | None) -> Sequence[Stage]:
    stages = model.stages(net)
    if index is not None and not 0 <= index < len(stages):
        raise InputError(f"there is no stage {index}; the net has 0 to {len(stages) - 1}")
    chosen = stages if index is None else stages[index : index + 1]
    return [stage for stage in chosen if len(stage.inputs) == len(chosen[0].inputs)]


def _kind(path: files.PathLike) -> str:
    if Path(path).suffix.lower() in RAW_SUFFIXES:
        return "raw"
    with files.reporting("read", path), Path(path).open("rb") as file:
        return _MAGIC.get(file.read(4), "image")


def _one_input(
    path: files.PathLike, kind: str, choices: Sequence[Tensor], options: ImageOptions, chip: str
) -> Inputs:
    if kind == "image":
        return _images([path], choices, options, chip)
    if kind == "raw":
        return Inputs(tuple(_raw_arrays(path, [[tensor] for tensor in choices])))
    return Inputs(tuple([arrays.read_npy(path)] if kind == "npy" else _named_arrays(path, choices[:1])))


def _named_arrays(path: files.PathLike, tensors: Sequence[Tensor]) -> list[Array]:
    """As in `model_runner`, an only array needs no particular name, and arrays to spare are ignored."""
    stored = arrays.read_npz(path, [tensor.name for tensor in tensors])
    found = []
    for tensor in tensors:
        array = next(iter(stored.values())) if len(stored) == len(tensors) == 1 else stored.get(tensor.name)
        if array is None:
            nearest = difflib.get_close_matches(tensor.name, stored, n=1)
            hint = f" (the nearest is {nearest[0]!r})" if nearest else ""
            raise InputError(f"{path} has no array {tensor.name!r}{hint}; the inputs are {describe(tensors)}")
        found.append(array)
    return found


def _raw_arrays(path: files.PathLike, choices: Sequence[Sequence[Tensor]]) -> list[Array]:
    data = arrays.read_bytes(path)
    for tensors in choices:
        if arrays.raw_size(tensors) == len(data):
            return arrays.split_raw(data, tensors)
    sizes = "; or ".join(f"{arrays.raw_size(tensors):,} for {describe(tensors)}" for tensors in choices)
    raise InputError(f"{path} has {len(data):,} bytes, but the net takes {sizes}")


def _images(
    paths: Sequence[files.PathLike], choices: Sequence[Tensor], options: ImageOptions, chip: str
) -> Inputs:
    from tpuhal_run.images import image_tensor

    offers = [(tensor, find_contract(tensor, options)) for tensor in choices]
    tensor, contract = min(offers, key=lambda offer: _room(offer[1].batch, len(paths)))
    if contract.batch < len(paths):
        most = max(contract.batch for _, contract in offers)
        raise InputError(f"got {len(paths)} images for a batch of {most}; `tpuhal eval` runs any number")
    return Inputs((image_tensor(paths, tensor, contract, options, chip),), len(paths), contract.notes)


def _room(batch: int, images: int) -> float:
    return batch - images if batch >= images else math.inf
