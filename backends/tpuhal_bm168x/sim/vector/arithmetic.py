"""Elementwise arithmetic and casts (arith), and the same operations on every pair from two vectors (vc)."""

import operator
from collections.abc import Callable, Iterator
from functools import partial

import attrs
import numpy as np

from tpuhal.numerics import DType, Rounding
from tpuhal.sim import (
    Expr,
    Map,
    Op,
    View,
    bits,
    host_view,
    load,
    maximum,
    minimum,
    rules,
    scalar,
    select,
    wrap,
)
from tpuhal_bm168x.isa.tensors import element_type
from tpuhal_bm168x.sim.operands import Lowering, Operation, constant
from tpuhal_bm168x.sim.vector import cast_rules, float_rules, fp8_rules, integer_rules
from tpuhal_bm168x.sim.vector.compare import RELATIONS
from tpuhal_bm168x.sim.vector.elements import elements, operand_type, per_channel, require, word

_FloatRule = Callable[[Expr, Expr, DType], Expr]
_IntegerRule = Callable[[Expr, Expr], Expr]


@attrs.frozen
class _Operands:
    """`read` gives the elements of "operand0" or "operand1". Only arith commands `shift` their integer
    results.
    """

    op: Operation
    read: Callable[[str, DType], Expr]
    result: View
    shifts: bool = False

    @property
    def type(self) -> DType:
        return operand_type(self.op, "operand0")

    @property
    def first(self) -> Expr:
        return self.read("operand0", self.type)

    @property
    def second(self) -> Expr:
        return self.read("operand1", operand_type(self.op, "operand1"))

    @property
    def rounding(self) -> Rounding:
        return self.op.rounding(self.op["rounding"])

    @property
    def either_signed(self) -> bool:
        return bool(self.op["operand0_signed"] or self.op["operand1_signed"])

    def same_types(self, *others: str) -> DType:
        """The first operand's type, which `others` must share, signs apart."""
        for other in others:
            first, found = self.op.type("operand0"), self.op.type(other)
            require(
                self.op[f"{other}_type"] == self.op["operand0_type"],
                f"{other} must be {first} as operand0 is, not {found}",
            )
        return self.type

    def expect(self, *names: str, floats: bool) -> None:
        for name in names:
            dtype = self.op.type(name)
            require(
                dtype.is_float == floats,
                f"{name} must be {'a float' if floats else 'an integer'}, not {dtype}",
            )

    def saturate(self, value: Expr, *, signed: bool) -> Expr:
        dtype = self.op.type("result", signed)
        return integer_rules.saturate(value, dtype, symmetric=self.op.is_symmetric(dtype))

    @property
    def saturates(self) -> bool:
        """Whether a float result stays finite."""
        return bool(self.op["symmetric"]) and self.op.chip.traits.saturates_floats


def _float(rule: _FloatRule, x: _Operands) -> Expr:
    x.expect("operand0", floats=True)
    dtype = x.same_types("operand1", "result")
    return float_rules.settled(x.op.chip, rule(x.first, x.second, dtype), dtype)


def _distance(x: _Operands) -> Expr:
    if x.op.chip.traits.flushes_every_operand:
        return float_rules.absolute(_float(float_rules.subtract, x), x.type)
    return _float(float_rules.distance, x)


def _float_sum(combine: _IntegerRule, rule: _FloatRule, x: _Operands) -> Expr:
    """Add, subtract or multiply floats."""
    if DType.F8E4M3 in x.op.chip.traits.types and (x.type.bits == 8 or x.op.type("result") is not x.type):
        return _mixed(combine, x)
    raw = _float(rule, x)
    return float_rules.finite(raw, x.type) if x.saturates else raw


def _mixed(combine: _IntegerRule, x: _Operands) -> Expr:
    """The first operand is an fp8, or a product of f32s is narrowed. The result is rounded once."""
    first, second, result = (x.op.type(name) for name in ("operand0", "operand1", "result"))
    narrows = combine is operator.mul and first is second is DType.F32
    fits = narrows or (first.bits == 8 and result.bits >= second.bits)
    fits &= combine is not operator.sub or second.bits == 8
    floats = all(dtype.is_float and dtype is not DType.BF16 for dtype in (second, result))
    require(fits and floats, f"{first} and {second} cannot give {result}")
    steps = float_rules.Steps(DType.F32)
    step = {operator.add: steps.add, operator.sub: steps.subtract, operator.mul: steps.multiply}[combine]
    value = step(float_rules.Steps(first).value(x.first), float_rules.Steps(second).value(x.second))
    value = fp8_rules.held(value, result) if x.saturates else value
    if result is DType.F32:
        return float_rules.settled(x.op.chip, bits(value), result)
    return (rules.narrow if narrows else fp8_rules.narrowed)(value, result)


def _final_shift(op: Operation) -> Expr:
    """For each channel. Of a wider type, only the low byte counts."""
    amount = wrap(per_channel(op, "operand2", op.type("operand2")), DType.I8)
    return integer_rules.short_amount(amount) if op.chip.traits.short_final_shifts else amount


def _sum(combine: _IntegerRule, rule: _FloatRule | None, x: _Operands) -> Expr:
    """Add, subtract or multiply. With no float rule, it is the form that saturates."""
    if rule and x.type.is_float:
        return _float_sum(combine, rule, x)
    x.expect("operand0", "operand1", "result", floats=False)
    value, signed = combine(x.first, x.second), x.either_signed or combine is operator.sub
    amount, rounding = (_final_shift(x.op), x.rounding) if x.shifts else (scalar(0), Rounding.DOWN)
    if rule:
        value = integer_rules.shift(x.op.chip, value, amount, rounding, unsigned=not signed)
    elif combine is operator.mul:
        value = integer_rules.scale_sum(x.op.chip, value, amount, rounding, unsigned=not signed)
    else:
        value = integer_rules.scale(x.op.chip, value, amount, rounding)
    if x.op.chip.traits.long_shifts_clear and amount.high > 63 and x.op["symmetric"]:
        # With this flag, such a shift sets every bit instead, and that saturates upward.
        value = select(amount > 63, DType.U32.range[1], value)
    return value if rule else x.saturate(value, signed=signed)


def _extreme(choose: _IntegerRule, rule: _FloatRule, x: _Operands) -> Expr:
    dtype = x.same_types("operand1", "result")
    return rule(x.first, x.second, dtype) if dtype.is_float else choose(x.first, x.second)


def _bitwise(combine: _IntegerRule, x: _Operands) -> Expr:
    x.same_types("operand1", "result")
    x.expect("operand0", floats=False)
    return combine(x.first, x.second)


def _invert(x: _Operands) -> Expr:
    x.same_types("result")
    x.expect("operand0", floats=False)
    return ~x.first


def _absolute(x: _Operands) -> Expr:
    dtype = x.same_types("result")
    return (
        float_rules.absolute(float_rules.flush_operand(x.op.chip, x.first, dtype), dtype)
        if dtype.is_float
        else abs(x.first)
    )


def _copy(x: _Operands) -> Expr:
    x.same_types("result")
    return x.first


def _select(relation: str, x: _Operands) -> Expr:
    """A constant where the relation holds, and 0 elsewhere."""
    dtype, result = x.same_types("operand1"), x.op.type("result")
    require(result.bits <= dtype.bits, f"comparing {dtype} cannot give the wider {result}")
    return select(
        RELATIONS[relation](x.first, x.second, dtype), constant(x.op["operand2_addr"], word(result)), 0
    )


def _divide(x: _Operands) -> Expr:
    chip = x.op.chip
    require(x.type is DType.F32 or chip.traits.divides_16_bits, f"{chip.name} divides only f32, not {x.type}")
    iterations = 3 if x.op.name == "vc.div" else x.op["iterations"] % 4 + 1
    return _float(lambda a, b, dtype: float_rules.divide(chip, a, b, dtype, iterations), x)


def _accumulate(x: _Operands) -> Expr:
    """For integers, operand2's low byte shifts the old result left, and its high byte the sum right."""
    old = x.result
    if x.type.is_float:
        return _float(lambda a, b, dtype: float_rules.multiply_add(a, b, load(old.raw), dtype), x)
    x.expect("operand1", "result", floats=False)
    require(
        x.type.bits <= 8 and old.dtype.bits <= 16, "integer mac takes 8-bit factors and a 16-bit sum at most"
    )
    left, right = (scalar(x.op["operand2_addr"] >> start & 0xFF) for start in (0, 8))
    before = load(old.astype(DType.integer(old.dtype.bits, signed=x.either_signed)))
    total = x.first * x.second + (before << left)
    total = wrap(total, DType.integer(32, signed=x.either_signed)) if x.op.chip.traits.mac_wraps else total
    total = integer_rules.shift(x.op.chip, total, -right, x.rounding)
    return x.saturate(total, signed=x.either_signed)


def _doubled_high_half(x: _Operands) -> Expr:
    dtype = x.same_types("operand1", "result")
    x.expect("operand0", floats=False)
    product, amount = x.first * x.second, scalar(1 - dtype.bits)
    high = integer_rules.scale_sum(x.op.chip, product, amount, x.rounding, unsigned=not x.either_signed)
    return x.saturate(high, signed=x.either_signed)


def _shift(x: _Operands, *, logical: bool) -> Expr:
    x.expect("operand0", "operand1", "result", floats=False)
    value = integer_rules.unsigned_bits(x.first, x.type) if logical else x.first
    amount = x.read("operand1", x.op.type("operand1"))
    shifted = integer_rules.shift(x.op.chip, value, integer_rules.short_amount(amount), x.rounding)
    return select(amount > 31, 0, shifted) if x.op.chip.traits.long_shifts_clear else shifted


def _rotate(x: _Operands) -> Expr:
    x.expect("operand0", "operand1", floats=False)
    return integer_rules.rotate(x.first, x.second, x.same_types("result"))


def _first_bit(x: _Operands, *, one: bool) -> Expr:
    """How many bits lie above the highest one, or the highest zero."""
    x.expect("operand0", "result", floats=False)
    return integer_rules.leading_zeros(x.first if one else ~x.first, x.type)


def _cast(x: _Operands) -> Expr:
    signed = bool(x.op["operand2_signed"])
    target = element_type(x.op.chip, x.op["result_type"], signed)
    saturating = bool(x.op["symmetric"]) and x.op.chip.traits.casts_saturate
    value = cast_rules.cast(x.op.chip, x.first, x.type, target, x.rounding, saturating=saturating)
    return value if target.is_float else x.saturate(value, signed=signed)


def _elementwise(rule: Callable[[_Operands], Expr], op: Operation) -> Iterator[Op]:
    def read(operand: str, dtype: DType) -> Expr:
        return elements(op, operand, dtype, op.shape(), op.arrangement(operand))

    dtype = op.type("result")
    if rule is _cast and dtype.is_float:
        dtype = element_type(op.chip, op["result_type"], op["operand2_signed"])
    result = op.local("result", dtype, op.shape(), op.arrangement("result"))
    yield Map(result, rule(_Operands(op, read, result, shifts=op["operand_count"] == 3)))


def _copy_to_banks(op: Operation) -> Iterator[Op]:
    """One tensor to each of four places."""
    n, c, h, w = op.shape()
    require(n == 4, f"result_n must be 4, not {n}")
    dtype = op.type("result")
    source = elements(op, "operand0", dtype, (1, c, h, w), op.arrangement("operand0"))
    yield Map(op.local("result", dtype, op.shape(), op.arrangement("result")), source)


def _correlation(rule: Callable[[_Operands], Expr], op: Operation) -> Iterator[Op]:
    """Each element of the first vector gives a batch. Its last lane holds operand1_w, and the others
    operand0_w.
    """
    width, last = op["operand0_w"], op["operand1_w"]
    require(0 < last <= width, f"the first vector's last lane holds {last} elements, and the others {width}")
    shape = (op["operand0_c"] - 1) * width + last, op["result_c"], 1, op["result_w"]

    def read(operand: str, dtype: DType) -> Expr:
        if operand == "operand1":
            return load(op.local(operand, word(dtype), (1, *shape[1:])))
        vector = op.local(operand, word(dtype), (1, op["operand0_c"], 1, width))
        return load(vector.merge(0, 3)[: shape[0], None, None, None])

    result = op.local("result", op.type("result"), shape)
    yield Map(result, rule(_Operands(op, read, result)))


def _sequence(op: Operation, *, across_lanes: bool) -> Iterator[Op]:
    """Each element's channel, or its column."""
    dtype, channels, width = op.type("result"), op["result_c"], op["result_w"]
    require(not dtype.is_float, f"result must be an integer, not {dtype}")
    require(width == 1 or not across_lanes, f"result_w must be 1, not {width}")
    result = op.local("result", dtype, (1, channels, 1, width))
    numbers = host_view(np.arange(channels if across_lanes else width, dtype=np.int32))
    yield Map(result, load(numbers[:, None, None] if across_lanes else numbers))


_SHARED: dict[str, Callable[[_Operands], Expr]] = {
    "add": partial(_sum, operator.add, float_rules.add),
    "sub": partial(_sum, operator.sub, float_rules.subtract),
    "mul": partial(_sum, operator.mul, float_rules.multiply),
    "add_satu": partial(_sum, operator.add, None),
    "sub_satu": partial(_sum, operator.sub, None),
    "mul_satu": partial(_sum, operator.mul, None),
    "max": partial(_extreme, maximum, float_rules.maximum),
    "min": partial(_extreme, minimum, float_rules.minimum),
    "and": partial(_bitwise, operator.and_),
    "or": partial(_bitwise, operator.or_),
    "xor": partial(_bitwise, operator.xor),
    "div": _divide,
    "mul_dhr": _doubled_high_half,
}
_ELEMENTWISE: dict[str, Callable[[_Operands], Expr]] = {
    **_SHARED,
    "not": _invert,
    "abs": _absolute,
    "fsub_abs": _distance,
    "copy": _copy,
    "cast": _cast,
    "mac": _accumulate,
    "select_great": partial(_select, "gt"),
    "select_equal": partial(_select, "eq"),
    "select_less": partial(_select, "lt"),
    "logic_shift": partial(_shift, logical=True),
    "arith_shift": partial(_shift, logical=False),
    "rotate_shift": _rotate,
    "get_first_one": partial(_first_bit, one=True),
    "get_first_zero": partial(_first_bit, one=False),
}
_CORRELATIONS: dict[str, Callable[[_Operands], Expr]] = {
    **_SHARED,
    **{f"select_{relation}": partial(_select, relation) for relation in RELATIONS},
}

LOWERINGS: dict[str, Lowering] = {
    **{f"arith.{name}": partial(_elementwise, rule) for name, rule in _ELEMENTWISE.items()},
    **{f"vc.{name}": partial(_correlation, rule) for name, rule in _CORRELATIONS.items()},
    "arith.copy_mb": _copy_to_banks,
    "arith.eu_index": partial(_sequence, across_lanes=False),
    "arith.lane_index": partial(_sequence, across_lanes=True),
}
