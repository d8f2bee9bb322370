"""Declarative bit layouts, which drive decoding, encoding and patching."""

from collections.abc import Callable, Mapping
from functools import cached_property

import attrs

from tpuhal.errors import CommandError


@attrs.frozen
class Field:
    """A number stored in one or more (first bit, width) pieces, the least significant first."""

    name: str
    pieces: tuple[tuple[int, int], ...]
    signed: bool = False
    width: int = attrs.field(init=False)

    @width.default
    def _width(self) -> int:
        return sum(width for _, width in self.pieces)

    @property
    def values(self) -> range:
        """All that the field can hold."""
        count = 1 << self.width
        return range(-count // 2, count // 2) if self.signed else range(count)

    def extract(self, bits: int) -> int:
        value = done = 0
        for start, width in self.pieces:
            value |= (bits >> start & (1 << width) - 1) << done
            done += width
        return value - (1 << done) if self.signed and value >> done - 1 else value

    def insert(self, bits: int, value: int) -> int:
        value = int(value)
        if not 0 <= value + (self.signed << self.width - 1) < 1 << self.width:
            raise CommandError(f"{self.name} = {value} does not fit its {self.width} bits")
        for start, width in self.pieces:
            mask = (1 << width) - 1
            bits = bits & ~(mask << start) | (value & mask) << start
            value >>= width
        return bits


@attrs.frozen(eq=False, slots=False)
class Layout:
    """One form of a command: little-endian fields in `size` bytes.

    `implied` gives the fields that this form does not store, so that a short and a long form decode to
    the same record. `defaults` gives what `encode` stores where it is told nothing; otherwise that is 0.
    `aliases` gives fields other names, which work wherever one field is named.
    """

    name: str
    size: int
    fields: Mapping[str, Field]
    implied: Mapping[str, int] = attrs.field(factory=dict)
    defaults: Mapping[str, int] = attrs.field(factory=dict)
    aliases: Mapping[str, str] = attrs.field(factory=dict)

    @cached_property
    def _cuts(self) -> dict[str, tuple[int, int]]:
        """The first bit and the mask of each field that takes no more to extract it, by name and by alias."""
        plain = {
            name: (field.pieces[0][0], (1 << field.width) - 1)
            for name, field in self.fields.items()
            if len(field.pieces) == 1 and not field.signed
        }
        return plain | {alias: plain[name] for alias, name in self.aliases.items() if name in plain}

    @cached_property
    def _all_cuts(self) -> list[tuple[str, int, int]]:
        return [(name, *self._cuts.get(name, (0, 0))) for name in self.fields]

    @cached_property
    def _blank(self) -> bytes:
        return self.patch(bytes(self.size), self.defaults)

    @classmethod
    def parse(
        cls,
        name: str,
        text: str,
        *,
        implied: Mapping[str, int] | None = None,
        defaults: Mapping[str, int] | None = None,
    ) -> "Layout":
        """Read fields from bit 0 up, such as "opcode:4 _:4 shift:s8 address:32 count:8 address:8".

        `_` is unused, `s` marks a signed field, and a repeated name goes on with its higher bits.
        """
        fields: dict[str, Field] = {}
        position = 0
        for word in text.split():
            field, _, size = word.partition(":")
            width = int(size.removeprefix("s"))
            if field != "_":
                earlier = fields[field].pieces if field in fields else ()
                fields[field] = Field(field, (*earlier, (position, width)), size.startswith("s"))
            position += width
        return cls(name, -(-position // 8), fields, implied or {}, defaults or {})

    def respelled(self, spell: Callable[[str], str]) -> "Layout":
        """This layout with each field listed under the name `spell(name)`. The old names become aliases."""
        names = {name: spell(name) for name in (*self.fields, *self.implied)}
        return Layout(
            self.name,
            self.size,
            {names[name]: attrs.evolve(field, name=names[name]) for name, field in self.fields.items()},
            {names[name]: value for name, value in self.implied.items()},
            {names[name]: value for name, value in self.defaults.items()},
            names | {alias: names[name] for alias, name in self.aliases.items() if name in names},
        )

    def find(self, name: str) -> Field | None:
        """The field with this name or alias, if this form stores one."""
        return self.fields.get(self.aliases.get(name, name))

    def decode(self, data: bytes) -> dict[str, int]:
        bits = self._bits(data)
        values = {
            name: bits >> start & mask if mask else self.fields[name].extract(bits)
            for name, start, mask in self._all_cuts
        }
        return {**self.implied, **values}

    def encode(self, values: Mapping[str, int]) -> bytes:
        return self.patch(self._blank, values)

    def patch(self, data: bytes, values: Mapping[str, int]) -> bytes:
        """Change some fields of an encoded command, and keep every other bit."""
        bits = self._bits(data)
        for name, value in values.items():
            if field := self.find(name):
                bits = field.insert(bits, value)
            elif self.implied.get(self.aliases.get(name, name)) != value:
                raise CommandError(f"{self.name} cannot hold {name} = {value}")
        return bits.to_bytes(self.size, "little")

    def _bits(self, data: bytes) -> int:
        if len(data) != self.size:
            raise CommandError(f"{self.name} takes {self.size} bytes, but has {len(data)}")
        return int.from_bytes(data, "little")
