"""Reading and writing model files, in whichever registered format fits."""

import os
import stat
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

from tpuhal import files, limits, registry
from tpuhal.errors import FileError, FormatError, InputError
from tpuhal.formats import undo_journal
from tpuhal.formats.blobs import require_length
from tpuhal.formats.checks import check_expansion, check_file
from tpuhal.formats.file_format import Decrypt, ModelFormat
from tpuhal.formats.model import Blob, ModelFile
from tpuhal.formats.provenance import damage, refuse_to_drop_fields
from tpuhal.hal.host_memory import blank_pages
from tpuhal.messages import naming

Source = files.PathLike | bytes | bytearray | memoryview

_CONTEXT_MODEL = "compilation.bmodel"
_HEAD_BYTES = 512


def read(source: Source, *, decrypt: Decrypt | None = None) -> ModelFile:
    """Read a model from a path, bytes or a context directory. Its first bytes tell the format.

    `decrypt` maps each encrypted part of a bmodel to its clear bytes.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        return parse(memoryview(bytes(source)), decrypt)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a model is read from a path or bytes, not from {type(source).__name__}")
    path = model_path(Path(source))
    data = _contents(path)
    with naming(path):
        return parse(data, decrypt)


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
    check_file(file)
    writers = {name: format.write for name, format in _formats().items() if format.write}
    if file.format not in writers:
        raise InputError(f"cannot write the format {file.format!r}; choose from {', '.join(writers)}")
    refuse_to_drop_fields(file)
    for fault in damage(file):  # The new file may get fresh digests, which would hide it.
        warnings.warn(f"in the file that this model was read from, {fault}", stacklevel=3)
    return writers[file.format](file)


def model_path(path: Path) -> Path:
    with files.reporting("read", path):
        if not path.is_dir():
            return path
        if not (path / _CONTEXT_MODEL).exists():
            raise FileError(f"{path} is a folder without {_CONTEXT_MODEL}; name the model file itself")
    return path / _CONTEXT_MODEL


def _contents(path: Path) -> memoryview:
    """The whole file, copied: a mapping would change, or crash us, when the file is overwritten."""
    with files.reporting("read", path):
        if not stat.S_ISREG(path.stat().st_mode):
            raise FileError(f"cannot read {path}: it is not a regular file")
        with path.open("rb") as stream:
            before = os.fstat(stream.fileno())
            limits.check(f"the size of {path}", before.st_size, limits.FILE_BYTES)
            head = stream.read(_HEAD_BYTES)
            undone = undo_journal.old_bytes(path, head) if head.startswith(undo_journal.MARK) else []
            with naming(path):
                _format_of(undone[-1][1] if undone else head)  # A large stranger is not worth reading.
            stream.seek(0)
            try:
                data = memoryview(blank_pages(before.st_size))
            except (OSError, MemoryError):
                raise FileError(
                    f"cannot read {path}: its {before.st_size:,} bytes do not fit in memory"
                ) from None
            size, after = stream.readinto(data), os.fstat(stream.fileno())
    if (size, after.st_size, after.st_mtime_ns) != (before.st_size, before.st_size, before.st_mtime_ns):
        raise FileError(f"cannot read {path}: it changed while it was being read; try again")
    for offset, old in undone:  # An edit in place was interrupted.
        if offset + len(old) > len(data):
            raise FileError(f"cannot read {path}: it has been cut short since a change to it was interrupted")
        data[offset : offset + len(old)] = old
    return data.toreadonly()


def _format_of(head: bytes) -> ModelFormat:
    """The format of a file that starts with these bytes."""
    if not head:
        raise FormatError("the file is empty")
    for format in _formats().values():
        for magic in format.magics:
            if magic.startswith(head[: len(magic)]):
                require_length(head, len(magic), exact=False)
                return format
    raise FormatError(_describe_stranger(head))


def parse(data: memoryview, decrypt: Decrypt | None) -> ModelFile:
    file = check_file(_format_of(bytes(data[:_HEAD_BYTES])).read(data, decrypt))
    check_expansion(file, len(data))
    return file


def _describe_stranger(head: bytes) -> str:
    """Say what a file is, for the things that commonly arrive in a model's place."""
    if head.startswith(undo_journal.MARK):
        return "a change to this file was interrupted; read it by its path, with its journal beside it"
    if head[4:].startswith(b'{"backends"'):
        return (
            "this is a bmodel for the BM1880 in bmtap2's obsolete JSON layout; compile it again with tpu-mlir"
        )
    if head.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer, not the model; fetch the model with `git lfs pull`"
    if any(tag in head.lower() for tag in (b"<!doctype html", b"<html")):
        return "this is an HTML page, not the model; download the raw file instead"
    expected = " or ".join(f"a {name} ({format.magics[0].hex(' ')})" for name, format in _formats().items())
    return f"this is not a compiled model: it starts with {head[:8].hex(' ')}, unlike {expected}"
