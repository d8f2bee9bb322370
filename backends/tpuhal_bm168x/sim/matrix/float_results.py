"""How a command's float sum starts from its bias, and ends in its result."""

from collections.abc import Callable

from tpuhal import CommandError, UnsupportedError
from tpuhal.numerics import DType
from tpuhal.sim import Expr, bits, from_bits, maximum, select
from tpuhal.sim.rules import SIGN, narrow
from tpuhal_bm168x.sim.matrix import float_sums
from tpuhal_bm168x.sim.matrix.results import FP8, REQUANTIZATION_REGISTER, has_bias
from tpuhal_bm168x.sim.operands import Operation, constant
from tpuhal_bm168x.sim.vector import float_rules
from tpuhal_bm168x.sim.vector.fp8_rules import held


def bias_type(op: Operation, source: DType) -> DType:
    """A bias is f32, unless the chip lets a command say otherwise."""
    if not op.chip.traits.types_every_operand or source is DType.F32 or not has_bias(op):
        return DType.F32
    dtype = op.type("operand2")
    if dtype not in (DType.F32, DType.F16 if source in FP8 else source):
        raise CommandError(f"a sum of {source} products cannot have a bias of {dtype}")
    return dtype


def scale(op: Operation, source: DType, scales: Callable[[int], Expr]) -> Expr | None:
    """What a sum of fp8 products is multiplied by, if anything. `scales` loads the f32s at an address."""
    if not op["requantize"] or FP8[0] not in op.chip.traits.types:
        return None
    if source not in FP8:
        raise UnsupportedError(f"a sum of {source} products cannot be requantised")
    at = op.register(REQUANTIZATION_REGISTER)
    return constant(at, DType.F32) if op["operand5_constant"] else scales(at)


def stored(
    op: Operation, total: Expr, dtype: DType, factor: Expr | None = None, *, saturating: bool = False
) -> Expr:
    """The bits of the sum times `factor`, in the result's type."""
    if factor is None:
        return float_sums.stored(op.chip, total, dtype)
    # The scaling is plain f32 arithmetic. Only some instructions let its NaNs through as they are.
    keeps_nans = not op.name.startswith("mm2") and not op.name.endswith("depthwise")
    settled = float_sums.stored(op.chip, total, DType.F32)
    scaled = from_bits(float_rules.multiply(settled, bits(factor), DType.F32))
    if dtype is DType.F32:
        return bits(scaled) if keeps_nans else float_sums.stored(op.chip, scaled, dtype)
    nan = (bits(scaled) | ~SIGN) >> 32 - dtype.bits if keeps_nans else None
    return narrow(held(scaled, dtype) if saturating else scaled, dtype, nan=nan)


def relu(op: Operation, total: Expr) -> Expr:
    """A NaN gives 0, unless the chip has a single one."""
    return select(total <= 0, 0.0, total) if op.chip.traits.single_nan else maximum(total, 0.0)
