"""The preload plan: every address that a stage uses, as a checked place in one of its regions."""

from collections.abc import Iterator, Sequence

import attrs

from tpuhal.errors import AccessError, Error, FormatError, UnsupportedError
from tpuhal.formats import DynamicSubnet, Region, RegionKind, Stage, StaticSubnet, StoreMode, Tensor
from tpuhal.hal import CommandEngine, Device, DeviceTensor
from tpuhal.isa import Command
from tpuhal.runtime.arguments import interleave
from tpuhal.runtime.site import name_place

_PAGE = 4096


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


@attrs.frozen(kw_only=True)
class PreloadPlan:
    """What a stage needs from a device. `regions` each take a buffer, and `tasks` counts the commands."""

    entries: tuple[PlanEntry, ...] = attrs.field(repr=False)
    regions: tuple[Region, ...]
    tasks: int
    cores: int

    @property
    def weight_bytes(self) -> int:
        return sum(region.size for region in self.regions if region.kind is RegionKind.WEIGHTS)

    @property
    def workspace_bytes(self) -> int:
        return sum(region.size for region in self.regions) - self.weight_bytes


@attrs.frozen(kw_only=True)
class Relocations:
    """What a launch needs of a plan, to convert again only the commands whose buffers moved.

    A slot is something that gets a buffer: first the `movable` tensors, then the plan's regions. A user's
    buffer may stand in for a movable tensor; they are keyed by position, the inputs first.
    `commands` are by subnet, then by slot.
    """

    movable: dict[int, PlanEntry]
    commands: dict[int, dict[int, list[Command]]]


def make_plan(stage: Stage, device: Device, *, resident_weights: bool) -> tuple[PreloadPlan, Relocations]:
    regions = _own_regions(stage)
    entries = [*_tensor_entries(stage.inputs, stage.outputs, None, regions, stage.dynamic)]
    tasks = 0
    for index, subnet in enumerate(stage.subnets):
        try:
            dynamic = isinstance(subnet, DynamicSubnet)
            entries += _tensor_entries(subnet.inputs, subnet.outputs, index, regions, dynamic)
            if isinstance(subnet, StaticSubnet):
                commands = device.engine.decode(subnet.program)
                tasks += len(commands)
                entries += _command_entries(commands, index, regions, device.engine)
        except Error as error:
            name_place(error, f"subnet {index}")
            raise

    programs = {
        n: subnet.program for n, subnet in enumerate(stage.subnets) if isinstance(subnet, StaticSubnet)
    }
    cores = max([1, stage.cores, *(program.cores for program in programs.values())])
    if cores > device.chip.cores:
        raise UnsupportedError(f"it needs {cores:,} cores, and {device.chip.name} has {device.chip.cores}")

    movable = _movable(stage, entries)
    by_slot: dict[int, dict[int, list[Command]]] = {index: {} for index in programs}
    for position, entry in enumerate(entries):
        slot = next((n for n, tensor in enumerate(movable.values()) if _overlap(entry, tensor)), None)
        if slot is not None or (entry.kind is RegionKind.WEIGHTS and not resident_weights):
            entries[position] = attrs.evolve(entry, refresh=True)
        if isinstance(entry.user, Command) and entry.subnet is not None:
            slot = len(movable) + regions.index(entry.region) if slot is None else slot
            by_slot[entry.subnet].setdefault(slot, []).append(entry.user)
    return (
        PreloadPlan(entries=tuple(entries), regions=regions, tasks=tasks, cores=cores),
        Relocations(movable=movable, commands=by_slot),
    )


def stored_bytes(tensor: Tensor) -> int:
    return DeviceTensor.size_of(tensor.dtype, tensor.shape, interleave=interleave(tensor))


def allocated_bytes(region: Region) -> int:
    """The driver allocates whole pages, and compiled commands do read past the end of an input."""
    return -(-region.size // _PAGE) * _PAGE if region.kind is RegionKind.IO else region.size


def _own_regions(stage: Stage) -> tuple[Region, ...]:
    """The regions that need memory of their own, those for inputs and outputs first, since they win."""
    others = [region for region in stage.regions if region.kind is not RegionKind.IO]
    io = [
        region
        for region in stage.regions
        if region.kind is RegionKind.IO
        and not any(other.address <= region.address and region.end <= other.end for other in others)
    ]
    return (*io, *others)


def _locate(regions: Sequence[Region], address: int, size: int) -> tuple[Region, int]:
    for region in regions:
        for start in (region.address, *region.aliases):
            offset = address - start
            if not 0 <= offset < region.size:
                continue
            if offset + size > allocated_bytes(region):
                raise AccessError(
                    f"{size:,} bytes at offset {offset:,} run past the end "
                    f"of the {region.kind.value} region, which has {region.size:,}"
                )
            return region, offset
    known = ", ".join(f"{region.kind.value} {region.address:#x} to {region.end:#x}" for region in regions)
    raise AccessError(f"address {address:#x} lies in none of the stage's regions ({known})")


def _tensor_entries(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    subnet: int | None,
    regions: Sequence[Region],
    dynamic: bool,
) -> Iterator[PlanEntry]:
    for position, tensor in enumerate([*inputs, *outputs]):
        try:
            _check_store_mode(tensor, dynamic)
            size = stored_bytes(tensor)
            if tensor.address is None or not size:
                continue
            region, offset = _locate(regions, tensor.address, size)
            # The runtime writes a stage's inputs, and a subnet its outputs.
            writes = (position < len(inputs)) == (subnet is None)
            if writes and region.kind is RegionKind.WEIGHTS:
                raise FormatError("it would be written among the weights")
        except Error as error:
            name_place(error, f"tensor {tensor.name!r}")
            raise
        yield PlanEntry(user=tensor, subnet=subnet, region=region, offset=offset, size=size, writes=writes)


def _check_store_mode(tensor: Tensor, dynamic: bool) -> None:
    if tensor.store_mode is StoreMode.N1:
        return
    if dynamic:
        raise UnsupportedError("a dynamic net's tensors must be 1N: other store modes need middle buffers")
    if tensor.store_mode is StoreMode.N2 or tensor.dtype.bits != 8 or not tensor.shape:
        raise UnsupportedError(
            f"a static net takes 1N tensors and 8-bit 4N batches, not {interleave(tensor)}N {tensor.dtype}"
        )


def _command_entries(
    commands: Sequence[Command], subnet: int, regions: Sequence[Region], engine: CommandEngine
) -> Iterator[PlanEntry]:
    for command in commands:
        try:
            for use in engine.addresses(command):
                region, offset = _locate(regions, use.address, use.size)
                if use.writes and region.kind is RegionKind.WEIGHTS:
                    raise AccessError(f"it writes to the weights, at offset {offset:,}")
                yield PlanEntry(
                    user=command,
                    subnet=subnet,
                    region=region,
                    offset=offset,
                    size=use.size,
                    writes=use.writes,
                )
        except Error as error:
            name_place(error, str(command))
            raise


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
        others = [entry for entry in entries if entry is not own and _overlap(entry, own)]
        inside = all(entry.subnet is not None and _holds(own, entry) for entry in others)
        if inside and not (position < len(stage.inputs) and any(entry.writes for entry in others)):
            movable[position] = own
    return movable


def _overlap(entry: PlanEntry, tensor: PlanEntry) -> bool:
    return entry.address < tensor.address + tensor.size and tensor.address < entry.address + (entry.size or 1)


def _holds(tensor: PlanEntry, entry: PlanEntry) -> bool:
    return tensor.address <= entry.address and entry.address + entry.size <= tensor.address + tensor.size
