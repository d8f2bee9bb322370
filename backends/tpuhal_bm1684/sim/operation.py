"""A TIU command on a core, and the tensors that its fields describe."""

from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from tpuhal import CommandError, limits
from tpuhal.isa import Command
from tpuhal.numerics import Array, DType
from tpuhal.sim import Core, Expr, Map, Op, View, bits, from_bits, host_view, load, scalar, scratch, wrap
from tpuhal_bm1684.isa.chip import CHIP, WORD_BYTES
from tpuhal_bm1684.isa.tensors import F32, INTEGER_BITS, Packing, local_offset, packed_strides

Items = Callable[[range], Expr]
"""Gives the values of some batch items, as [item, c, h, w]."""


@attrs.frozen
class Tensor:
    """A tensor of `batch` items. Each of its `words`, [group, c, h, w], holds an element of a few items."""

    words: View
    dtype: DType
    batch: int

    @property
    def group(self) -> int:
        return WORD_BYTES // self.dtype.itemsize

    @property
    def elements(self) -> View:
        """The tensor as [n, c, h, w]."""
        if self.group == 1:
            return self.words.astype(self.dtype)
        return self.words.astype(self.dtype).transpose(0, 4, 1, 2, 3).merge(0, 1)[: self.batch]

    def items(self, wanted: range | None = None) -> Expr:
        """The values of some items, or all. They are cut from whole words, which kernels load fastest."""
        numbers = np.zeros(1, np.int64) if self.batch == 1 else np.array(wanted or range(self.batch))
        groups, places = np.divmod(numbers, self.group)
        if self.group == 1:
            return load(self.words.astype(self.dtype).take(0, groups))
        shifts = (places * self.dtype.bits).astype(np.uint8)
        shift = (
            scalar(int(shifts[0])) if np.ptp(shifts) == 0 else load(host_view(shifts[:, None, None, None]))
        )
        return wrap(load(self.words.take(0, groups)) >> shift, self.dtype)

    def store(self, items: Items) -> Iterator[Op]:
        """Write whole words. The places of a last group that hold no item keep their bits."""
        if self.group == 1:
            yield Map(self.words.astype(self.dtype), items(range(self.batch)))
            return
        whole, rest = divmod(self.batch, self.group)

        def packed(first: int, count: int, filled: int) -> Expr:
            words, width = self.words[first : first + count], self.dtype.bits
            word = load(words) & -1 << filled * width if filled < self.group else scalar(0)
            for place in range(filled):
                value = items(range(first * self.group + place, (first + count) * self.group, self.group))
                word = word | wrap((value & (1 << width) - 1) << place * width, DType.I32)
            return word

        if not whole or not rest:
            yield Map(self.words, packed(0, whole or 1, rest or self.group))
            return
        # The result may overlap an operand, so nothing is written until the last group has been read.
        last = scratch(self.words[whole:].shape, DType.I32)
        yield Map(last, packed(whole, 1, rest))
        yield Map(self.words[:whole], packed(0, whole, self.group))
        yield Map(self.words[whole:], load(last))


class Operation:
    """A command, with operands named "result" and "operand0" to "operand3". `op["relu"]` reads a field."""

    def __init__(self, command: Command, core: Core) -> None:
        self.command, self.core, self._fields = command, core, command.fields

    def __getitem__(self, field: str) -> int:
        return self._fields[field]

    def require(self, **allowed: int | Sequence[int]) -> None:
        """Refuse field values whose meaning is not known for this command."""
        for field, values in allowed.items():
            choices = [values] if isinstance(values, int) else values
            if self[field] not in choices:
                wanted = " or ".join(map(str, choices))
                raise CommandError(f"{field} = {self[field]} is not defined here; it must be {wanted}")

    def shape(self, operand: str = "result") -> tuple[int, int, int, int]:
        return self[f"{operand}_n"], self[f"{operand}_c"], self[f"{operand}_h"], self[f"{operand}_w"]

    def dtype(self, operand: str, *, signed: bool | None = None) -> DType:
        """The type in an operand's field. A result has no sign of its own."""
        code = self[f"{operand}_type"]
        if code == F32:
            return DType.F32
        if code not in INTEGER_BITS:
            raise CommandError(f"{operand}_type is {code}; {CHIP.name} computes with types 0, 2, 3 and 4")
        return DType.integer(
            INTEGER_BITS[code], signed=bool(self[f"{operand}_signed"] if signed is None else signed)
        )

    def tensor(
        self, operand: str, dtype: DType, shape: Sequence[int] | None = None, packing: Packing | None = None
    ) -> Tensor:
        """An operand in local memory, by default in the result's shape and its own field's packing."""
        batch, *rest = shape or self.shape()
        shape = (-(-batch * dtype.itemsize // WORD_BYTES), *rest)
        if packing is None:
            self.require(**{f"{operand}_layout": list(Packing)})
            packing = Packing(self[f"{operand}_layout"])
        if packing is Packing.EXPLICIT:
            strides = tuple([self[f"{operand}_{axis}_stride"] for axis in "nchw"])
        else:
            strides = packed_strides(self[f"{operand}_address"], shape, WORD_BYTES, packing)
        words = self.local(operand, DType.I32, shape, strides)
        words.meaning = dtype
        return Tensor(words, dtype, batch)

    def local(self, operand: str, dtype: DType, shape: Sequence[int], strides: Sequence[int | Array]) -> View:
        if 0 in shape:
            raise CommandError(f"{operand} has the empty shape {list(shape)}")
        if operand == "result":
            limits.check(
                "the number of elements in a local result", int(np.prod(shape)), CHIP.memory("local").size
            )
        return self.core.view("local", local_offset(self[f"{operand}_address"]), dtype, shape, strides)

    def constant(self, operand: str, dtype: DType) -> Expr:
        """An operand that lies in its address field."""
        raw = self[f"{operand}_address"].to_bytes(4, "little")[: dtype.itemsize]
        number = scalar(int.from_bytes(raw, "little", signed=dtype.is_signed))
        return from_bits(number) if dtype.is_float else number

    def operand(self, operand: str, dtype: DType, packing: Packing | None = None) -> Items:
        """An elementwise operand: a constant, or a tensor of the result's shape."""
        if self[f"{operand}_constant"]:
            return lambda items: self.constant(operand, dtype)
        n, *rest = self.shape()
        one_batch = dtype.bits < 32 and self._fields.get(f"{operand}_one_batch")
        return self.tensor(operand, dtype, (1 if one_batch else n, *rest), packing).items

    def floats(self, operand: str, packing: Packing | None = None) -> Expr:
        return self.operand(operand, DType.F32, packing)(range(self["result_n"]))

    def store_floats(self, value: Expr, packing: Packing | None = None, operand: str = "result") -> list[Op]:
        """Store 32-bit values: floats, or the bits of integers."""
        return [
            Map(
                self.tensor(operand, DType.F32, packing=packing).elements,
                bits(value) if value.is_float else value,
            )
        ]
