"""A simulated chip of the family."""

from typing import TYPE_CHECKING

from tpuhal import InputError
from tpuhal.hal import HostMemory, KernelModule
from tpuhal.sim import Order, Simulator
from tpuhal_bm168x.isa.chips import Bm168xChip
from tpuhal_bm168x.sim.firmware import SimulatedFirmware
from tpuhal_bm168x.sim.instruction_set import LoweredInstructionSet

if TYPE_CHECKING:
    from tpuhal.hal import Emitter


class Bm168xSimulator(Simulator):
    """A simulator with `memory` bytes of global memory, or by default as much as the chip can have."""

    chip: Bm168xChip

    def __init__(
        self, chip: Bm168xChip, *, order: Order = "alternate", seed: int = 0, memory: int | None = None
    ) -> None:
        scheme = chip.addressing
        if memory is not None and not (isinstance(memory, int) and 0 < memory <= scheme.global_bytes):
            raise InputError(f"memory must be 1 to {scheme.global_bytes:,} bytes, not {memory!r}")
        shared = HostMemory(memory or scheme.global_bytes, base=scheme.global_start)
        super().__init__(LoweredInstructionSet(chip), shared, order=order, seed=seed)

    def load_module(self, firmware: bytes | memoryview = b"") -> KernelModule:
        return SimulatedFirmware(self)

    def emitter(self) -> "Emitter":
        from tpuhal_bm168x.emitter import Bm168xEmitter

        return Bm168xEmitter(self.chip)
