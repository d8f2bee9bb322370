"""Reading and writing model files, in whichever registered format fits."""

import mmap
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import attrs

from tpuhal import files, limits, registry
from tpuhal.errors import FileError, FormatError, InputError
from tpuhal.formats.blobs import require_length
from tpuhal.formats.checks import check_expansion, check_file
from tpuhal.formats.model import Blob, ModelFile
from tpuhal.messages import naming

Decrypt = Callable[[bytes], bytes]
Source = files.PathLike | bytes | bytearray | memoryview

_CONTEXT_MODEL = "compilation.bmodel"
# A mapping holds a file descriptor, which small files are not worth.
_MAP_FROM_BYTES = 1 << 20


@attrs.frozen(kw_only=True)
class ModelFormat:
    """A file format, for the `tpuhal_model_formats` hook.

    `read` takes a whole file that starts with one of `magics`, and the user's decrypt callback if any.
    `write` gives a file's bytes in pieces.
    """

    name: str
    magics: tuple[bytes, ...]
    read: Callable[[memoryview, Decrypt | None], ModelFile]
    write: Callable[[ModelFile], Iterable[Blob]] | None = None


def read(source: Source, *, decrypt: Decrypt | None = None) -> ModelFile:
    """Read a model from a path, bytes or a context directory. Its first bytes tell the format.

    `decrypt` maps each encrypted part of a bmodel to its clear bytes.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        return _parse(memoryview(bytes(source)), decrypt)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a model is read from a path or bytes, not from {type(source).__name__}")
    path = _model_path(Path(source))
    data = _contents(path)
    with naming(path):
        return _parse(data, decrypt)


def encode(file: ModelFile) -> bytes:
    """The bytes of a model file in the format `file.format`."""
    return b"".join(_pieces(file))


def write(file: ModelFile, path: files.PathLike) -> None:
    """Save a model in the format `file.format`. A failure leaves what was at `path` whole."""
    pieces = _pieces(file)
    with files.replacing(path) as stream:
        stream.writelines(pieces)


def _formats() -> Mapping[str, ModelFormat]:
    return registry.table("tpuhal_model_formats", registry.by_name)


def _pieces(file: ModelFile) -> Iterable[Blob]:
    writers = {name: format.write for name, format in _formats().items() if format.write}
    if file.format not in writers:
        raise InputError(f"cannot write the format {file.format!r}; choose from {', '.join(writers)}")
    return writers[file.format](check_file(file))


def _model_path(path: Path) -> Path:
    with files.reporting("read", path):
        if not path.is_dir():
            return path
        if not (path / _CONTEXT_MODEL).exists():
            raise FileError(f"{path} is a folder without {_CONTEXT_MODEL}; name the model file itself")
    return path / _CONTEXT_MODEL


def _contents(path: Path) -> memoryview:
    with files.reporting("read", path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise FileError(f"cannot read {path}: it is not a regular file")
        limits.check(f"the size of {path}", status.st_size, limits.FILE_BYTES)
        with path.open("rb") as stream:
            if status.st_size < _MAP_FROM_BYTES:
                return memoryview(stream.read())
            return memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))


def _parse(data: memoryview, decrypt: Decrypt | None) -> ModelFile:
    head = bytes(data[:512])
    if not head:
        raise FormatError("the file is empty")
    for format in _formats().values():
        for magic in format.magics:
            if magic.startswith(head[: len(magic)]):
                require_length(data, len(magic), exact=False)
                file = check_file(format.read(data, decrypt))
                check_expansion(file, len(data))
                return file
    raise FormatError(_describe_stranger(head))


def _describe_stranger(head: bytes) -> str:
    """Say what a file is, for the things that commonly arrive in a model's place."""
    if head.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer, not the model; fetch the model with `git lfs pull`"
    if any(tag in head.lower() for tag in (b"<!doctype html", b"<html")):
        return "this is an HTML page, not the model; download the raw file instead"
    expected = " or ".join(f"a {name} ({format.magics[0].hex(' ')})" for name, format in _formats().items())
    return f"this is not a compiled model: it starts with {head[:8].hex(' ')}, unlike {expected}"
