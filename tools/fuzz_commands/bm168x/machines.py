"""Both simulators, with the same memories. Cases run on the last core."""

from collections.abc import Sequence

import attrs

from bm168x_oracle import Oracle
from fuzz_commands.bm168x.case import GLOBAL_BYTES, GLOBAL_REGION
from tpuhal.isa import Command
from tpuhal_bm168x.isa.chips import Bm168xChip
from tpuhal_bm168x.sim.device import Bm168xSimulator


class SimulatorMachine:
    def __init__(self, chip: Bm168xChip) -> None:
        self._device = device = Bm168xSimulator(chip)
        self._core = chip.cores - 1
        self._buffer = device.memory.allocate(GLOBAL_BYTES)
        shared = device.memory.view(self._buffer.address, GLOBAL_BYTES)
        on_chip = {each.name: device.on_chip_memory(each.name, self._core) for each in chip.memories}
        self.memories = {"global": shared[None], **on_chip}
        self.memories["local"][:] = self.memories["static"][:] = 0

    def run(self, commands: Sequence[Command]) -> None:
        program = self._device.engine.encode([attrs.evolve(each, core=self._core) for each in commands])
        self._device.submit(program, bases=[self._buffer] * (GLOBAL_REGION + 1))


class OracleMachine:
    def __init__(self, chip: Bm168xChip) -> None:
        self._oracle = Oracle(chip, GLOBAL_BYTES)
        self._core = chip.cores - 1
        self.memories = self._oracle.memories[self._core]
        self.memories["global"][:] = 0
        if chip.tagged:
            self._oracle.bind(GLOBAL_REGION, 0)

    def run(self, commands: Sequence[Command]) -> None:
        for command in commands:
            self._oracle.execute(command, self._core)
