"""BM1684's commands with their meaning."""

from collections.abc import Hashable, Iterable, Sequence

from tpuhal import UnsupportedError
from tpuhal.hal import Release
from tpuhal.isa import Command
from tpuhal.numerics import DType
from tpuhal.sim import Core, Op, SimulatedInstructionSet
from tpuhal_bm1684.isa.chip import GDMA
from tpuhal_bm1684.isa.commands import Bm1684InstructionSet
from tpuhal_bm1684.isa.layouts import ALL_LANES
from tpuhal_bm1684.sim import arithmetic, functions, products, transfers
from tpuhal_bm1684.sim.operation import Operation
from tpuhal_bm1684.sim.tables import TABLES_START, tables

_TIU_LOWERINGS = {**arithmetic.LOWERINGS, **functions.LOWERINGS, **products.LOWERINGS}

SIMULATED = frozenset({*_TIU_LOWERINGS, *transfers.LOWERINGS})
"""The names of the instructions that run."""


class LoweredInstructionSet(Bm1684InstructionSet, SimulatedInstructionSet):
    """The instruction set that the simulator runs, and that tools ask what a command touches."""

    @property
    def unwritten_word(self) -> int:
        # Some compiled models read a bias that they never loaded, so their results depend on this.
        return 0xDEADBEEF

    @property
    def keeps_plans(self) -> bool:
        return True

    def identity(self, command: Command) -> Hashable:
        return command.engine, command.layout.patch(command.data, {"id": 0, "wait_id": 0})

    def lower(self, command: Command, core: Core, context: Hashable) -> Iterable[Op]:
        if command.name not in SIMULATED:
            raise UnsupportedError("the simulator lacks this instruction")
        if command["lane_mask"] != ALL_LANES:
            raise UnsupportedError("leaving lanes out is not supported")
        if any(value for name, value in command.fields.items() if name.endswith(("_h_shift", "_w_shift"))):
            raise UnsupportedError("repeating rows or columns by a shift is not supported")
        if command.engine == GDMA:
            return transfers.LOWERINGS[command.name](command, core)
        return _TIU_LOWERINGS[command.name](Operation(command, core))

    def preload(self, core: Core) -> None:
        core.data("l2")[0, TABLES_START : TABLES_START + tables().size] = tables()

    def dynamic_types(self, ir: bytes, inputs: int, outputs: int) -> Sequence[DType]:
        from tpuhal_bm1684.dynamic.ir import read_graph

        return [layer.dtype for layer in read_graph(bytes(ir), inputs, outputs).layers]

    def describe_dynamic(self, ir: bytes, inputs: int, outputs: int, release: Release | None) -> str:
        from tpuhal_bm1684.dynamic.listing import describe

        return describe(ir, inputs, outputs)
