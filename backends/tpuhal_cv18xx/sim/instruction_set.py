"""A chip's commands with their meaning."""

from collections.abc import Callable, Hashable, Iterable, Mapping

from tpuhal.isa import Command
from tpuhal.sim import Core, Op, SimulatedInstructionSet
from tpuhal_cv18xx.isa.chips import VARIANTS, Variant
from tpuhal_cv18xx.isa.commands import Cv18xxInstructionSet
from tpuhal_cv18xx.isa.records import without_ids
from tpuhal_cv18xx.sim import arithmetic, pooling, products, transfers
from tpuhal_cv18xx.sim.decoded_streams import DecodedStreams
from tpuhal_cv18xx.sim.operation import Machine, Operation

LOWERINGS: Mapping[str, Callable[[Operation], Iterable[Op]]] = {
    **arithmetic.LOWERINGS,
    **pooling.LOWERINGS,
    **products.LOWERINGS,
    **transfers.LOWERINGS,
}


class LoweredInstructionSet(Cv18xxInstructionSet, SimulatedInstructionSet):
    """The instruction set that simulators run, and that tools ask what a command touches."""

    def __init__(self, variant: Variant) -> None:
        super().__init__(variant)
        self._streams = DecodedStreams()

    def identity(self, command: Command) -> Hashable:
        return command.engine, without_ids(command)

    @property
    def keeps_plans(self) -> bool:
        return VARIANTS.get(self.chip.name) is self.variant

    def lower(self, command: Command, core: Core, context: Hashable) -> Iterable[Op]:
        return LOWERINGS[command.name](Operation(command, Machine(self.variant, core, self._streams)))
