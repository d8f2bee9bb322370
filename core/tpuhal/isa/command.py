"""A decoded command."""

from collections.abc import Mapping
from functools import cached_property
from operator import attrgetter

import attrs

from tpuhal.isa.layout import Layout


@attrs.frozen(slots=False)
class Command:
    """One command: its bytes, and where it lies in its program. `command["opcode"]` reads a field.

    `index` counts the commands of its core and engine from 0. Its bytes start at `offset` in
    `program.streams[stream]`, and `group` is that stream's.
    """

    name: str
    engine: str
    layout: Layout = attrs.field(repr=False, eq=attrgetter("name"))  # By name, so that a copy is equal.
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
        return self.fields[self.layout.aliases.get(field, field)]

    def get(self, field: str, default: int = 0) -> int:
        """One field, which spares decoding them all, or `default` if the command has no such field."""
        layout, bits = self.layout, int.from_bytes(self.data, "little")
        if cut := layout._cuts.get(field):
            return bits >> cut[0] & cut[1]
        name = layout.aliases.get(field, field)
        stored = layout.fields.get(name)
        return stored.extract(bits) if stored else layout.implied.get(name, default)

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
