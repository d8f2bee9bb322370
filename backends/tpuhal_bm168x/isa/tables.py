"""A chip's instruction tables, and how one chip's are derived from another's."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

import attrs

from tpuhal.isa import Field, Layout

_PLACED_FIELD = re.compile(r"(\w+)@(\d+):(\d+)")


def fields(operands: str, parts: str, width: int) -> str:
    """The text of a field for each part of each operand, such as "src_h:16 src_w:16"."""
    return " ".join(f"{operand}_{part}:{width}" for operand in operands.split() for part in parts.split())


@attrs.frozen
class Opcode:
    """Instructions that share a prefix, an opcode and their forms, the longest form first.

    `variants` gives each one's name and number, as "add=2 sub=3". One with no name is called by the prefix.
    """

    prefix: str
    number: int
    forms: tuple[str, ...]
    variants: str


@attrs.frozen(kw_only=True, eq=False)
class Tables:
    """A chip's instructions, and the bit fields of the forms that they take.

    `forms` holds the first chip's, as `Layout.parse` reads them. Each of `changes` has a pattern for the
    names of forms, and words to apply to them in turn: "name@first bit:width" places a field and drops any
    that it overlaps, "-name" drops one, and "=bytes" sets the size.
    """

    opcodes: tuple[Opcode, ...]
    forms: Mapping[str, str]
    changes: tuple[tuple[str, str], ...] = ()

    def changed(
        self,
        *,
        without: str = "",
        added: tuple[Opcode, ...] = (),
        forms: Mapping[str, str] | None = None,
        unused_forms: str = "",
    ) -> "Tables":
        """The tables of a chip that differs so. `without` and `unused_forms` hold patterns for names."""
        opcodes = [_without(opcode, without.split()) for opcode in self.opcodes]
        for number, opcode in enumerate(opcodes):
            used = tuple(form for form in opcode.forms if not fnmatchcase(form, unused_forms))
            opcodes[number] = attrs.evolve(opcode, forms=used)
        changes = (*self.changes, *(forms or {}).items())
        return Tables(opcodes=(*opcodes, *added), forms=self.forms, changes=changes)

    def instructions(self) -> Iterator[tuple[str, Opcode, int]]:
        """Each instruction's name, opcode and variant."""
        for opcode in self.opcodes:
            for word in opcode.variants.split():
                yield _name(opcode, word), opcode, int(word.partition("=")[2])

    def layout(self, form: str) -> Layout:
        layout = Layout.parse(form, self.forms[form])
        size, placed = layout.size, {name: field.pieces for name, field in layout.fields.items()}
        for word in self._words(form):
            if word.startswith("="):
                size = int(word[1:])
            elif found := _PLACED_FIELD.fullmatch(word):
                start, width = int(found[2]), int(found[3])
                placed = {
                    name: pieces
                    for name, pieces in placed.items()
                    if not any(-bits < first - start < width for first, bits in pieces)
                }
                placed[found[1]] = ((start, width),)
            else:
                placed.pop(word.removeprefix("-"), None)
        ordered = sorted(placed.items(), key=lambda item: item[1])
        return Layout(form, size, {name: Field(name, pieces) for name, pieces in ordered})

    def field_names(self, form: str) -> list[str]:
        """Every field that a form has, or had before a change."""
        return re.findall(r"([a-z]\w*)(?:@\d+)?:", " ".join([self.forms[form], *self._words(form)]))

    def _words(self, form: str) -> list[str]:
        return [word for pattern, text in self.changes if fnmatchcase(form, pattern) for word in text.split()]


def _name(opcode: Opcode, variant: str) -> str:
    return f"{opcode.prefix}.{variant.partition('=')[0]}".rstrip(".")


def _without(opcode: Opcode, patterns: list[str]) -> Opcode:
    names = {word: _name(opcode, word) for word in opcode.variants.split()}
    kept = (word for word, name in names.items() if not any(fnmatchcase(name, each) for each in patterns))
    return attrs.evolve(opcode, variants=" ".join(kept))
