"""Requantising and dequantising, by way of f32 (rq0, dq0) or in integers (rq1, dq1), or by groups."""

from collections.abc import Callable, Iterator
from functools import partial

from tpuhal.numerics import DType
from tpuhal.sim import Expr, Map, Op, load, to_float, wrap
from tpuhal_bm168x.isa.tensors import Packing
from tpuhal_bm168x.sim.operands import Lowering, Operation, constant
from tpuhal_bm168x.sim.vector import cast_rules, float_rules, integer_rules
from tpuhal_bm168x.sim.vector.elements import require

_SMALLEST_GROUP, _LARGEST_GROUP = 32, 256


def _type(op: Operation, operand: str, signed: int) -> DType:
    """Some chips take every 32-bit integer here for signed."""
    dtype = op.type(operand, signed)
    return DType.I32 if dtype is DType.U32 and not op.chip.traits.quantizes_any_integer else dtype


def _words(op: Operation, count: int = 2) -> list[Expr]:
    """The parameters: the two words that the command holds, or else `count` words for each channel."""
    if op["operand1_constant"]:
        return [constant(op[field], DType.I32) for field in ("operand1_addr", "operand2_addr")]
    packing = Packing.COMPACT if op.chip.traits.packs_quantization else Packing.ALIGNED
    table = op.local("operand1", DType.I32, (1, op["result_c"], 1, count), packing)
    return [load(table[:, :, :, index : index + 1]) for index in range(count)]


def _zero_point(op: Operation, field: Expr, of: DType) -> Expr:
    """Its 16 bits are signed where they are packed, and else as the quantised side is."""
    return wrap(field, DType.I16 if of.is_signed or op.chip.traits.packs_quantization else DType.U16)


def _packed_scaling(op: Operation) -> tuple[Expr, Expr, Expr]:
    """The multiplier, the shift and the zero point, of which the last two share a word."""
    multiplier, rest = _words(op)
    return multiplier, rest, rest >> 16


def _rq0(op: Operation, x: Expr, source: DType, target: DType) -> Expr:
    back, to_f32 = divmod(op["rounding"], 8)
    scale, offset = _words(op)
    return cast_rules.requantize(x, scale, offset, target, op.rounding(to_f32), op.rounding(back))


def _rq1(op: Operation, x: Expr, source: DType, target: DType) -> Expr:
    packed = op.chip.traits.packs_quantization or op["operand1_constant"]
    multiplier, shift, zero_point = _packed_scaling(op) if packed else _words(op, 3)
    amount, rounding = wrap(shift, DType.I8), op.rounding(op["rounding"])
    return integer_rules.requantize(
        op.chip, x, multiplier, amount, _zero_point(op, zero_point, target), rounding, target
    )


def _dq0(op: Operation, x: Expr, source: DType, target: DType) -> Expr:
    words = _words(op)
    zero_point, scale = (
        reversed(words) if op.chip.traits.packs_quantization and op["operand1_constant"] else words
    )
    return float_rules.settled(
        op.chip, cast_rules.dequantize(x, _zero_point(op, zero_point, source), scale), target
    )


def _dq1(op: Operation, x: Expr, source: DType, target: DType) -> Expr:
    if op.chip.traits.packs_quantization:
        multiplier, shift, zero_point = _packed_scaling(op)
    elif op["operand1_constant"]:
        zero_point, multiplier = _words(op)
        shift = zero_point >> 16
    else:
        zero_point, multiplier, shift = _words(op, 3)
    product = (x - _zero_point(op, zero_point, source)) * multiplier
    return integer_rules.scale(op.chip, product, wrap(shift, DType.I8), op.rounding(op["rounding"]))


def _convert(rule: Callable[[Operation, Expr, DType, DType], Expr], op: Operation) -> Iterator[Op]:
    source, target = _type(op, "operand0", op["operand0_signed"]), _type(op, "result", op["operand2_signed"])
    if rule in (_rq0, _rq1):
        fits = target.bits <= 16 and source.bits >= (8 if op.chip.traits.quantizes_any_integer else 16)
    else:
        fits = source.bits <= 16 and target.bits >= 8
    fits &= not source.is_float and (target is DType.F32 if rule is _dq0 else not target.is_float)
    require(fits, f"this instruction cannot turn {source} into {target}")
    value = rule(op, load(op.local("operand0", source, op.shape())), source, target)
    if not target.is_float:
        value = integer_rules.saturate(value, target, symmetric=bool(op["symmetric"]))
    yield Map(op.local("result", target, op.shape()), value)


def _dequantize_groups(op: Operation) -> Iterator[Op]:
    """(x - offset) * scale in a 16-bit float. Each group of a row's elements has a word that holds both."""
    source, target = op.type("operand0", op["operand0_signed"]), op.type("result")
    fits = not source.is_float and source.bits <= 8 and target.is_float and target.bits == 16
    require(fits, f"this instruction cannot turn {source} into {target}")
    (n, c, h, w), group = op.shape(), _SMALLEST_GROUP << op["rounding"]
    require(group <= _LARGEST_GROUP and not w % group, f"a row of {w} cannot be cut into groups of {group}")
    words = load(op.local("operand1", DType.I32, (n, c, h, w // group), Packing.COMPACT).split(3, 1))
    x = load(op.local("operand0", source, op.shape()).split(3, group))
    value = float_rules.calculate(
        lambda steps, offset, scale: steps.multiply(steps.subtract(to_float(x), offset), scale),
        target,
        words & 0xFFFF,
        words >> 16 & 0xFFFF,
    )
    yield Map(op.local("result", target, op.shape()).split(3, group).raw, value)


LOWERINGS: dict[str, Lowering] = {
    "quant.rq0": partial(_convert, _rq0),
    "quant.rq1": partial(_convert, _rq1),
    "quant.dq0": partial(_convert, _dq0),
    "quant.dq1": partial(_convert, _dq1),
    "quant.dq_groups": _dequantize_groups,
}
