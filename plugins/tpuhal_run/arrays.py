"""Arrays in files: npy, npz, and the vendor's .dat, which is raw tensors end to end."""

import io
import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from tpuhal import Error, InputError, files, limits
from tpuhal.formats import Tensor
from tpuhal.numerics import Array, DType
from tpuhal.numerics.conversions import unpack_nibbles
from tpuhal_run.input_file import InputFile


def read_npy(file: InputFile) -> Array:
    with _reading(file):
        return _typed(np.load(io.BytesIO(file.data), allow_pickle=False))


def read_npz(file: InputFile, names: Sequence[str]) -> dict[str, Array | None]:
    """Every key of the file, with the arrays of `names`, or with its only array."""
    with _reading(file), zipfile.ZipFile(io.BytesIO(file.data)) as archive:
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


def split_raw(data: bytes | memoryview, tensors: Sequence[Tensor]) -> list[Array]:
    """The tensors that lie at the start of `data`, which must hold `raw_size(tensors)` bytes."""
    stream = io.BytesIO(data)
    return [_from_raw(stream.read(raw_size([tensor])), tensor) for tensor in tensors]


def _from_raw(data: bytes, tensor: Tensor) -> Array:
    values = np.frombuffer(data, tensor.dtype.numpy)
    if tensor.dtype.bits == 4:
        values = unpack_nibbles(values, math.prod(tensor.shape))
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
def _reading(file: InputFile) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # numpy, zipfile and zlib raise a dozen kinds on damaged files
        raise InputError(f"cannot read {file.name} as an {file.kind} file: {error}") from error
