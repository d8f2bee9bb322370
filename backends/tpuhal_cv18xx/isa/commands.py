"""Decoding, encoding, relocation, waits and timing: all but the meaning of commands."""

from collections.abc import Collection, Mapping, Sequence

from tpuhal import AccessError, InputError
from tpuhal.formats import Stage
from tpuhal.formats.layers import Layer, LayerNaming
from tpuhal.hal import AddressMap, InstructionSet
from tpuhal.isa import AddressUse, Command, Program, Stream
from tpuhal_cv18xx.isa import ordering, records, transfers
from tpuhal_cv18xx.isa.chips import Variant
from tpuhal_cv18xx.isa.instructions import TDMA
from tpuhal_cv18xx.isa.timing import chip_timing

BASE_REGISTERS = 8


class Cv18xxInstructionSet(InstructionSet, LayerNaming):
    """A chip's commands, without their meaning.

    A compiled address is base register << 40 | offset. A converted command holds physical addresses,
    and selects register 0, which is taken to be zero.
    """

    def __init__(self, variant: Variant) -> None:
        super().__init__(variant.chip)
        self.variant, self.timing = variant, chip_timing(self.chip)

    def decode(self, program: Program) -> list[Command]:
        return records.decode(self.variant, program)

    def encode(self, commands: Sequence[Command]) -> Program:
        return records.encode(self.variant, commands)

    def frame(self, data: bytes) -> Program:
        return Program([Stream("", data)])

    def waits(self, commands: Sequence[Command]) -> Sequence[Collection[int]]:
        return ordering.waits(commands)

    def name_layers(self, stage: Stage, programs: Mapping[int, Sequence[Command]]) -> list[Layer]:
        from tpuhal_cv18xx.layers.labelled import labelled_layers

        return labelled_layers(stage, programs, self) if stage.tensors else []

    def region_address(self, index: int) -> int:
        if index >= BASE_REGISTERS:
            raise InputError(f"{self.variant.name} has {BASE_REGISTERS} base registers; pass no more bases")
        return index << transfers.OFFSET_BITS

    def addresses(self, command: Command) -> Sequence[AddressUse]:
        if command.engine != TDMA:
            return ()
        return [
            AddressUse(f"{side}_addr", self._compiled_address(command, side), side == "dst", size)
            for side, size in transfers.global_sizes(command)
        ]

    def convert_cmd(self, command: Command, regions: AddressMap) -> bytes:
        if command.engine != TDMA:
            return command.data
        changes = {}
        for side, _ in transfers.global_sizes(command):
            changes[f"{side}_addr"] = self.fix_gdma_addr(self._compiled_address(command, side), regions)
            changes[f"{side}_base"] = 0
        return command.layout.patch(command.data, changes)

    def _compiled_address(self, command: Command, side: transfers.Side) -> int:
        address, start = command.get(f"{side}_addr"), self.variant.dram_start
        if address < start:
            raise AccessError(f"{side}_addr is {address:#x}, but global memory starts at {start:#x}")
        return self.region_address(command.get(f"{side}_base")) + address - start
