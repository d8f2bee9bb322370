"""A chip's commands with their meaning."""

from collections.abc import Hashable, Iterable, Sequence
from typing import cast

from tpuhal.hal import DynamicLaunch, LayerWork, Release
from tpuhal.isa import Command
from tpuhal.numerics import DType
from tpuhal.sim import Core, Op, SimulatedInstructionSet
from tpuhal_bm168x.isa.chips import CHIPS
from tpuhal_bm168x.isa.commands import Bm168xInstructionSet
from tpuhal_bm168x.isa.instructions import mask
from tpuhal_bm168x.sim.lowering import lower
from tpuhal_bm168x.sim.operands import Operation
from tpuhal_bm168x.sim.static_tables import static_tables
from tpuhal_bm168x.sim.system import Registers, register_states


class LoweredInstructionSet(Bm168xInstructionSet, SimulatedInstructionSet):
    """The instruction set that simulators run, and that tools ask what a command touches."""

    @property
    def unwritten_word(self) -> int:
        # Some compiled models read bytes that they never wrote, so their results depend on this.
        return 0xDEADBEEF

    @property
    def keeps_plans(self) -> bool:
        return CHIPS.get(self.chip.name) is self.chip

    def contexts(self, commands: Sequence[Command]) -> Sequence[Hashable]:
        return register_states(commands)

    def identity(self, command: Command) -> Hashable:
        return command.engine, int.from_bytes(command.data, "little") & ~mask(command.layout, "id", "wait_id")

    def lower(self, command: Command, core: Core, context: Hashable) -> Iterable[Op]:
        return lower(Operation(self.chip, command, core, dict(cast(Registers, context))))

    def preload(self, core: Core) -> None:
        tables = static_tables(self.chip)
        core.data("static")[0, : tables.size] = tables

    def dynamic_types(self, ir: bytes, inputs: int, outputs: int) -> Sequence[DType]:
        from tpuhal_bm168x.dynamic.ir import read_graph

        return [layer.outputs[0].dtype for layer in read_graph(ir, inputs, outputs).layers if layer.outputs]

    def dynamic_work(self, launch: DynamicLaunch, release: Release | None) -> Sequence[LayerWork]:
        from tpuhal_bm168x.dynamic.interpreter import Interpreter

        return Interpreter(launch, CHIPS[self.chip.name], release, []).count(launch)

    def describe_dynamic(self, ir: bytes, inputs: int, outputs: int, release: Release | None) -> str:
        from tpuhal_bm168x.dynamic.listing import describe

        return describe(ir, inputs, outputs, release)
