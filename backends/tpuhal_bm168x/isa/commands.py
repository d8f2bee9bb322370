"""What a simulator and a card share: decoding, encoding, relocation, waits and timing."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from tpuhal import Error, FormatError, limits
from tpuhal.hal import AddressMap, InstructionSet, naming
from tpuhal.isa import AddressUse, Command, Program, Stream
from tpuhal.numerics import round_up
from tpuhal_bm168x.isa import ordering
from tpuhal_bm168x.isa.chips import TIU, Bm168xChip
from tpuhal_bm168x.isa.instructions import instruction_set
from tpuhal_bm168x.isa.transfers import tiles

_STREAM_ALIGNMENT = 128


class Bm168xInstructionSet(InstructionSet):
    """A chip's commands, without their meaning."""

    chip: Bm168xChip

    def __init__(self, chip: Bm168xChip) -> None:
        super().__init__(chip)
        self.instructions, self.timing = instruction_set(chip), chip.timing(chip=chip)

    def decode(self, program: Program) -> list[Command]:
        commands: list[Command] = []
        counts: dict[tuple[int, str], int] = {}
        for number, stream in enumerate(program.streams):
            first = counts.get((stream.core, stream.engine), 0)
            found = list(self._decode_stream(stream, number, first))
            counts[stream.core, stream.engine] = first + len(found)
            commands += found
            limits.check("the number of commands", len(commands), limits.COMMANDS)
        return commands

    def _decode_stream(self, stream: Stream, number: int, first: int) -> Iterator[Command]:
        self.chip.engine(stream.engine)
        data = bytes(stream.data)
        end = len(data.rstrip(b"\0"))
        offset, index = 0, first
        while offset < end if stream.count is None else index - first < stream.count:
            if offset >= len(data):
                raise FormatError(
                    f"a {stream.engine} stream has {index - first:,} of its {stream.count:,} commands"
                )
            try:
                name, layout = self.instructions.identify(stream.engine, data, offset)
            except Error:  # Entering `naming` for every command would slow decoding down.
                with naming(f"{stream.engine} command {index}"):
                    raise
            code = data[offset : offset + layout.size]
            yield Command(name, stream.engine, layout, code, stream.core, index, number, offset, stream.group)
            offset += layout.size
            index += 1

    def encode(self, commands: Sequence[Command]) -> Program:
        parts: dict[tuple[int, int, str], list[bytes]] = {}
        for command in commands:
            parts.setdefault((command.core, command.group, command.engine), []).append(command.data)
        return Program(
            Stream(engine, _padded(b"".join(codes)), core, group, len(codes))
            for (core, group, engine), codes in parts.items()
        )

    def addresses(self, command: Command) -> Sequence[AddressUse]:
        return () if command.engine == TIU else list(_addresses(self.chip, command))

    def waits(self, commands: Sequence[Command]) -> Sequence[Collection[int]]:
        return ordering.waits(commands)

    def locate(self, address: int) -> tuple[str, int]:
        l2 = self.chip.addressing.starts.get("l2")
        if l2 is not None and 0 <= address - l2 < self.chip.memory("l2").size:
            return "l2", address - l2
        return "global", address

    def region_address(self, index: int) -> int:
        return self.chip.region_address(index)

    def convert_cmd(self, command: Command, regions: AddressMap) -> bytes:
        moved = {
            use.field: self.chip.dma_address("global", self.fix_gdma_addr(use.address, regions))
            for use in self.addresses(command)
        }
        return command.layout.patch(command.data, moved) if moved else command.data


@lru_cache(maxsize=4096)  # A command is asked at load, and again whenever it is converted.
def _addresses(chip: Bm168xChip, command: Command) -> Sequence[AddressUse]:
    written = ("dst", "meta") if command.name.startswith("dma.compress") else ("dst",)
    return tuple(
        AddressUse(f"{operand}_addr", tile.address, operand in written, 0 if tile.sparse else tile.extent)
        for operand, tile in tiles(chip, command).items()
        if tile.space == "global"
    )


def _padded(data: bytes) -> bytes:
    return data.ljust(round_up(len(data), _STREAM_ALIGNMENT), b"\0")
