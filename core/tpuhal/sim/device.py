"""A simulated chip."""

from tpuhal.hal import Device, HostMemory
from tpuhal.numerics import Array
from tpuhal.sim.engine import SimulatedEngine
from tpuhal.sim.instruction_set import SimulatedInstructionSet
from tpuhal.sim.schedule import Order


class Simulator(Device):
    """A device that runs an instruction set's micro-ops, as numpy or as compiled code.

    `order` and `seed` pick among the commands that are ready. Extend it to offer an emitter or firmware.
    """

    memory: HostMemory

    def __init__(
        self,
        instruction_set: SimulatedInstructionSet,
        memory: HostMemory,
        *,
        order: Order = "alternate",
        seed: int = 0,
    ) -> None:
        engine = SimulatedEngine(instruction_set, memory, order=order, seed=seed)
        super().__init__(instruction_set.chip, memory, engine)
        self._start = engine.start

    def local_memory(self, core: int = 0) -> Array:
        return self.on_chip_memory("local", core)

    def on_chip_memory(self, name: str, core: int = 0) -> Array:
        with self.hold([core]):
            return self._start(core).data(self.chip.memory(name).name)
