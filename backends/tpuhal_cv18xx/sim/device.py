"""A simulated CV18xx: its memories, and the engine that runs commands on them."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence

from tpuhal.hal import Device, Emitter, HostMemory
from tpuhal.isa import Command
from tpuhal.numerics import Array
from tpuhal.sim import LocalMemory, Op, Order, SimulatedEngine
from tpuhal_cv18xx.emitter import Cv18xxEmitter
from tpuhal_cv18xx.isa import ordering
from tpuhal_cv18xx.isa.chips import DRAM_BYTES, LANE_BYTES, Variant
from tpuhal_cv18xx.isa.engine import Cv18xxEngine
from tpuhal_cv18xx.sim import arithmetic, pooling, products, transfers
from tpuhal_cv18xx.sim.operation import Machine, Operation

LOWERINGS: Mapping[str, Callable[[Operation], Iterable[Op]]] = {
    **arithmetic.LOWERINGS,
    **pooling.LOWERINGS,
    **products.LOWERINGS,
    **transfers.LOWERINGS,
}


class _Engine(SimulatedEngine, Cv18xxEngine):
    def __init__(self, machine: Machine, order: Order, seed: int) -> None:
        super().__init__(machine.variant.chip, machine.memory, order=order, seed=seed)
        self.variant, self._machine = machine.variant, machine

    def waits(self, commands: Sequence[Command]) -> Sequence[Collection[int]]:
        return ordering.waits(commands)

    def identity(self, command: Command) -> Hashable:
        labels = dict.fromkeys((*ordering.ID_FIELDS[command.engine], "layer_id"), 0)
        return command.layout.patch(command.data, labels)

    def lower(self, command: Command, core: int, context: Hashable) -> Iterable[Op]:
        return LOWERINGS[command.name](Operation(command, self._machine))


class Cv18xxSimulator(Device):
    def __init__(
        self, variant: Variant, *, order: Order = "alternate", seed: int = 0, memory: int | None = None
    ) -> None:
        shared = HostMemory(DRAM_BYTES if memory is None else memory, base=variant.dram_start)
        self._variant, self._local = variant, LocalMemory(variant.lanes, LANE_BYTES)
        super().__init__(variant.chip, shared, _Engine(Machine(variant, shared, self._local), order, seed))

    def emitter(self) -> Emitter:
        return Cv18xxEmitter(self._variant)

    def local_memory(self, core: int = 0) -> Array:
        with self.hold([core]):
            return self._local.data
