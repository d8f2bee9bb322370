"""The work of one command, CPU layer or dynamic subnet."""

import math
from collections.abc import Hashable, Sequence

from tpuhal.hal import Board, LayerWork, Step, Timing
from tpuhal_profile.records import Work

# A host's instructions for each element of a layer's inputs and outputs, by a word in the layer's kind.
# They are counted from plain loops in C, and no board has confirmed them.
_CPU_INSTRUCTIONS = {"quant": 5, "softmax": 25}
_OTHER_CPU_INSTRUCTIONS = 10

# Firmware makes the same kind of commands as the compiler, whose products keep this share of the units busy.
_DYNAMIC_UTILIZATION = 0.6


def command_costs(steps: Sequence[Step], timing: Timing | None) -> list[tuple[Work, int]]:
    """Each command's work if no other core is in its way, and the cycles for which it holds the memory."""
    known: dict[Hashable, tuple[Work, int]] = {}
    found = []
    for step in steps:
        # Steps that repeat a command share one tuple of accesses.
        key = (step.command.name, step.macs, id(step.accesses)) if step.accesses else id(step)
        if key not in known:
            cycles, memory = (timing.cycles(step), timing.memory_cycles(step)) if timing else (None, 0)
            known[key] = _command_work(step, cycles), math.ceil(memory)
        found.append(known[key])
    return found


def lasting(work: Work, cycles: int) -> Work:
    """A command's work, in the time that it really gets."""
    return Work(
        commands=1,
        macs=work.macs,
        dma_read_bytes=work.dma_read_bytes,
        dma_written_bytes=work.dma_written_bytes,
        estimated_cycles=None if work.estimated_cycles is None else cycles,
    )


def _command_work(step: Step, cycles: int | None) -> Work:
    if not step.knows_accesses:
        return Work(commands=1, macs=None, dma_read_bytes=None, dma_written_bytes=None, estimated_cycles=None)
    moved = [0, 0]
    for access in step.accesses:
        if access.space == "global":
            moved[access.writes] += step.bytes_moved(access)
    read, written = moved
    return Work(
        commands=1, macs=step.macs, dma_read_bytes=read, dma_written_bytes=written, estimated_cycles=cycles
    )


def cpu_layer_work(kind: str, elements: int, board: Board | None) -> Work:
    """Without a board, the host takes an instruction for each of the TPU's cycles."""
    each = next((count for word, count in _CPU_INSTRUCTIONS.items() if word in kind), _OTHER_CPU_INSTRUCTIONS)
    return Work(commands=1, estimated_cycles=board.host_cycles(elements * each) if board else elements * each)


def dynamic_subnet_work(layers: Sequence[LayerWork], timing: Timing | None, cores: int) -> Work:
    """Within a layer, transfers and computing overlap."""
    cycles = sum(max(dynamic_layer_cycles(layer, timing, cores)) for layer in layers) if timing else None
    return Work(
        commands=1,
        macs=sum(layer.macs for layer in layers),
        dma_read_bytes=sum(layer.read_bytes for layer in layers),
        dma_written_bytes=sum(layer.written_bytes for layer in layers),
        estimated_cycles=cycles,
    )


def dynamic_layer_cycles(layer: LayerWork, timing: Timing, cores: int) -> tuple[int, int]:
    """The cycles of a layer's computing, and those of its transfers."""
    products = layer.macs / timing.products_per_cycle(layer.dtype) / _DYNAMIC_UTILIZATION
    vectors = layer.dtype.nbytes(layer.elements) / (timing.chip.lanes * timing.chip.vector_bytes)
    moving = sum(
        timing.dma_latency + size / min(rate * cores, timing.memory_rate)
        for size, rate in ((layer.read_bytes, timing.read_rate), (layer.written_bytes, timing.write_rate))
        if size
    )
    return math.ceil((products + vectors) / cores), math.ceil(moving)
