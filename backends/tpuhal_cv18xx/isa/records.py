"""Command buffers: records of an 8-byte header and one descriptor, for both engines in one stream."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from tpuhal import CommandError, InputError, UnsupportedError, limits
from tpuhal.isa import Command, Layout, Program, Stream
from tpuhal_cv18xx.isa.chips import VARIANTS, Variant
from tpuhal_cv18xx.isa.instructions import TDMA, TIU, Instruction

_HEADER = struct.Struct("<BBB5x")
_ENGINE_IDS = {TIU: 0, TDMA: 2}
_ENGINES = {number: engine for engine, number in _ENGINE_IDS.items()}
_CPU_ENGINE = 1


def decode(variant: Variant, program: Program) -> list[Command]:
    commands: list[Command] = []
    counts = dict.fromkeys(_ENGINE_IDS, 0)
    layouts = {engine: variant.layout(engine) for engine in _ENGINE_IDS}
    for number, stream in enumerate(program.streams):
        if stream.engine or stream.core:
            raise InputError(f'{variant.name} takes framed command buffers: streams of engine "" on core 0')
        for engine, offset, data in _records(variant, stream.data):
            name = _identify(variant, engine, data, counts[engine]).name
            commands.append(Command(name, engine, layouts[engine], data, 0, counts[engine], number, offset))
            counts[engine] += 1
            limits.check("the number of commands", len(commands), limits.COMMANDS)
    return commands


def encode(variant: Variant, commands: Iterable[Command]) -> Program:
    records = (
        _HEADER.pack(variant.magic, len(command.data), _ENGINE_IDS[command.engine]) + command.data
        for command in commands
    )
    return Program([Stream("", b"".join(records))])


def assemble(variant: Variant, name: str, fields: Mapping[str, int]) -> Command:
    """An instruction with these field values, and its layout's defaults for the rest."""
    for instruction in variant.instructions:
        if instruction.name == name:
            layout = variant.layout(instruction.engine)
            return Command(name, instruction.engine, layout, layout.encode({**instruction.opcode, **fields}))
    raise UnsupportedError(f"{variant.name} has no instruction {name}")


def without_ids(command: Command) -> int:
    """A command's bits, but for its ids and its layer number. A long model repeats these many times."""
    return int.from_bytes(command.data, "little") & ~mask(command.layout, "id", "wait_id", "layer_id")


@cache
def mask(layout: Layout, *names: str) -> int:
    """The bits of those of these fields that a layout has."""
    return sum(field.insert(0, field.values[-1]) for field in filter(None, map(layout.find, names)))


def _records(variant: Variant, data: bytes) -> Iterator[tuple[str, int, bytes]]:
    """The engine, the offset and the bytes of each descriptor."""
    position, sizes = 0, {engine: variant.layout(engine).size for engine in _ENGINE_IDS}
    while position < len(data):
        where = f"the record at byte {position} of the command buffer"
        if position + _HEADER.size > len(data):
            raise CommandError(f"{where} is cut short")
        magic, size, engine_id = _HEADER.unpack_from(data, position)
        if magic != variant.magic:
            owner = "".join(
                f", which is {other.name}'s" for other in VARIANTS.values() if other.magic == magic
            )
            raise CommandError(
                f"{where} has magic {magic:#x}{owner}; {variant.name} takes {variant.magic:#x}"
            )
        start = position + _HEADER.size
        position = start + size
        if position > len(data):
            raise CommandError(f"{where} is cut short")
        # Records for the CPU carry nothing for the TPU, and the vendor's runtime drops them too.
        if engine_id & 15 == _CPU_ENGINE:
            continue
        engine = _ENGINES.get(engine_id & 15)
        if engine is None:
            raise CommandError(f"{where} is for engine {engine_id & 15}; the TIU is 0 and the TDMA is 2")
        if size != sizes[engine]:
            raise CommandError(f"{where} holds {size} bytes, but a {engine} command takes {sizes[engine]}")
        yield engine, start, bytes(data[start:position])


def _identify(variant: Variant, engine: str, data: bytes, index: int) -> Instruction:
    bits = int.from_bytes(data, "little")
    patterns = _patterns(variant, engine)
    for opcode_bits, value, instruction in patterns:
        if bits & opcode_bits == value:
            return instruction
    unknown = Command("", engine, variant.layout(engine), data)
    names = dict.fromkeys(name for *_, instruction in patterns for name in instruction.opcode)
    opcode = ", ".join(f"{name} = {unknown[name]}" for name in names)
    raise CommandError(f"{engine} command {index}: {variant.name} has no instruction with {opcode}")


@cache
def _patterns(variant: Variant, engine: str) -> list[tuple[int, int, Instruction]]:
    """Each instruction's opcode, as a mask and a value for the bits of a whole descriptor."""
    layout = variant.layout(engine)
    return [
        (mask(layout, *instruction.opcode), _bits(layout, instruction.opcode), instruction)
        for instruction in variant.instructions
        if instruction.engine == engine
    ]


def _bits(layout: Layout, values: Mapping[str, int]) -> int:
    return int.from_bytes(layout.patch(bytes(layout.size), values), "little")
