"""How a bmodel's address modes map to regions, in both directions."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from tpuhal.errors import InputError
from tpuhal.formats.flatbuffer import Table
from tpuhal.formats.model import AddressMode, Region, RegionKind, Stage, Tensor, Weights

_TAG_SHIFT = 36
_TAGGED = (AddressMode.IO_TAG, AddressMode.IO_TAG_FUSE)


def read_regions(
    stage: Table, mode: AddressMode, io: Iterable[Tensor], weights: Weights | None
) -> tuple[Region, ...]:
    address = stage.take("ctx_addr")
    sizes = stage.take_as("ctx_sizes", stage["ctx_sizes"] or (stage["ctx_size"],))
    stage.take_as("ctx_size", sum(sizes))
    regions = []
    for size in sizes:
        regions.append(Region(RegionKind.NEURONS, address, size))
        address += size
    if stage["io_size"] and mode is AddressMode.IO_ALONE:
        regions.append(Region(RegionKind.IO, stage.take("io_addr"), stage.take("io_size")))
    else:
        stage.take_as("io_addr", None)
        stage.take_as("io_size", None)

    spans = sorted((t.address, t.address + t.nbytes) for t in io if t.address is not None and t.nbytes)
    if mode is AddressMode.IO_RELOC:
        regions += _joined(spans)
    elif mode in _TAGGED:
        taken = {regions[0].address >> _TAG_SHIFT, weights.address >> _TAG_SHIFT if weights else None}
        tagged = ((start >> _TAG_SHIFT, end) for start, end in spans)
        regions += _joined((tag << _TAG_SHIFT, end) for tag, end in tagged if tag not in taken)
    return tuple(regions)


def _joined(spans: Iterable[tuple[int, int]]) -> Iterator[Region]:
    """One IO region for each run of overlapping spans, which come in order of their starts."""
    runs: list[list[int]] = []
    for start, end in spans:
        if runs and start < runs[-1][1]:
            runs[-1][1] = max(runs[-1][1], end)
        else:
            runs.append([start, end])
    return (Region(RegionKind.IO, start, end - start) for start, end in runs)


def region_fields(stage: Stage, mode: AddressMode) -> dict[str, Any]:
    neurons = [region for region in stage.memory if region.kind is RegionKind.NEURONS]
    io = [region for region in stage.memory if region.kind is RegionKind.IO]
    if len(neurons) + len(io) < len(stage.memory) or any(region.aliases for region in stage.memory):
        raise InputError("a bmodel's stage holds only NEURONS and IO regions, without aliases")
    if any(first.end != second.address for first, second in pairwise(neurons)):
        raise InputError("a bmodel's neuron regions must lie back to back")
    sizes = tuple(region.size for region in neurons) or (0,)
    fields = {"ctx_addr": neurons[0].address if neurons else 0, "ctx_sizes": sizes, "ctx_size": sum(sizes)}
    if mode is AddressMode.IO_ALONE and len(io) == 1:
        return fields | {"io_addr": io[0].address, "io_size": io[0].size}
    if io and mode not in (*_TAGGED, AddressMode.IO_RELOC):
        raise InputError(
            f"address mode {mode.name} cannot hold {len(io)} IO regions; set the net's address_mode"
        )
    return fields
