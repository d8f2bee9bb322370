"""Requantising and dequantising, by way of f32 (rq0, dq0) or in integers (rq1, dq1)."""

from collections.abc import Callable, Iterator
from functools import partial

from tpuhal.numerics import DType
from tpuhal.sim import Map, Op
from tpuhal.sim.expr import Expr, load, wrap
from tpuhal_bm168x.isa.tensors import Packing
from tpuhal_bm168x.sim.operands import Lowering, Operation, constant
from tpuhal_bm168x.sim.vector import cast_rules, integer_rules
from tpuhal_bm168x.sim.vector.elements import require


def _type(op: Operation, operand: str, signed: int) -> DType:
    """BM1684X takes every 32-bit integer here for signed."""
    dtype = op.type(operand, signed)
    return DType.I32 if dtype is DType.U32 and not op.chip.generation else dtype


def _words(op: Operation, count: int = 2) -> list[Expr]:
    """The parameters: the two words that the command holds, or else `count` words for each channel."""
    if op["opd1_const"]:
        return [constant(op[field], DType.I32) for field in ("opd1_addr", "opd2_addr")]
    packing = Packing.COMPACT if op.chip.generation else Packing.ALIGNED
    table = op.local("opd1", DType.I32, (1, op["res0_c"], 1, count), packing)
    return [load(table[:, :, :, index : index + 1]) for index in range(count)]


def _zero_point(op: Operation, field: Expr, of: DType) -> Expr:
    """Its 16 bits are signed on BM1688, and as the quantised side is on BM1684X."""
    return wrap(field, DType.I16 if of.is_signed or op.chip.generation else DType.U16)


def _packed_scaling(op: Operation) -> tuple[Expr, Expr, Expr]:
    """The multiplier, the shift and the zero point, of which the last two share a word."""
    multiplier, rest = _words(op)
    return multiplier, rest, rest >> 16


def _rq0(op: Operation, x: Expr, source: DType, target: DType) -> Expr:
    back, to_f32 = divmod(op["opd2_n_str"], 8)
    scale, offset = _words(op)
    return cast_rules.requantize(x, scale, offset, target, op.rounding(to_f32), op.rounding(back))


def _rq1(op: Operation, x: Expr, source: DType, target: DType) -> Expr:
    packed = op.chip.generation or op["opd1_const"]
    multiplier, shift, zero_point = _packed_scaling(op) if packed else _words(op, 3)
    amount, rounding = wrap(shift, DType.I8), op.rounding(op["opd2_n_str"])
    return integer_rules.requantize(
        op.chip, x, multiplier, amount, _zero_point(op, zero_point, target), rounding
    )


def _dq0(op: Operation, x: Expr, source: DType, target: DType) -> Expr:
    words = _words(op)
    zero_point, scale = reversed(words) if op.chip.generation and op["opd1_const"] else words
    return cast_rules.dequantize(x, _zero_point(op, zero_point, source), scale)


def _dq1(op: Operation, x: Expr, source: DType, target: DType) -> Expr:
    if op.chip.generation:
        multiplier, shift, zero_point = _packed_scaling(op)
    elif op["opd1_const"]:
        zero_point, multiplier = _words(op)
        shift = zero_point >> 16
    else:
        zero_point, multiplier, shift = _words(op, 3)
    product = (x - _zero_point(op, zero_point, source)) * multiplier
    return integer_rules.scale(op.chip, product, wrap(shift, DType.I8), op.rounding(op["opd2_n_str"]))


def _convert(rule: Callable[[Operation, Expr, DType, DType], Expr], op: Operation) -> Iterator[Op]:
    source, target = _type(op, "opd0", op["opd0_sign"]), _type(op, "res0", op["opd2_sign"])
    if rule in (_rq0, _rq1):
        fits = target.bits <= 16 and source.bits >= (8 if op.chip.generation else 16)
    else:
        fits = source.bits <= 16 and target.bits >= 8
    fits &= not source.is_float and (target is DType.F32 if rule is _dq0 else not target.is_float)
    require(fits, f"this instruction cannot turn {source} into {target}")
    value = rule(op, load(op.local("opd0", source, op.shape())), source, target)
    if not target.is_float:
        value = integer_rules.saturate(value, target, symmetric=bool(op["sym_range"]))
    yield Map(op.local("res0", target, op.shape()), value)


LOWERINGS: dict[str, Lowering] = {
    "quant.rq0": partial(_convert, _rq0),
    "quant.rq1": partial(_convert, _rq1),
    "quant.dq0": partial(_convert, _dq0),
    "quant.dq1": partial(_convert, _dq1),
}
