"""A simulated chip of the family."""

from typing import TYPE_CHECKING

from tpuhal.hal import HostMemory
from tpuhal.sim import Order, Simulator
from tpuhal_cv18xx.isa.chips import DRAM_BYTES, Variant
from tpuhal_cv18xx.sim.instruction_set import LoweredInstructionSet

if TYPE_CHECKING:
    from tpuhal.hal import Emitter


class Cv18xxSimulator(Simulator):
    """A simulator with `memory` bytes of global memory, or by default as much as the chip can have."""

    def __init__(
        self, variant: Variant, *, order: Order = "alternate", seed: int = 0, memory: int | None = None
    ) -> None:
        shared = HostMemory(DRAM_BYTES if memory is None else memory, base=variant.dram_start)
        super().__init__(LoweredInstructionSet(variant), shared, order=order, seed=seed)
        self._variant = variant

    def emitter(self) -> "Emitter":
        from tpuhal_cv18xx.emitter import Cv18xxEmitter

        return Cv18xxEmitter(self._variant)
