"""Products of matrices whose rows are dealt over the lanes."""

from collections.abc import Iterator

import attrs
import numpy as np

from tpuhal import CommandError, limits
from tpuhal.numerics import DType
from tpuhal.sim import Expr, Host, Map, Op, Sum, View, load, matmul, maximum, minimum, scratch, select, wrap
from tpuhal_bm168x.sim.matrix import float_results, float_sums, results
from tpuhal_bm168x.sim.matrix.results import any_sign, operand_type, result_type, word
from tpuhal_bm168x.sim.operands import Lowering, Operation, constant
from tpuhal_bm168x.sim.vector import integer_rules


@attrs.frozen
class _Product:
    """`left` is [rows, depth] and `right` is [depth, columns]."""

    op: Operation
    rows: int
    depth: int
    left: Expr

    @classmethod
    def of(cls, op: Operation, dtype: DType) -> "_Product":
        height, width = op["operand0_n"], (op["operand0_c"] - 1) * op["operand0_w"] + op["operand1_w"]
        if min(height, width, op["result_c"]) < 1:
            raise CommandError("a matrix has no elements")
        if op["operand0_constant"]:
            left = constant(op["operand0_addr"], dtype)
        else:
            stored = op.matrix("operand0", dtype, height, width, op["operand0_w"])
            left = load(stored.transpose(1, 0) if op["transpose_left"] else stored)
        return cls(op, width, height, left) if op["transpose_left"] else cls(op, height, width, left)

    @property
    def right(self) -> Expr:
        return load(
            self._matrix("operand1", self.op.type("operand0", self.op["operand1_signed"]), self.depth)
        )

    def result(self, dtype: DType) -> View:
        return self._matrix("result", dtype, self.rows)

    def into(
        self,
        dtype: DType,
        *,
        rule: Sum | None = None,
        initial: tuple[Expr, ...] = (),
        finish: results.Finish = lambda total: total,
    ) -> Op:
        result = self.result(dtype)
        return matmul(result, self.left, self.right, self.depth, rule=rule, initial=initial, finish=finish)

    def old(self, dtype: DType) -> tuple[Expr, ...]:
        return (load(self.result(dtype)),) if self.op["accumulate"] else ()

    def column_values(self, dtype: DType) -> Expr:
        if self.op["operand2_constant"]:
            return constant(self.op["operand2_addr"], dtype)
        return load(self._matrix("operand2", dtype, 1))

    def _matrix(self, operand: str, dtype: DType, rows: int) -> View:
        width = self.op["result_w"]
        if dtype.bits < 8:
            return self.op.local(operand, dtype, (rows, self.op["result_c"], 1, width)).merge(1, 3)
        return self.op.matrix(operand, dtype, rows, self.op["result_c"] * width, width)


def _normal(op: Operation) -> Iterator[Op]:
    dtype = operand_type(op, "operand0", (DType.F32, DType.I8, DType.I16, DType.I32))
    product = _Product.of(op, dtype)
    result = result_type(op, dtype, signed=any_sign(op, "operand0", "operand1"))
    if dtype.is_float:
        yield _floats(op, product)
    elif dtype.bits == 32:
        yield from _wide(op, product, result)
    elif op.chip.traits.fuses_products:
        yield _requantized(op, product, result)
    else:
        if op["accumulate"]:
            raise CommandError("an integer product adds to its result only in mm.wrq and mm.wrqrelu")
        yield product.into(results.only_words(result))


def _floats(op: Operation, product: _Product) -> Op:
    def finish(total: Expr) -> Expr:
        total = float_results.relu(op, total) if op["relu"] and op.chip.traits.fuses_products else total
        return float_results.stored(op, total, DType.F32)

    rule, initial = float_sums.float_sum(
        op.chip, DType.F32, product.column_values(DType.F32), *product.old(DType.F32)
    )
    return product.into(DType.F32, rule=rule, initial=initial, finish=finish)


def _requantized(op: Operation, product: _Product, dtype: DType) -> Op:
    signed_products = any_sign(op, "operand0", "operand1")
    is_biased = results.has_bias(op) or op.chip.traits.matrices_always_biased
    signed = results.sum_is_signed(op) or (op.chip.traits.zero_bias_has_sign and any_sign(op, "operand2"))
    requantize = results.requantizing(op, dtype, signed=signed)
    bias = [product.column_values(word(op["operand2_signed"]))] if is_biased else []
    addends = (*product.old(word(signed)), *bias)
    if not (addends and op["relu"] and op["requantize"]):
        return product.into(dtype, initial=addends, finish=requantize)

    def finish(total: Expr) -> Expr:
        # Before a requantisation, the ReLU also sees the last addition before it wraps to 32 bits.
        return requantize(maximum(wrap(total, word(signed_products)) + addends[-1], 0))

    return product.into(dtype, initial=addends[:-1], finish=finish)


def _wide(op: Operation, product: _Product, dtype: DType) -> Iterator[Op]:
    """32-bit operands have a 64-bit sum, which is shifted and saturated."""
    result, left, right = product.result(results.only_words(dtype)), product.left, product.right
    (rows, columns), depth = result.shape, product.depth
    limits.check("the number of 64-bit terms in a command", result.size * depth, limits.COMMAND_ELEMENTS)
    halves = scratch((rows, columns, 2), DType.U32)

    factors = [
        scratch(shape, DType.integer(32, signed=operand.low < 0))
        for operand, shape in ((left, (rows, depth)), (right, (depth, columns)))
    ]

    def multiply() -> None:
        a, b = (factor.read().astype(np.int64) for factor in factors)
        halves.write(np.ascontiguousarray(a @ b).view(np.uint32).reshape(halves.shape))

    yield from (Map(factors[0], left), Map(factors[1], right), Host(multiply, factors, [halves]))
    total = load(halves[:, :, 1].raw) << 32 | load(halves[:, :, 0])
    amount = product.column_values(DType.integer(8, signed=bool(op["operand2_signed"])))
    unsigned = not (op.chip.traits.shifts_keep_sign or dtype.is_signed)
    if not op.chip.traits.shifts_keep_sign:
        # Here a shift to the left may overflow.
        total, amount = total << select(amount > 0, amount & 63, 0), minimum(amount, 0)
    scaled = integer_rules.scale_sum(op.chip, total, amount, op.rounding(op["rounding"]), unsigned=unsigned)
    yield Map(result, integer_rules.saturate(scaled, dtype))


def _shifted(op: Operation) -> Iterator[Op]:
    """The form with a 16-bit bias and partial sum."""
    dtype = operand_type(op, "operand0", (DType.I8,))
    product = _Product.of(op, dtype)
    signed, relu = results.sum_is_signed(op), op.name == "mm.wrqrelu"
    result = result_type(op, dtype, signed=signed and not relu)
    left_shift, right_shift = (results.short_shift(op["operand3_addr"] >> start & 255) for start in (0, 8))
    olds = product.old(DType.integer(16, signed=signed))
    bias = product.column_values(DType.integer(16, signed=bool(op["operand2_signed"])))
    shift = results.shifting(result, right_shift, signed=True, relu=relu)

    def finish(total: Expr) -> Expr:
        # Rounding adds 1 before the last bit is shifted out, and that may overflow.
        return shift(
            select(total.equals(DType.I32.range[1]), ~total, total) if right_shift.high == 1 else total
        )

    yield product.into(
        result,
        initial=(bias, *(integer_rules.saturate(old << left_shift, DType.I32) for old in olds)),
        finish=finish,
    )


LOWERINGS: dict[str, Lowering] = {"mm.normal": _normal, "mm.wrq": _shifted, "mm.wrqrelu": _shifted}
