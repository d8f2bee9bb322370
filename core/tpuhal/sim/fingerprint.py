"""Names a program's compiled plan by everything that the plan depends on."""

import hashlib
import io
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import attrs
import numpy as np

from tpuhal import disk_cache
from tpuhal.errors import AccessError
from tpuhal.hal import HostMemory, InstructionSet
from tpuhal.isa import Command, Program

Decode = Callable[[], list[Command]]
"""Gives a program's commands. A kept plan needs few of them or none, so they are decoded on first use."""


@attrs.frozen
class Fingerprint:
    """`name` is the same for programs that differ only in where their allocations lie.

    `starts` lists those allocations, in the order that the commands first use them. Finding them takes a
    while, so a fingerprint can be kept too, under a `shortcut` for just these bytes in just this memory.
    """

    name: str
    starts: tuple[int, ...]
    shortcut: str | None = None

    def keep(self) -> None:
        if self.shortcut:
            disk_cache.write(disk_cache.PLANS, self.shortcut, json.dumps([self.name, self.starts]).encode())


def fingerprint(
    instruction_set: InstructionSet, program: Program, decode: Decode, memory: HostMemory, settings: object
) -> Fingerprint | None:
    """`settings` is whatever else matters, and its repr must say all about it."""
    kind = type(instruction_set)
    if (version := _code_version(kind.__module__)) is None:
        return None
    context = version, kind.__qualname__, instruction_set.chip.name, settings
    streams = [(s.engine, s.core, s.group, s.count, len(s.data)) for s in program.streams]
    head = repr((context, streams, memory.extents)).encode()
    shortcut = "at-" + _hash([head, *(stream.data for stream in program.streams)])
    if kept := disk_cache.read(disk_cache.PLANS, shortcut):
        name, starts = json.loads(kept)
        return Fingerprint(name, tuple(starts))

    commands = decode()
    owners = [(command.engine, command.core, command.group, len(command.data)) for command in commands]
    parts, numbers = [repr((context, owners)).encode()], dict[int, int]()
    for command in commands:
        places = {}
        for use in instruction_set.addresses(command):
            try:
                start, data = memory.locate(use.address, 1)
            except AccessError:
                continue
            places[use.field] = numbers.setdefault(start, len(numbers)), data.size, command[use.field] - start
        code = command.layout.patch(command.data, dict.fromkeys(places, 0)) if places else command.data
        parts += (repr(places).encode(), code)
    return Fingerprint(_hash(parts), tuple(numbers), shortcut)


def _hash(parts: Sequence[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:40]


@cache
def _code_version(module: str) -> str | None:
    """A hash of the source of the core and of the module's package, or None if that cannot be read."""
    sources = [f"{sys.version}{np.__version__}".encode()]
    for package in ("tpuhal", module.partition(".")[0]):
        path = Path(getattr(sys.modules.get(package), "__file__", None) or "")
        try:
            sources += _sources(path.parent) if path.stem == "__init__" else [path.read_bytes()]
        except OSError:
            return None
    return _hash(sources)


def _sources(folder: Path | str) -> Iterator[bytes]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            with io.FileIO(entry.path) as source:  # Paths would double the time of hundreds of files.
                yield source.readall()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path)
