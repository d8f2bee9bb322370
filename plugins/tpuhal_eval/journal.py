"""The results so far, a JSON line each, from which an interrupted evaluation resumes."""

import json
from contextlib import suppress
from pathlib import Path

import attrs

from tpuhal import InputError, files
from tpuhal_eval.report import Result

_FORMAT = {"format": "tpuhal eval journal", "version": 1}


class Journal:
    """A result holds for as long as its input keeps its place, size and time of change."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self._path = path
        self._results: dict[str, Result] = {}
        header = json.dumps({**_FORMAT, "setup": fingerprint})
        with files.reporting("read", path):
            text = files.read_text(path) if path.exists() else ""
        if not text:
            files.write_bytes(path, header.encode())
            return
        first, *lines = text.split("\n")
        if first != header:
            raise InputError(f"{path} is not a journal of this model and these options; name another file")
        for line in lines:
            with suppress(ValueError, TypeError):  # a line that a kill cut short
                key, fields = json.loads(line)
                self._results[key] = Result(**fields)

    def find(self, key: str | None) -> Result | None:
        return self._results.get(key or "")

    def add(self, key: str | None, result: Result) -> None:
        """Failures are left out, to be tried again."""
        if key is not None and result.error is None:
            with files.reporting("write", self._path), self._path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps([key, attrs.asdict(result)]))


def input_key(path: Path) -> str | None:
    try:
        facts = path.stat()
    except (OSError, ValueError):
        return None
    return f"{facts.st_size} {facts.st_mtime_ns} {path.absolute()}"
