"""How a bmodel's command groups map to a Program, in both directions."""

from collections.abc import Callable, Iterator
from typing import Any

from tpuhal import limits
from tpuhal.errors import FormatError, InputError
from tpuhal.formats.bmodel.schema import GROUPED_ENGINES, LISTED_ENGINES
from tpuhal.formats.flatbuffer import Table
from tpuhal.formats.model import Blob, Relocation, StaticSubnet
from tpuhal.isa import Program, Stream

# Keys of a subnet's `extra`: each core's lengths of lists, and byte counts that are not their blob's size.
_LIST_LENGTHS = "core_command_lengths"
_STATED_SIZES = "stated_command_sizes"


def read_commands(
    subnet: Table, shared: Iterator[Table], copy: Callable[[Blob], bytes]
) -> tuple[Program, tuple[Relocation, ...]]:
    """`shared` yields the stage's own groups, which hold the bytes where an old subnet has only counts."""
    streams: list[Stream] = []
    if cores := subnet.take("core_commands"):
        limits.check("the number of cores", len(cores), limits.CORES)
        groups = [core["gdma_tiu_commands"] for core in cores]
        lists = [{engine: core[f"{engine}_commands"] for engine in LISTED_ENGINES} for core in cores]
        subnet[_LIST_LENGTHS] = tuple({engine: len(blobs) for engine, blobs in c.items()} for c in lists)
        streams += [
            Stream(engine, copy(blob), core, index)
            for core, engines in enumerate(lists)
            for engine, blobs in engines.items()
            for index, blob in enumerate(blobs)
            if len(blob)
        ]
    else:
        pairs = [(own, next(shared, own)) for own in subnet.take("cmd_group")]
        groups = [[own if "binary_bdc" in own or "binary_gdma" in own else other for own, other in pairs]]

    relocations = []
    for core, tables in enumerate(groups):
        for index, group in enumerate(tables):
            streams += [
                _read_stream(subnet, group, engine, (core, index), copy) for engine in GROUPED_ENGINES
            ]
            relocations += [
                Relocation(core=core, group=index, position=position, tensor=tensor, offset=offset)
                for tensor, offset, position in group["reloc_entries"]
            ]
    limits.check("the number of commands", sum(stream.count or 0 for stream in streams), limits.COMMANDS)
    return Program(tuple(streams)), tuple(relocations)


def _read_stream(
    subnet: Table, group: Table, engine: str, place: tuple[int, int], copy: Callable[[Blob], bytes]
) -> Stream:
    prefix = GROUPED_ENGINES[engine]
    data, count = copy(group[f"binary_{prefix}"]), group[f"{prefix}_num"]
    if count > len(data):
        raise FormatError(f"a group claims {count:,} {engine} commands in {len(data):,} bytes")
    if (stated := group[f"{prefix}_cmd_byte"]) != len(data):
        subnet.setdefault(_STATED_SIZES, {})[engine, place, len(data)] = stated
    return Stream(engine, data, *place, count)


def command_fields(subnet: StaticSubnet, cores: int) -> dict[str, Any]:
    streams = {(stream.engine, stream.core, stream.group): stream for stream in subnet.program.streams}
    engines = {engine for engine, _, _ in streams}
    if len(streams) < len(subnet.program.streams):
        raise InputError("a bmodel holds one stream per engine, core and group")
    if unknown := engines - {*GROUPED_ENGINES, *LISTED_ENGINES}:
        raise InputError(f"a bmodel has no engine {min(unknown)!r}; it has {', '.join(GROUPED_ENGINES)}")
    lengths = subnet.extra.get(_LIST_LENGTHS, ())
    # A subnet that was read without per-core lists keeps that form, even in a stage of several cores.
    one_core = subnet.program.cores == 1 and (cores == 1 or "run_core" in subnet.extra)
    if one_core and not lengths and engines <= set(GROUPED_ENGINES):
        return {"cmd_group": _groups(subnet, 0)}

    tables = []
    for core in range(max(len(lengths) or cores, subnet.program.cores)):
        table: dict[str, Any] = {"gdma_tiu_commands": _groups(subnet, core)}
        for engine in LISTED_ENGINES:
            blobs = {s.group: s.data for s in streams.values() if (s.engine, s.core) == (engine, core)}
            length = max(max(blobs, default=-1) + 1, lengths[core][engine] if core < len(lengths) else 0)
            table[f"{engine}_commands"] = [blobs.get(index, b"") for index in range(length)] or None
        tables.append(table)
    return {"core_commands": tables}


def _groups(subnet: StaticSubnet, core: int) -> list[dict[str, Any]]:
    streams = [s for s in subnet.program.streams if s.core == core and s.engine in GROUPED_ENGINES]
    count = 1 + max((stream.group for stream in streams), default=-1)
    groups: list[dict[str, Any]] = [{"binary_bdc": b"", "binary_gdma": b""} for _ in range(count)]
    for stream in streams:
        if stream.count is None and stream.data:
            raise InputError(f"a bmodel needs each stream's count, which a {stream.engine} stream lacks")
        prefix, size = GROUPED_ENGINES[stream.engine], len(stream.data)
        stated = subnet.extra.get(_STATED_SIZES, {}).get((stream.engine, (core, stream.group), size), size)
        groups[stream.group] |= {
            f"{prefix}_num": stream.count,
            f"binary_{prefix}": stream.data,
            f"{prefix}_cmd_byte": stated,
        }
    for entry in subnet.relocations:
        if entry.core == core:
            if not 0 <= entry.group < count:
                raise InputError(f"a relocation is for group {entry.group}, but core {core} has {count}")
            entries = groups[entry.group].setdefault("reloc_entries", [])
            entries.append((entry.tensor, entry.offset, entry.position))
    return groups
