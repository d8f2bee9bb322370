"""Keeps a replay's plan on disk, and runs it in a later process without lowering its commands.

A plan's slots are described by what they are: an allocation, an on-chip memory, scratch, or constants. Only
commands with a step that runs in Python are lowered again, and the plan is bound to their arrays.
"""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from tpuhal import disk_cache
from tpuhal.hal import HostMemory
from tpuhal.isa import Command
from tpuhal.numerics import Array, DType
from tpuhal.sim.axis import stepped
from tpuhal.sim.core import Core
from tpuhal.sim.fingerprint import Decode, Fingerprint
from tpuhal.sim.memories import address_of, is_scratch, owner
from tpuhal.sim.native import plan_file
from tpuhal.sim.native.binding import BoundPlan
from tpuhal.sim.native.plan import Plan
from tpuhal.sim.replay import Executor, LoweredCommand, PureHostOp, Replay, evaluate_op, redo_sums
from tpuhal.sim.view import Block, View

_MOST_CONSTANT_BYTES = 1 << 24


@attrs.frozen(kw_only=True)
class Setting:
    """Where a program is about to run. `lower` takes a command's position."""

    fingerprint: Fingerprint
    commands: Decode
    memory: HostMemory
    cores: Sequence[Core]
    executor: Executor
    lower: Callable[[int], LoweredCommand]


def keep(replay: Replay, order: Sequence[int], setting: Setting) -> None:
    """Write the plan of a replay, whose steps are the commands at the positions in `order`."""
    assert replay.plan is not None
    memories, starts = replay.plan.memories, setting.fingerprint.starts
    slots = {id(memory): slot for slot, memory in enumerate(memories)}
    firsts = {lowered: at for at, (_, lowered) in reversed(list(zip(order, replay.steps, strict=True)))}
    positions = {id(command): position for position, command in enumerate(setting.commands())}

    def allocation(start: int) -> list[int]:
        return [starts.index(start)] if start in starts else [start, setting.memory.locate(start, 1)[1].size]

    def place(data: Array) -> tuple[int, int] | None:
        slot = slots.get(id(owner(data)))
        return None if slot is None else (slot, address_of(data) - address_of(owner(data)))

    ops, in_python = {}, {lowered for _, lowered in replay.steps if lowered.pure}
    for number, (command, lowered, index) in enumerate(replay.ops):
        tasks = replay.tasks(number)
        sums = next((task.redo for task in tasks or () if task.redo), None)
        if tasks is None:
            in_python.add(lowered)
        if tasks is None or sums:
            layout = sums and (place(sums.block.data), sums.offset, [(a.size, a.step) for a in sums.axes])
            ops[number] = positions[id(command)], firsts[lowered], index, layout

    allocations = {start: data for lowered in firsts for start, data in lowered.allocations.items()}
    kinds: dict[int, Any] = {id(data): ("global", allocation(start)) for start, data in allocations.items()}
    for number, core in enumerate(setting.cores):
        kinds |= {id(owner(core.data(space))): ("chip", number, space) for space in core.spaces}
    own = (block for lowered in in_python for block in lowered.own_blocks() if block.space == "host")
    kinds |= {id(owner(block.data)): ("own",) for block in own}
    described = [
        kinds.get(id(memory), ("scratch" if is_scratch(memory) else "constant", memory.nbytes))
        for memory in memories
    ]
    constants = [memory for memory, kind in zip(memories, described, strict=True) if kind[0] == "constant"]
    if sum(each.nbytes for each in constants) > _MOST_CONSTANT_BYTES:
        return
    notes = {
        "slots": described,
        "used": list(map(allocation, allocations)),
        "written": list(map(allocation, replay.written)),
        "ops": list(ops.items()),
        "blocks": [
            (at, [place(block.data) for block in lowered.own_blocks()]) for lowered, at in firsts.items()
        ],
        "in_python": sorted(firsts[lowered] for lowered in in_python),
    }
    data = plan_file.encode(
        replay.plan.plan, notes, b"".join(each.ravel("K").tobytes() for each in constants)
    )
    disk_cache.write(disk_cache.PLANS, setting.fingerprint.name, data)
    setting.fingerprint.keep()


class _Misfit(Exception):
    """Raised for a plan that does not fit the memory as it is now."""


def restore(data: bytes, setting: Setting) -> "KeptReplay | None":
    """The replay that `keep` wrote under this fingerprint, if it can run here."""
    decoded = plan_file.decode(data, setting.executor.target)
    try:
        return decoded and KeptReplay(setting, *decoded)
    except _Misfit:
        return None


class KeptReplay:
    """A replay from a plan on disk. `allocations` holds the global memory that it uses, by address."""

    def __init__(self, setting: Setting, plan: Plan, notes: dict[str, Any], constants: bytes) -> None:
        self._setting, self._ops, self._places = setting, dict(notes["ops"]), dict(notes["blocks"])
        self.allocations = dict(map(self._allocation, notes["used"]))
        self._written = {self._allocation(each)[0] for each in notes["written"]}
        self._kinds = notes["slots"]
        self._memories = self._slot_memories(constants)
        self._lowered: dict[int, LoweredCommand] = {}
        self._hoisted: list[tuple[Command, PureHostOp]] = [
            (setting.commands()[position], pure)
            for position in notes["in_python"]
            for pure in self._lower(position).pure
            if self._written.isdisjoint(pure.sources)
        ]
        if len(self._memories) < len(self._kinds):
            raise _Misfit
        self._plan = BoundPlan(plan, [self._memories[slot] for slot in range(len(self._kinds))])

    def run(self) -> None:
        for command, pure in self._hoisted:
            pure.refresh(command, self._setting.memory)
        for start in self._written:
            self._setting.memory.touch(start)
        self._plan.run(self._evaluate, self._redo)

    def _allocation(self, description: Sequence[int]) -> tuple[int, Array]:
        """It is one of the fingerprint's, by number, or else has an address and a size."""
        starts, (first, *size) = self._setting.fingerprint.starts, description
        start = first if size else starts[first]
        data = self._setting.memory.allocation(start)
        if data is None or (size and (size != [data.size] or start in starts)):
            raise _Misfit
        return start, data

    def _slot_memories(self, constants: bytes) -> dict[int, Array]:
        memories, start, scratches = {}, 0, 0
        for slot, kind in enumerate(self._kinds):
            match kind:
                case "global", description:
                    memories[slot] = self._allocation(description)[1]
                case "chip", core, space:
                    memories[slot] = owner(self._setting.cores[core].data(space))
                case "scratch", size:
                    memories[slot] = self._setting.executor.kept_scratch(scratches, size)
                    scratches += 1
                case "constant", size:
                    memories[slot] = np.frombuffer(constants, np.uint8, size, start).copy()
                    start += size
        return memories

    def _lower(self, position: int) -> LoweredCommand:
        if position not in self._lowered:
            lowered = self._setting.lower(position)
            for block, place in zip(lowered.own_blocks(), self._places[position], strict=True):
                if place:
                    self._join(block, *place)
            self._lowered[position] = lowered
        return self._lowered[position]

    def _join(self, block: Block, slot: int, offset: int) -> None:
        """Make a new block and the plan agree on where its bytes are."""
        if self._kinds[slot][0] != "own":
            block.data = self._memories[slot][offset : offset + block.size]
        elif address_of(block.data) - offset != address_of(
            self._memories.setdefault(slot, owner(block.data))
        ):
            raise _Misfit

    def _evaluate(self, number: int) -> None:
        position, first, index, _ = self._ops[number]
        evaluate_op(self._setting.commands()[position], self._lower(first).ops[index])

    def _redo(self, number: int) -> None:
        _, first, index, ((slot, start), offset, axes) = self._ops[number]
        block = Block("scratch", self._memories[slot].size, self._memories[slot])
        sums = View(block, start + offset, DType.F32, [stepped(size, step or 0) for size, step in axes])
        redo_sums(self._lower(first).ops[index], sums)
