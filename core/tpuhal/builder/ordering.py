"""Numbers commands, and derives what each must wait for from the local memory that it reads and writes.

Only the DMA engine reaches global memory, and an engine runs its commands in order, so that needs no waits.
"""

from collections.abc import Sequence

import numpy as np

from tpuhal import limits
from tpuhal.errors import InputError
from tpuhal.hal import Emitter, LocalTensor
from tpuhal.isa import Command


class _Engine:
    """The latest id in this group, and for each vector of a lane the last id to write it or to use it."""

    def __init__(self, vectors: int) -> None:
        self.last_id = 0
        self.written, self.used = np.zeros((2, vectors), np.int32)


class CommandList:
    def __init__(self, emitter: Emitter) -> None:
        self._emitter, self._chip = emitter, emitter.chip
        self._commands: list[Command] = []
        self._group = 0
        self._engines = self._idle_engines()

    def append(self, command: Command, reads: Sequence[LocalTensor], writes: Sequence[LocalTensor]) -> None:
        if command.engine not in self._engines:
            raise InputError(f"{self._chip.name} has no engine {command.engine!r}")
        limits.check("the number of commands", len(self._commands) + 1, limits.COMMANDS)
        own = self._engines[command.engine]
        own_id, wait_id = own.last_id + 1, 0
        read, written = ([self._vectors(tensor) for tensor in tensors] for tensors in (reads, writes))
        for other in self._engines.values():
            if other is not own:
                hazards = [*(other.written[part] for part in read), *(other.used[part] for part in written)]
                wait_id = max((int(ids.max()) for ids in hazards), default=0)
        self._commands.append(self._stamped(command, own_id, wait_id))
        own.last_id = own_id
        for part in (*read, *written):
            own.used[part] = own_id
        for part in written:
            own.written[part] = own_id
        if own_id == self._emitter.last_id:
            self._commands += self._ending()
            self._group += 1
            self._engines = self._idle_engines()

    def finished(self) -> list[Command]:
        started = any(engine.last_id for engine in self._engines.values())
        return [*self._commands, *(self._ending() if started else ())]

    def _ending(self) -> list[Command]:
        ends = self._emitter.end_of_group()
        return [self._stamped(end, self._engines[end.engine].last_id + 1, 0) for end in ends]

    def _stamped(self, command: Command, own_id: int, wait_id: int) -> Command:
        data = self._emitter.stamp(command, own_id, wait_id)
        return Command(command.name, command.engine, command.layout, data, command.core, group=self._group)

    def _vectors(self, tensor: LocalTensor) -> slice:
        unit = self._chip.vector_bytes
        return slice(tensor.address // unit, (tensor.address + tensor.size) // unit)

    def _idle_engines(self) -> dict[str, _Engine]:
        return {
            name: _Engine(self._chip.lane_bytes // self._chip.vector_bytes) for name in self._chip.engines
        }
