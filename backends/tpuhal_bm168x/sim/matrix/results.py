"""What a reduction may store, and how an integer sum gets there."""

from collections.abc import Callable, Collection

from tpuhal import CommandError
from tpuhal.numerics import DType, Rounding
from tpuhal.sim import Expr, View, load, maximum, wrap
from tpuhal.sim.rules import shift_right
from tpuhal_bm168x.sim.operands import Operation, constant
from tpuhal_bm168x.sim.vector import integer_rules

Finish = Callable[[Expr], Expr]

ZERO_POINT_REGISTER = 5
REQUANTIZATION_REGISTER = 6
_SHIFT_REGISTER = 32
_RESULT_ZERO_POINT_REGISTER = 33

FP8 = (DType.F8E4M3, DType.F8E5M2)
FLOATS = (DType.F32, DType.F16, DType.BF16, *FP8)


def operand_type(op: Operation, operand: str, allowed: Collection[DType]) -> DType:
    """The type in an operand's precision and sign fields. `allowed` names integers by their signed type."""
    if op.type(operand) not in allowed:
        choices = " or ".join(str(dtype) for dtype in allowed if dtype in op.chip.traits.types)
        raise CommandError(f"{operand} is {op.type(operand)}; it must be {choices}")
    return op.type(operand, op[f"{operand}_signed"])


def second_float(op: Operation, first: DType) -> DType:
    """The type of a float product's second factor, which is the first's unless they are two kinds of fp8."""
    return FP8[not op["operand1_signed"]] if first in FP8 else first


def result_type(op: Operation, source: DType, *, signed: bool = True) -> DType:
    """The type of a sum of `source` products. `signed` counts where no field gives its sign."""
    dtype = op.type("result", op["result_signed"] if op.chip.traits.fuses_products else signed)
    floats = (*FP8, DType.F16, DType.F32) if source in FP8 else (source, DType.F32)
    if dtype not in floats if source.is_float else dtype.is_float:
        raise CommandError(f"{source} operands cannot give a result of {dtype}")
    return dtype


def only_words(result: DType) -> DType:
    if result.bits != 32:
        raise CommandError(f"the result is {result}, but these operands give only 32 bits")
    return result


def any_sign(op: Operation, *operands: str) -> bool:
    return any(op[f"{operand}_signed"] for operand in operands)


def has_bias(op: Operation) -> bool:
    return bool(op["operand2_addr"] or not op["operand2_constant"])


def sum_is_signed(op: Operation) -> bool:
    """Whether any part of a biased sum is signed. To a fused product, a constant bias of 0 is no part."""
    return any_sign(op, "operand0", "operand1") or (
        any_sign(op, "operand2") and (has_bias(op) or not op.chip.traits.fuses_products)
    )


def has_zero_point(op: Operation) -> bool:
    """Whether a fused product's weights have one, which makes their sum signed."""
    if op.name.startswith("conv") and not op.chip.traits.filters_have_zero_point:
        return False
    return bool(op.register(ZERO_POINT_REGISTER) or not op["operand4_constant"])


def word(signed: int) -> DType:
    return DType.integer(32, signed=bool(signed))


def shifting(
    result: DType, amount: Expr, *, signed: bool, relu: bool = False, rounding: Rounding = Rounding.HALF_UP
) -> Finish:
    """The end of an unfused integer sum: a ReLU, a shift to the right, and saturation."""

    def finish(total: Expr) -> Expr:
        total = wrap(total, word(signed))
        total = maximum(total, 0) if relu else total
        return integer_rules.saturate(shift_right(total, amount, rounding), result)

    return finish


def short_shift(amount: int) -> Expr:
    if amount > 31:
        raise CommandError(f"a shift of {amount} is outside 0 to 31")
    return constant(amount, DType.U8)


def requantizing(
    op: Operation, result: DType, *, signed: bool, pairs: Callable[[int], View] | None = None
) -> Finish:
    """The end of a fused integer sum: a ReLU, a requantisation, and saturation.

    `pairs` gives the parameters that lie at an address, as i32 [..., 2].
    """
    parameters = _requantization(op, pairs) if op["requantize"] else None

    def finish(total: Expr) -> Expr:
        total = wrap(total, word(signed))
        total = maximum(total, 0) if op["relu"] else total
        if parameters:
            multiplier, amount, zero_point = parameters
            rounding = op.rounding(op["rounding"])
            if result.bits == 32:  # Only here does it show that the chip saturates before the zero point.
                scaled = integer_rules.scale(op.chip, total * multiplier, amount, rounding)
                total = integer_rules.saturate(scaled, DType.I32) + zero_point
            else:
                total = integer_rules.requantize(
                    op.chip, total, multiplier, amount, zero_point, rounding, result
                )
        return integer_rules.saturate(total, result, symmetric=op.is_symmetric(result))

    return finish


def _requantization(op: Operation, pairs: Callable[[int], View] | None) -> tuple[Expr, Expr, Expr]:
    """The multiplier, the shift and the zero point."""
    if pairs is None or op["operand5_constant"]:
        return (
            constant(op.register(REQUANTIZATION_REGISTER), DType.I32),
            constant(op.register(_SHIFT_REGISTER), DType.I8),
            constant(op.register(_RESULT_ZERO_POINT_REGISTER), DType.I16),
        )
    view = pairs(op.register(REQUANTIZATION_REGISTER))
    multiplier, packed = (load(view[(*[slice(None)] * (len(view.shape) - 1), part)]) for part in (0, 1))
    return multiplier, wrap(packed, DType.I8), packed >> 16
