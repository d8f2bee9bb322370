"""A simulated BM1684X or BM1688."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cache
from typing import cast

from tpuhal.errors import InputError
from tpuhal.hal import Device, Emitter, HostMemory, KernelModule
from tpuhal.isa import Command, Layout
from tpuhal.numerics import Array
from tpuhal.sim import Op, Order, SimulatedEngine
from tpuhal_bm168x.dynamic.kernel_module import DynamicKernelModule
from tpuhal_bm168x.emitter import Bm168xEmitter
from tpuhal_bm168x.isa.chips import GLOBAL_BASE, Bm168xChip
from tpuhal_bm168x.isa.engine import Bm168xEngine
from tpuhal_bm168x.sim import ordering
from tpuhal_bm168x.sim.core import Core
from tpuhal_bm168x.sim.lowering import lower
from tpuhal_bm168x.sim.operands import Operation
from tpuhal_bm168x.sim.system import Registers, register_states


class Bm168xSimulatedEngine(SimulatedEngine, Bm168xEngine):
    def __init__(self, chip: Bm168xChip, memory: HostMemory, *, order: Order, seed: int) -> None:
        SimulatedEngine.__init__(self, chip, memory, order=order, seed=seed)
        Bm168xEngine.__init__(self, chip)
        self.cores = [Core(chip, memory, index) for index in range(chip.cores)]

    def waits(self, commands: Sequence[Command]) -> Sequence[Collection[int]]:
        return ordering.waits(commands)

    def contexts(self, commands: Sequence[Command]) -> Sequence[Hashable]:
        return register_states(commands)

    def identity(self, command: Command) -> Hashable:
        return command.engine, int.from_bytes(command.data, "little") & ~_id_bits(command.layout)

    def lower(self, command: Command, core: int, context: Hashable) -> Iterable[Op]:
        return lower(Operation(command, self.cores[core], dict(cast(Registers, context))))


class Bm168xSimulator(Device):
    """`memory` is global memory's size in bytes. `order` and `seed` pick among commands that are ready."""

    memory: HostMemory
    engine: Bm168xSimulatedEngine

    def __init__(
        self, chip: Bm168xChip, *, order: Order = "alternate", seed: int = 0, memory: int | None = None
    ) -> None:
        if memory is not None and not (isinstance(memory, int) and 0 < memory <= chip.global_bytes):
            raise InputError(f"memory must be 1 to {chip.global_bytes:,} bytes, not {memory!r}")
        shared = HostMemory(memory or chip.global_bytes, base=GLOBAL_BASE)
        super().__init__(chip, shared, Bm168xSimulatedEngine(chip, shared, order=order, seed=seed))

    def load_module(self, firmware: bytes | memoryview = b"") -> KernelModule:
        return DynamicKernelModule(self)

    def emitter(self) -> Emitter:
        return Bm168xEmitter(self.engine.chip)

    def local_memory(self, core: int = 0) -> Array:
        return self.on_chip_memories(core)["local"]

    def on_chip_memories(self, core: int = 0) -> dict[str, Array]:
        """A core's live memories by space, as uint8 [lanes or 1, bytes]."""
        with self.hold([core]):
            found = self.engine.cores[core]
            return {
                "local": found.local.data,
                **{space: each.data[None] for space, each in found.flat.items()},
            }


@cache
def _id_bits(layout: Layout) -> int:
    ids = [field for name, field in layout.fields.items() if name in ("cmd_id", "cmd_id_dep")]
    return sum(field.insert(0, field.values[-1]) for field in ids)
