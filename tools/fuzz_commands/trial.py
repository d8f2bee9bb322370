"""Running a case on a machine, and saying how two results differ."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from fuzz_commands.case import Block, Case
from fuzz_commands.family import Machine
from tpuhal.isa import Command
from tpuhal.numerics import Array

_SHOWN = 4


def run(machine: Machine, case: Case) -> list[Array]:
    """What each block holds afterwards. The blocks are left as zeros again."""
    for block in case.blocks:
        machine.memories[block.memory][:, block.columns] = block.data
    try:
        machine.run(case.commands)
        return [machine.memories[block.memory][:, block.columns].copy() for block in case.blocks]
    finally:
        for block in case.blocks:
            machine.memories[block.memory][:, block.columns] = 0


def digest(parts: Iterable[Array | bytes]) -> str:
    return hashlib.sha256(b"".join(map(bytes, parts))).hexdigest()[:16]


def stray_write(machine: Machine) -> str | None:
    """Look through all memory for bytes written outside the cases' blocks, and clear them."""
    found = None
    for name, memory in machine.memories.items():
        if memory.view(np.uint64).max():
            row, offset = np.argwhere(memory)[0]
            found = f"{name} row {row} offset {offset:#x}"
            memory[:] = 0
    return found


def difference(case: Case, ours: Sequence[Array], theirs: Sequence[Array]) -> str | None:
    lines = [
        line
        for block, got, want in zip(case.blocks, ours, theirs, strict=True)
        if not np.array_equal(got, want)
        for line in _block_difference(case, block, got, want)
    ]
    return "\n".join(lines) or None


def describe(command: Command) -> str:
    """The name, the form, and the fields that differ from their defaults."""
    layout = command.layout
    fields = [
        f"{name}={value:#x}" if value > 0xFFF else f"{name}={value}"
        for name in layout.fields
        if (value := command[name]) != layout.defaults.get(name, 0)
    ]
    return f"{command.name} ({layout.name}) {' '.join(fields)}"


def _block_difference(case: Case, block: Block, got: Array, want: Array) -> list[str]:
    size = block.dtype.itemsize
    places = np.argwhere(got.view(f"u{size}") != want.view(f"u{size}"))
    lines = [f"{len(places)} {block.dtype} elements differ in {block.memory} from {block.start:#x}"]
    for row, index in places[:_SHOWN]:
        beside = ", ".join(
            _element(other, other.data, row, index)
            for other in case.blocks
            if row < len(other.data) and (index + 1) * other.dtype.itemsize <= other.data.shape[1]
        )
        lines.append(
            f"  row {row} element {index}: tpuhal {_element(block, got, row, index)}, "
            f"oracle {_element(block, want, row, index)}; each block began there with {beside}"
        )
    return lines


def _element(block: Block, data: Array, row: int, index: int) -> str:
    value = data[row].view(block.dtype.numpy)[index]
    bits = int.from_bytes(value.tobytes(), "little")
    return f"{float(value):.9g} ({bits:#x})" if block.dtype.is_float else str(value)
