"""A chip's instructions by name: its tables, turned into layouts that decode and encode."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

import attrs

from tpuhal import CommandError, FormatError, InputError, UnsupportedError
from tpuhal.isa import Command, Layout
from tpuhal_bm168x.isa.chips import CHIPS, GDMA, TIU, Bm168xChip
from tpuhal_bm168x.isa.spellings import vendor_spelling

ALL_LANES = (1 << 64) - 1
_USUAL = {"lane_mask": ALL_LANES, "wait_enable": 1}
# Division and rsqrt keep their number of Newton steps, less one, where the others keep a rounding mode.
_ALIASES = {"iterations": "rounding"}
_HEAD_BYTES = 8


@attrs.frozen
class Instruction:
    """One instruction of a chip, in its long form and then any short ones. All decode to the same fields."""

    name: str
    engine: str
    opcode: int
    variant: int
    _chip: Bm168xChip = attrs.field(repr=False)
    _forms: tuple[str, ...] = attrs.field(repr=False)

    @property
    def layouts(self) -> tuple[Layout, ...]:
        return _layouts(self._chip, self._forms)

    def build(self, fields: Mapping[str, int], *, short: bool | None = None) -> Command:
        """Encode in the form that `short` asks for.

        By default a TIU command is short if its fields fit, and a DMA command is long, which is all that the
        vendor's runtime and firmware expect.
        """
        values = {**fields, "opcode": self.opcode, "variant": self.variant}
        long, *others = self.layouts
        if short is None and self.engine == TIU:
            choices = [*others, long]
        else:
            choices = others if short and others else [long]
        for layout in choices:
            try:
                return Command(self.name, self.engine, layout, layout.encode(values))
            except CommandError as error:
                refusal = error
        raise CommandError(f"{self.name}: {refusal}")


class InstructionTable(Mapping[str, Instruction]):
    """A chip's instructions by name. Every DMA engine takes those that are listed for the GDMA."""

    def __init__(self, chip: Bm168xChip) -> None:
        self.chip = chip
        self._by_name = {
            name: Instruction(
                name, GDMA if name.startswith("dma.") else TIU, opcode.number, variant, chip, opcode.forms
            )
            for name, opcode, variant in chip.tables.instructions()
        }
        self._by_number = {(each.engine, each.opcode, each.variant): each for each in self._by_name.values()}
        self._known: dict[tuple[str, int], tuple[Instruction, Layout]] = {}
        self._heads = {TIU: _Head(self["sys.end"].layouts[0]), GDMA: _Head(self["dma.sys.end"].layouts[0])}

    def __getitem__(self, name: str) -> Instruction:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def build(self, name: str, /, **fields: int) -> Command:
        """A command in its usual form."""
        if name not in self:
            raise InputError(f"{self.chip.name} has no instruction {name!r}")
        return self[name].build(fields)

    def identify(self, engine: str, data: bytes, offset: int = 0) -> tuple[str, Layout]:
        """The name and form of the command at `offset`."""
        unit = TIU if engine == TIU else GDMA
        head = int.from_bytes(data[offset : offset + _HEAD_BYTES], "little") & self._heads[unit].mask
        if (unit, head) not in self._known:
            self._known[unit, head] = self._find(engine, unit, head)
        instruction, layout = self._known[unit, head]
        if offset + layout.size > len(data):
            raise FormatError(f"the stream ends inside a {instruction.name} command")
        if layout.name == "short matrix_store":
            source = layout.decode(data[offset : offset + layout.size])["src_addr"]
            layout = layout if self.chip.locate(source)[0] == "local" else instruction.layouts[1]
        return instruction.name, layout

    def _find(self, engine: str, unit: str, head: int) -> tuple[Instruction, Layout]:
        short, opcode, variant = (field.extract(head) for field in self._heads[unit].fields)
        registers = self.get("sys.wr_imm")
        if registers and (unit, opcode) == (TIU, registers.opcode):
            variant &= 7  # Its variant is narrower than the others'.
        instruction = self._by_number.get((unit, opcode, variant))
        if instruction is None:
            raise UnsupportedError(
                f"{self.chip.name} has no {engine} instruction with opcode {opcode} and variant {variant}"
            )
        return instruction, instruction.layouts[-1 if short else 0]


@cache
def mask(layout: Layout, *names: str) -> int:
    """The bits of those of these fields that a layout has."""
    return sum(field.insert(0, field.values[-1]) for field in filter(None, map(layout.find, names)))


class _Head:
    """The fields that tell an engine's instructions and forms apart, and a mask of their bits."""

    def __init__(self, layout: Layout) -> None:
        names = "short", "opcode", "variant"
        self.fields = [layout.fields[layout.aliases[name]] for name in names]
        self.mask = mask(layout, *names)


@cache
def instruction_set(chip: Bm168xChip) -> InstructionTable:
    """A chip's instructions by name, whose `build(name, **fields)` makes a command."""
    return InstructionTable(chip)


@cache
def _layouts(chip: Bm168xChip, forms: tuple[str, ...]) -> tuple[Layout, ...]:
    return tuple(_layout(chip, form, forms[0]) for form in forms)


@cache
def _layout(chip: Bm168xChip, form: str, longest: str) -> Layout:
    """A form that implies each field that it lacks of any chip's longest, so that all give one record."""
    unit, _, name = form.partition(" ")
    layout = chip.tables.layout(form)
    usual = {**_USUAL, "short": int(name.startswith("short") or form in ("dma sys", "dma message"))}
    record = {field: usual.get(field, 0) for field in _family_fields(longest)}
    return attrs.evolve(
        layout,
        name="long" if name.startswith("long") else name,
        implied={field: value for field, value in record.items() if field not in layout.fields},
        defaults={field: value for field, value in usual.items() if field in layout.fields},
        aliases=_ALIASES,
    ).respelled(partial(vendor_spelling, unit))


@cache
def _family_fields(form: str) -> list[str]:
    return [name for chip in CHIPS.values() for name in chip.tables.field_names(form)]
