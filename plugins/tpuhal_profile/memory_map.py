"""Follows which layer uses which bytes of local and global memory, and when."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Sequence

from tpuhal.formats import Region
from tpuhal.hal import Access, Chip
from tpuhal_profile.records import Area, Block, Event, LayerProfile


class _Owners:
    """Which block last wrote each byte of a lane. Each of `_blocks` reaches from its edge to the next."""

    def __init__(self) -> None:
        self._edges = [0]
        self._blocks: list[Block | None] = [None]

    def write(self, block: Block) -> None:
        first, last = bisect_left(self._edges, block.low), bisect_right(self._edges, block.high)
        self._blocks[first:last] = block, self._blocks[last - 1]
        self._edges[first:last] = block.low, block.high

    def between(self, low: int, high: int) -> Iterable[Block]:
        return filter(None, self._blocks[bisect_right(self._edges, low) - 1 : bisect_left(self._edges, high)])


class MemoryMap:
    """The blocks in use in each memory.

    A local one lasts from its write to its last read. Any other is a single transfer.
    """

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self.areas: dict[str, Area] = {}
        self._owners: dict[str, _Owners] = {}
        self._regions: list[tuple[int, Area]] = []
        self._offsets: dict[Hashable, tuple[int, int]] = {}
        self._touched: dict[LayerProfile, dict[str, set[tuple[int, int]]]] = {}

    def enter(self, regions: Sequence[tuple[int, Region]], *, prefix: str) -> None:
        """Begin a subnet whose commands reach each of these regions at the address beside it."""
        self._prefix, self._regions = prefix, []
        numbers = {region: n for n, region in enumerate(dict.fromkeys(region for _, region in regions))}
        for address, region in regions:
            name = f"{prefix}region {numbers[region]}, {region.kind.value}"
            self._regions.append(
                (address, self.areas.setdefault(name, Area(name, region.size, is_local=False)))
            )

    def add(self, event: Event, accesses: Sequence[Access]) -> None:
        for access in sorted(accesses, key=lambda access: access.writes):
            if access.space == "local":
                self._add_local(event, access)
            elif access.space == "global":
                for start, area in self._regions:
                    if 0 <= access.start - start < area.size:
                        high = min(access.stop - start, area.size)
                        area.blocks.append(_block(event, access.start - start, high, access.writes))
            elif access.memory and not access.preloaded:
                name = f"{self._prefix}{f'core {access.core}, ' * (not access.shared)}{access.space} memory"
                area = self.areas.setdefault(name, Area(name, access.memory.size, is_local=False))
                area.blocks.append(_block(event, access.start, access.stop, access.writes))

    def local_bytes(self, layer: LayerProfile) -> int:
        return max(map(_covered, self._touched.get(layer, {}).values()), default=0)

    def _add_local(self, event: Event, access: Access) -> None:
        name = f"{self._prefix}core {access.core}, each lane"
        if name not in self.areas:
            self.areas[name] = Area(name, self._chip.lane_bytes, is_local=True)
            self._owners[name] = _Owners()
        low, high = self._lane_offsets(access)
        self._touched.setdefault(event.layer, {}).setdefault(name, set()).add((low, high))
        if access.writes:
            self.areas[name].blocks.append(block := _block(event, low, high, True))
            self._owners[name].write(block)
            return
        for block in self._owners[name].between(low, high):
            block.end = max(block.end, event.end)

    def _lane_offsets(self, access: Access) -> tuple[int, int]:
        if access.in_lane:
            return access.in_lane
        key = access.start, access.stop, access.shape, access.dtype
        if key not in self._offsets:
            offsets = access.addresses() % self._chip.lane_bytes
            self._offsets[key] = int(offsets.min()), int(offsets.max()) + access.dtype.nbytes(1)
        return self._offsets[key]


def _block(event: Event, low: int, high: int, written: bool) -> Block:
    return Block(layer=event.layer, low=low, high=high, start=event.start, end=event.end, written=written)


def _covered(spans: set[tuple[int, int]]) -> int:
    total = reached = 0
    for low, high in sorted(spans):
        total += max(high - max(low, reached), 0)
        reached = max(reached, high)
    return total
