"""A decoded command."""

from collections.abc import Mapping
from functools import cached_property

import attrs

from tpuhal.isa.layout import Layout


@attrs.frozen(slots=False)
class Command:
    """One command: its bytes, and where it lies in its program. `command["res0_n"]` reads a field.

    `index` counts the commands of its core and engine from 0. Its bytes start at `offset` in
    `program.streams[stream]`, and `group` is that stream's.
    """

    name: str
    engine: str
    layout: Layout = attrs.field(repr=False)
    data: bytes = attrs.field(repr=False)
    core: int = 0
    index: int = 0
    stream: int = 0
    offset: int = 0
    group: int = 0

    @cached_property
    def fields(self) -> Mapping[str, int]:
        return self.layout.decode(self.data)

    def __getitem__(self, field: str) -> int:
        return self.fields[field]

    def __str__(self) -> str:
        core = f" on core {self.core}" if self.core else ""
        return f"{self.engine} command {self.index} ({self.name}){core}"


@attrs.frozen
class AddressUse:
    """A global address in a command, as a place in the compiled address space.

    `size` counts the bytes from there to the end of the access, or is 0 where data decides that.
    """

    field: str
    address: int
    writes: bool = False
    size: int = 0
