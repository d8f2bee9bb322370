"""The command engine: decodes, relocates and executes a chip's commands."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import attrs

from tpuhal.errors import InputError
from tpuhal.hal.addresses import AddressMap
from tpuhal.hal.observer import Observer
from tpuhal.isa import AddressUse, Command, Program
from tpuhal.messages import naming


@attrs.define(eq=False)
class Executable:
    """A converted program, ready to run many times: its core i runs on `cores[i]`. Backends extend it."""

    program: Program
    cores: tuple[int, ...]


class CommandEngine(ABC):
    """The path of a program is `convert`, `prepare` once, then `execute` any number of times."""

    @abstractmethod
    def decode(self, program: Program) -> list[Command]:
        """Every command, stream by stream."""

    @abstractmethod
    def encode(self, commands: Sequence[Command]) -> Program:
        """The program that holds these commands, each on its core and engine."""

    def frame(self, data: bytes) -> Program:
        """The program in a raw command buffer, for a chip whose commands name their engine."""
        raise InputError("this chip's commands do not name their engine: pass a tpuhal.isa.Program")

    @abstractmethod
    def addresses(self, command: Command) -> Sequence[AddressUse]:
        """The global addresses that a command holds."""

    @abstractmethod
    def region_address(self, index: int) -> int:
        """The compiled address at which `bases[index]` of `Device.submit` starts."""

    def fix_gdma_addr(self, address: int, regions: AddressMap) -> int:
        """The physical address of a compiled one."""
        return regions.resolve(address)

    @abstractmethod
    def convert_cmd(self, command: Command, regions: AddressMap) -> bytes:
        """The command's bytes, with each global address passed through `fix_gdma_addr`."""

    def convert(self, program: Program, commands: Iterable[Command], regions: AddressMap) -> Program:
        """`program` with these of its unconverted commands converted: all, or only those that moved."""
        drafts: dict[int, bytearray] = {}
        for command in commands:
            with naming(command):
                data = self.convert_cmd(command, regions)
            if command.stream not in drafts:
                drafts[command.stream] = bytearray(program.streams[command.stream].data)
            drafts[command.stream][command.offset : command.offset + len(data)] = data
        return Program(
            attrs.evolve(stream, data=bytes(drafts[index])) if index in drafts else stream
            for index, stream in enumerate(program.streams)
        )

    def prepare(
        self, program: Program, cores: tuple[int, ...], *, previous: Executable | None = None
    ) -> Executable:
        """Do once what every run of a converted program would repeat.

        `previous` is the same program with other addresses; its work may be reused, and it stays valid.
        """
        return Executable(program, cores)

    @abstractmethod
    def execute(self, executable: Executable, *, observers: Sequence[Observer] = ()) -> None:
        """Run to the end. The caller holds the cores."""
