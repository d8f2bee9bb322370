"""Where the two ends of a TDMA command lie."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import attrs

from tpuhal import CommandError
from tpuhal.isa import Command, Layout
from tpuhal_cv18xx.isa.instructions import GLOBAL, LOAD, STORE, TDMA
from tpuhal_cv18xx.isa.records import mask, without_ids

Side = Literal["src", "dst"]

OFFSET_BITS = 40
_GLOBAL_DIRECTIONS = {"src": (LOAD, GLOBAL), "dst": (STORE, GLOBAL)}


@attrs.frozen
class End:
    """A source or a destination. Strides count bytes, and a global address includes its base register."""

    address: int
    is_global: bool
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def span(self) -> int:
        """The bytes from the first element to the end of the last, in global memory."""
        if 0 in self.shape:
            return 0
        return self.itemsize + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))


def global_sides(command: Command) -> list[Side]:
    sides: list[Side] = ["dst"] if command.name.endswith(".fill") else ["src", "dst"]
    return [side for side in sides if command.get("direction") in _GLOBAL_DIRECTIONS[side]]


def global_sizes(command: Command) -> Sequence[tuple[Side, int]]:
    """Each global end and its span, which is 0 where data decides it."""
    places = mask(command.layout, "src_addr", "src_base", "dst_addr", "dst_base")
    return _global_sizes(command.name, command.layout, without_ids(command) & ~places)


@lru_cache(maxsize=4096)  # Thousands of transfers have a few hundred shapes.
def _global_sizes(name: str, layout: Layout, bits: int) -> Sequence[tuple[Side, int]]:
    command = Command(name, TDMA, layout, bits.to_bytes(layout.size, "little"))
    is_packed = name.endswith("compress")
    return [(side, 0 if is_packed else end(command, side).span) for side in global_sides(command)]


def end(command: Command, side: Side) -> End:
    """Bytes [size], a global matrix [rows, columns], or a tensor [n, c, h, w].

    A local matrix is a tensor with a row for each n, cut into runs of w columns. The shape of a compressed
    end is that of its elements.
    """
    form = command.name.partition(".")[2]
    address, is_global = command[f"{side}_addr"], command["direction"] in _GLOBAL_DIRECTIONS[side]
    if is_global:
        address += command[f"{side}_base"] << OFFSET_BITS
    if form == "general":
        return End(address, is_global, 1, (command["src_n_stride"],), (1,))
    itemsize = command[f"{side}_bytes"]
    if itemsize not in (1, 2):
        raise CommandError(f"{side}_bytes is {itemsize}; 1 is int8 and 2 is bf16")
    n, c, h, w = command["src_n"], command[f"{side}_c"], command[f"{side}_h"], command[f"{side}_w"]
    n_step, c_step, h_step = (command[f"{side}_{axis}_stride"] for axis in "nch")
    if form.startswith("matrix"):
        if is_global:
            return End(address, True, itemsize, (n, w), (c_step, itemsize))
        n, h = command["src_w"] if form == "matrix_transpose" else n, 1
    elif form == "transpose_nc" and side == "dst":
        n = command["src_c"]
    pixels = form.startswith("rotate") and side == "src"
    return End(
        address, is_global, itemsize, (n, c, h, w), (n_step, c_step, h_step, c if pixels else itemsize)
    )
