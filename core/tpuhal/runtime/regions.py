"""The regions that a stage needs memory for, and where an address lies among them."""

from collections.abc import Sequence

import attrs

from tpuhal import limits
from tpuhal.errors import AccessError
from tpuhal.formats import Region, RegionKind, Stage
from tpuhal.isa import AddressUse
from tpuhal.numerics.sizes import round_up

_PAGE = 4096


def regions_to_allocate(stage: Stage, uses: Sequence[Sequence[AddressUse]]) -> tuple[Region, ...]:
    """The regions that take a buffer, given each command's addresses. IO regions win, so they come first."""
    others = [region for region in stage.regions if region.kind is not RegionKind.IO]
    io = [
        region
        for region in stage.regions
        if region.kind is RegionKind.IO
        and not any(other.address <= region.address and region.end <= other.end for other in others)
    ]
    regions = (*io, *others)
    return tuple(_with_room(region, regions, uses) for region in regions)


def locate(regions: Sequence[Region], address: int, size: int) -> tuple[Region, int]:
    """The region that holds these bytes, and their offset in it."""
    for region in regions:
        if (offset := _offset(region, address)) is None:
            continue
        if offset + size > region.size:
            raise AccessError(
                f"{size:,} bytes at offset {offset:,} run past the end "
                f"of the {region.kind.value} region, which has {region.size:,}"
            )
        return region, offset
    known = ", ".join(f"{region.kind.value} {region.address:#x} to {region.end:#x}" for region in regions)
    raise AccessError(f"address {address:#x} lies in none of the stage's regions ({known})")


def _offset(region: Region, address: int) -> int | None:
    for start in (region.address, *region.aliases):
        if 0 <= address - start < region.size:
            return address - start
    return None


def _with_room(region: Region, regions: Sequence[Region], uses: Sequence[Sequence[AddressUse]]) -> Region:
    """The region, grown for the two overruns that the vendor's compiler emits and its runtime survives.

    A command may reach past an input or output, into the rest of its last page. And a copy within the neurons
    may be far too long, as that of a padding by zero is; nothing reads the surplus.
    """
    if region.kind not in (RegionKind.IO, RegionKind.NEURONS):
        return region
    most = round_up(region.size, _PAGE) if region.kind is RegionKind.IO else limits.SCRATCH_BYTES
    most = min(
        [most, *(other.address - region.address for other in regions if other.address > region.address)]
    )
    size = region.size
    for command in uses:
        ends = [at + use.size for use in command if (at := _offset(region, use.address)) is not None]
        if region.kind is RegionKind.IO or len(ends) == len(command) > 1:
            size = max([size, *(end for end in ends if end <= most)])
    return attrs.evolve(region, size=size)
