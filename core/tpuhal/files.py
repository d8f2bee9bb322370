"""File access whose failures are tpuhal errors, and whose writes are atomic."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tpuhal.errors import FileError, InputError

PathLike = str | os.PathLike[str]


@contextmanager
def reporting(action: str, path: PathLike) -> Iterator[None]:
    """Turn an operating-system or text-decoding failure into a FileError about `path`."""
    if "\0" in str(path):
        raise InputError(f"cannot {action} {str(path)[:80]!r}: a path cannot hold a null character")
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot {action} {path}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise FileError(f"cannot {action} {path}: it is not UTF-8 text; save it as UTF-8") from error


def read_text(path: PathLike) -> str:
    with reporting("read", path):
        text = Path(path).read_text(encoding="utf-8-sig")
    if "\0" in text:  # as in UTF-16 without its mark
        raise FileError(f"cannot read {path}: it is not UTF-8 text; save it as UTF-8")
    return text


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once the block has succeeded."""
    with reporting("write", path):
        target = Path(os.path.realpath(path))
        draft = target.parent / f".tpuhal-{os.urandom(8).hex()}.tmp"
        if target.exists() and not target.is_file():
            raise FileError(f"cannot write {path}: it is not a regular file")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_bytes(path: PathLike, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def cache_folder() -> Path | None:
    """Where compiled code is kept, or None for a user with no home folder."""
    import platformdirs

    if chosen := os.environ.get("TPUHAL_CACHE"):
        return Path(chosen)
    try:
        folder = Path(platformdirs.user_cache_dir("tpuhal"))
    except RuntimeError:
        return None
    # With no home, "~" stays as it is, and would name a folder in the working one.
    return folder if folder.is_absolute() else None
