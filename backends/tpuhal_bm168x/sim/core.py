"""The memories that one core's commands reach."""

from tpuhal.hal import HostMemory
from tpuhal.numerics import DType
from tpuhal.sim import LocalMemory, StaticMemory, View, global_view
from tpuhal.sim.memories import Strides
from tpuhal.sim.view import Shape
from tpuhal_bm168x.isa.chips import Bm168xChip, Space
from tpuhal_bm168x.sim.static_tables import static_tables


class Core:
    def __init__(self, chip: Bm168xChip, memory: HostMemory, index: int) -> None:
        self.chip, self.memory = chip, memory
        self.local = LocalMemory(chip.lanes, chip.lane_bytes, index)
        self.flat = {
            space: StaticMemory(size, index, 0 if space == "static" else start)
            for space, (start, size) in chip.windows.items()
            if space != "local"
        }
        tables = static_tables(chip)
        self.flat["static"].data[: tables.size] = tables

    def view(self, space: Space, address: int, dtype: DType, shape: Shape, strides: Strides) -> View:
        """In local memory the second axis is dealt over the lanes."""
        if space == "global":
            return global_view(self.memory, address, dtype, shape, strides)
        if space == "local":
            assert strides is not None
            return self.local.view(address, dtype, shape, strides)
        return self.flat[space].view(address, dtype, shape, strides)

    def lanes(self, start: int, stop: int) -> View:
        """The same range of bytes in every lane."""
        return self.local.view(start, DType.U8, (self.chip.lanes, stop - start), (0, 1), lane_axis=0)
