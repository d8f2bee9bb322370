"""The preload plan: every address that a stage uses, as a checked place in one of its regions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

from tpuhal.errors import AccessError, FormatError, UnsupportedError
from tpuhal.formats import DynamicSubnet, Region, RegionKind, Stage, StaticSubnet, StoreMode, Tensor
from tpuhal.hal import CommandEngine, Device, DeviceTensor
from tpuhal.isa import AddressUse, Command, Program
from tpuhal.messages import naming
from tpuhal.numerics import round_up
from tpuhal.runtime.arguments import interleave
from tpuhal.runtime.regions import locate, regions_to_allocate

_MIDDLE_ALIGNMENT = 128

Decoded = list[tuple[Command, Sequence[AddressUse]]]


@attrs.frozen(kw_only=True)
class PlanEntry:
    """An address that a command or a tensor holds: `size` bytes at `offset` in `region`.

    `size` is 0 where data decides it. `refresh` says whether the place may differ from launch to launch.
    `subnet` is None for the stage's own inputs and outputs.
    """

    user: Command | Tensor
    subnet: int | None
    region: Region
    offset: int
    size: int
    writes: bool
    refresh: bool = False

    @property
    def kind(self) -> RegionKind:
        return self.region.kind

    @property
    def address(self) -> int:
        return self.region.address + self.offset

    def overlaps(self, other: "PlanEntry") -> bool:
        return (
            self.region is other.region
            and self.offset < other.offset + (other.size or 1)
            and other.offset < self.offset + (self.size or 1)
        )


@attrs.frozen(kw_only=True)
class PreloadPlan:
    """What a stage needs from a device. `regions` each take a buffer, and `tasks` counts the commands.

    `movable` holds the inputs and outputs that commands can use in a caller's buffer, with no copy. They are
    keyed by position, the inputs first. `middle_buffers` gives the bytes of the middle block that each 2N or
    4N input and output of a dynamic subnet takes.
    """

    entries: tuple[PlanEntry, ...] = attrs.field(repr=False)
    regions: tuple[Region, ...]
    movable: Mapping[int, PlanEntry] = attrs.field(repr=False, hash=False)
    tasks: int
    cores: int
    middle_buffers: Mapping[str, slice] = attrs.field(factory=dict, repr=False, hash=False)

    @property
    def weight_bytes(self) -> int:
        return sum(region.size for region in self.regions if region.kind is RegionKind.WEIGHTS)

    @property
    def middle_bytes(self) -> int:
        return max((part.stop for part in self.middle_buffers.values()), default=0)

    @property
    def workspace_bytes(self) -> int:
        return sum(region.size for region in self.regions) - self.weight_bytes + self.middle_bytes


def make_plan(
    stage: Stage, device: Device, known: dict[Program, Decoded], *, resident_weights: bool
) -> PreloadPlan:
    """`known` gathers the programs that have been decoded, because an LLM's blocks all have the same."""
    static = {n: subnet for n, subnet in enumerate(stage.subnets) if isinstance(subnet, StaticSubnet)}
    if (cores := _cores(stage)) > device.chip.cores:
        raise UnsupportedError(f"it needs {cores:,} cores, and {device.chip.name} has {device.chip.cores}")

    decoded: dict[int, Decoded] = {}
    for index, subnet in static.items():
        with naming(f"subnet {index}"):
            program = Program(attrs.evolve(s, data=bytes(s.data)) for s in subnet.program.streams)
            if program not in known:
                known[program] = list(_decode(program, device.engine))
            decoded[index] = known[program]
    regions = regions_to_allocate(stage, [uses for pairs in decoded.values() for _, uses in pairs if uses])

    entries = list(_tensor_entries(stage.inputs, stage.outputs, None, regions))
    for index, part in enumerate(stage.subnets):
        with naming(f"subnet {index}"):
            entries += _tensor_entries(part.inputs, part.outputs, index, regions, is_static=index in static)
            entries += _command_entries(decoded.get(index, ()), index, regions)
    tasks = sum(map(len, decoded.values()))
    return complete_plan(stage, regions, entries, tasks, resident_weights=resident_weights)


def complete_plan(
    stage: Stage, regions: tuple[Region, ...], entries: list[PlanEntry], tasks: int, *, resident_weights: bool
) -> PreloadPlan:
    """The plan with these entries, and all that follows from them."""
    movable = _movable(stage, entries)
    for position, entry in enumerate(entries):
        in_moving_weights = entry.kind is RegionKind.WEIGHTS and not resident_weights
        if in_moving_weights or any(entry.overlaps(tensor) for tensor in movable.values()):
            entries[position] = attrs.evolve(entry, refresh=True)
    static = all(isinstance(subnet, StaticSubnet) for subnet in stage.subnets)
    return PreloadPlan(
        entries=tuple(entries),
        regions=regions,
        movable=movable,
        tasks=tasks,
        cores=_cores(stage),
        middle_buffers={} if static else _middle_buffers(stage),
    )


def stored_bytes(tensor: Tensor) -> int:
    return DeviceTensor.size_of(tensor.dtype, tensor.shape, interleave=interleave(tensor))


def _cores(stage: Stage) -> int:
    programs = [subnet.program for subnet in stage.subnets if isinstance(subnet, StaticSubnet)]
    return max([1, stage.cores, *(program.cores for program in programs)])


def _tensor_entries(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    subnet: int | None,
    regions: Sequence[Region],
    *,
    is_static: bool = False,
) -> Iterator[PlanEntry]:
    for position, tensor in enumerate([*inputs, *outputs]):
        with naming(f"tensor {tensor.name!r}"):
            _check_store_mode(tensor)
            size = stored_bytes(tensor)
            if tensor.address is None or not size:
                continue
            region, offset = locate(regions, tensor.address, size)
            # The runtime writes a stage's inputs, and a subnet its outputs.
            writes = (position < len(inputs)) == (subnet is None)
            if writes and region.kind is RegionKind.WEIGHTS:
                if not is_static:
                    raise FormatError("it would be written among the weights")
                writes = False  # It hands a weight on. Its commands' writes are checked on their own.
        yield PlanEntry(user=tensor, subnet=subnet, region=region, offset=offset, size=size, writes=writes)


def _check_store_mode(tensor: Tensor) -> None:
    if tensor.store_mode is not StoreMode.N1 and (
        tensor.dtype.bits * interleave(tensor) != 32 or not tensor.shape
    ):
        raise UnsupportedError(
            "a net takes 1N tensors, 16-bit 2N batches and 8-bit 4N batches, "
            f"not {interleave(tensor)}N {tensor.dtype}"
        )
    if tensor.extra.get("pad_h"):
        raise UnsupportedError("the firmware would add rows of padding to it, which is not supported")


def _middle_buffers(stage: Stage) -> dict[str, slice]:
    """A dynamic subnet works in its caller's memory, so a tensor that is not 1N needs a converted copy."""
    at_addresses = {
        tensor.name
        for subnet in stage.subnets
        if not isinstance(subnet, DynamicSubnet)
        for tensor in (*subnet.inputs, *subnet.outputs)
    }
    buffers, end = dict[str, slice](), 0
    for tensor in (*stage.inputs, *stage.outputs):
        if tensor.store_mode is not StoreMode.N1 and tensor.name not in (*at_addresses, *buffers):
            start, end = end, end + round_up(stored_bytes(tensor), _MIDDLE_ALIGNMENT)
            buffers[tensor.name] = slice(start, end)
    return buffers


def _decode(program: Program, engine: CommandEngine) -> Iterator[tuple[Command, Sequence[AddressUse]]]:
    for command in engine.decode(program):
        with naming(command):
            uses = engine.addresses(command)
        yield command, uses


def _command_entries(
    commands: Iterable[tuple[Command, Sequence[AddressUse]]], subnet: int, regions: Sequence[Region]
) -> Iterator[PlanEntry]:
    for command, uses in commands:
        for use in uses:
            with naming(command):
                region, offset = locate(regions, use.address, use.size)
                if use.writes and region.kind is RegionKind.WEIGHTS:
                    raise AccessError(f"it writes to the weights, at offset {offset:,}")
            yield PlanEntry(
                user=command, subnet=subnet, region=region, offset=offset, size=use.size, writes=use.writes
            )


def _movable(stage: Stage, entries: Sequence[PlanEntry]) -> dict[int, PlanEntry]:
    """The inputs and outputs that a user's buffer may stand in for.

    Such a tensor lies in an IO region, and no access straddles its edge. An input must also never be
    written, and nothing is known of what a dynamic subnet touches.
    """
    if any(isinstance(subnet, DynamicSubnet) for subnet in stage.subnets):
        return {}
    io_regions = [region for region in stage.regions if region.kind is RegionKind.IO]
    movable = {}
    for position, tensor in enumerate([*stage.inputs, *stage.outputs]):
        own = next((entry for entry in entries if entry.user is tensor and entry.subnet is None), None)
        if own is None or not any(region.address <= own.address < region.end for region in io_regions):
            continue
        others = [entry for entry in entries if entry is not own and entry.overlaps(own)]
        inside = all(entry.subnet is not None and _holds(own, entry) for entry in others)
        if inside and not (position < len(stage.inputs) and any(entry.writes for entry in others)):
            movable[position] = own
    return movable


def _holds(tensor: PlanEntry, entry: PlanEntry) -> bool:
    return tensor.address <= entry.address and entry.address + entry.size <= tensor.address + tensor.size
