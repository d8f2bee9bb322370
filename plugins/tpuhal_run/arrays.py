"""Arrays in files: npy, npz, and the vendor's .dat, which is raw tensors end to end."""

import io
import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tpuhal import Error, InputError, files, limits
from tpuhal.formats import Tensor
from tpuhal.numerics import Array, DType


def read_npy(path: files.PathLike) -> Array:
    with _reading(path, "an npy"):
        return _typed(np.array(np.lib.format.open_memmap(path, mode="r")))  # type: ignore[no-untyped-call]


def read_npz(path: files.PathLike, names: Sequence[str]) -> dict[str, Array | None]:
    """Every key of the file, with the arrays of `names`, or with its only array."""
    with _reading(path, "an npz"), zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        return {
            key: _read_member(archive, member) if key in names or len(members) == 1 else None
            for key, member in members.items()
        }


def write_npz(path: files.PathLike, arrays: Mapping[str, Array]) -> None:
    """Like `numpy.savez`, but atomic, and for any names: savez keeps "file" for itself."""
    with files.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def raw_size(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.dtype.nbytes(math.prod(tensor.shape)) for tensor in tensors)


def read_bytes(path: files.PathLike) -> bytes:
    with files.reporting("read", path):
        return Path(path).read_bytes()


def split_raw(data: bytes, tensors: Sequence[Tensor]) -> list[Array]:
    """The tensors that lie at the start of `data`, which must hold `raw_size(tensors)` bytes."""
    stream = io.BytesIO(data)
    return [_from_raw(stream.read(raw_size([tensor])), tensor) for tensor in tensors]


def _from_raw(data: bytes, tensor: Tensor) -> Array:
    values = np.frombuffer(data, tensor.dtype.numpy)
    if tensor.dtype.bits == 4:
        values = np.stack([values << 4, values], axis=-1).ravel()[: math.prod(tensor.shape)] >> 4
    return values.reshape(tensor.shape)


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    limits.check(f"the size of array {member.filename!r}", member.file_size, limits.TENSOR_BYTES)
    with archive.open(member) as file:
        return _typed(np.lib.format.read_array(file, allow_pickle=False))


def _typed(array: Array) -> Array:
    """numpy saves bfloat16 as two opaque bytes."""
    if array.dtype == np.dtype("V2"):
        return array.view(DType.BF16.numpy)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


@contextmanager
def _reading(path: files.PathLike, kind: str) -> Iterator[None]:
    try:
        with files.reporting("read", path):
            yield
    except Error:
        raise
    except Exception as error:  # numpy, zipfile and zlib raise a dozen kinds on damaged files
        raise InputError(f"cannot read {path} as {kind} file: {error}") from error
