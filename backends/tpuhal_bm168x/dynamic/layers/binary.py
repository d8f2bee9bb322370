"""Layers that combine tensors element by element, with broadcasting."""

import math
import operator
from collections.abc import Callable

import numpy as np

from tpuhal.numerics import DType, Rounding
from tpuhal.sim import Expr, View, host_view, load, maximum, minimum, rules, scalar, select, to_float
from tpuhal_bm168x.dynamic.layers.arithmetic import Real, constant, relu, rounding_of, shifted
from tpuhal_bm168x.dynamic.layers.define import Parameters, firmware_fault, layer, signed_as_input
from tpuhal_bm168x.dynamic.lowering import Lowering, table
from tpuhal_layers.catalog import choose

_ADD, _SUBTRACT, _MULTIPLY = range(3)
_OF_FLOATS: dict[int, Callable[[Real, Real], Real]] = {
    _ADD: operator.add,
    _SUBTRACT: operator.sub,
    _MULTIPLY: operator.mul,
    3: operator.truediv,
    4: Real.maximum,
    10000: Real.minimum,
    10007: lambda a, b: (a - b) * (a - b),
    10008: lambda a, b: a - (a / b).whole(Rounding.DOWN) * b,
    10009: lambda a, b: (a / b).whole(Rounding.DOWN),
}
_OF_INTEGERS: dict[int, Callable[[Expr, Expr], Expr]] = {
    _ADD: operator.add,
    _SUBTRACT: operator.sub,
    _MULTIPLY: operator.mul,
    4: maximum,
    10000: minimum,
    10013: operator.and_,
    10014: operator.or_,
    10015: operator.xor,
}
_TESTS: dict[int, Callable[[Expr, Expr], Expr]] = {
    10001: operator.gt,
    10002: operator.ge,
    10003: operator.lt,
    10004: operator.le,
    10005: Expr.equals,
    10006: lambda a, b: ~a.equals(b),
    10010: lambda a, b: ~(a.equals(0) | b.equals(0)),
    10011: lambda a, b: ~(a.equals(0) & b.equals(0)),
    10012: lambda a, b: a.equals(0) ^ b.equals(0),
}
_BINARY = "operation relu limit:f multipliers:2i shifts:2i _:2f zero_points:2i zero_point"
_CONSTANT = "constant:f _ swapped operation relu limit:f multiplier shift _:f zero_point"
_SHIFTED = "operation shift is_constant constant swapped rounding saturates:?"


def _unscaled(call: Lowering, p: Parameters, a: View, b: View) -> View:
    """A test, or arithmetic on floats."""
    if p.operation not in _TESTS:
        operation = choose(_OF_FLOATS, p.operation, "binary operation")
        return operation(Real.of(call, a), Real.of(call, b)).relu(p.relu, p.limit).stored()
    (dtype,), values = call.outputs, [Real.of(call, x).value if x.dtype.is_float else load(x) for x in (a, b)]
    passed = _TESTS[p.operation](*(map(to_float, values) if a.dtype.is_float or b.dtype.is_float else values))
    result = call.new(np.broadcast_shapes(a.shape, b.shape), dtype)
    return call.assign(result, select(passed, 1.0, 0.0) if dtype.is_float else select(passed, 1, 0))


def _as_loaded(call: Lowering) -> list[View]:
    """The operands of a binary layer, as a local group's firmware brings them into local memory."""
    operands = list(call.inputs)
    if not call.local or len(operands[0].shape) != len(operands[1].shape) or len(operands[0].shape) < 3:
        return operands
    for position, x in enumerate(operands):
        batch, channels, *inner = x.shape
        if call.is_weight[position] and min(batch, channels) > 1:
            firmware_fault(call, "swaps the batch and the channels of a weight", copied=True)
            operands[position] = x = x.reshape([channels, batch, *inner]).transpose(
                1, 0, *range(2, len(x.shape))
            )
        spreads = call.is_weight[position] and channels == 1 < min(batch, operands[1 - position].shape[1])
        if spreads and x.dtype.bits == 8 and math.prod(inner) % call.chip.vector_bytes:
            firmware_fault(call, "spreads only the first batch items of an 8-bit weight over the channels")
        if call.group_batch == 1 < batch:
            firmware_fault(call, "computes only the first of a batch that is broadcast", copied=True)
            operands[position] = x[:1]
    return operands


def _finished(x: Expr, p: Parameters, dtype: DType) -> Expr:
    return rules.saturate(relu(x, p.relu, p.limit) + scalar(p.zero_point), dtype)


@layer(31, f"{_BINARY} _:2i", local=[f"{_BINARY} _:3i", f"{_BINARY} _"])
@layer(33, f"{_BINARY} _:2i", local=[f"{_BINARY} _:3i", f"{_BINARY} _"])
def binary(call: Lowering, p: Parameters) -> View:
    (dtype,), operands = call.outputs, _as_loaded(call)
    if dtype.is_float or p.operation in _TESTS:
        return _unscaled(call, p, *operands)
    operation = choose(_OF_INTEGERS, p.operation, "integer operation")
    if call.local and dtype.bits > operands[0].dtype.bits:
        firmware_fault(call, "misreads an integer result that is wider than its operands")

    def rule(*values: Expr) -> Expr:
        a, b = (x - scalar(zero) for x, zero in zip(values, p.zero_points, strict=True))
        a = a * scalar(p.multipliers[0])
        if p.operation == _MULTIPLY:
            return _finished(shifted(a * b, p.shifts[0]), p, dtype)
        b = b * scalar(p.multipliers[1])
        return _finished(operation(shifted(a, p.shifts[0]), shifted(b, p.shifts[1])), p, dtype)

    return signed_as_input(call, call.compute(dtype, rule, *operands))


@layer(32, _CONSTANT, local=f"{_CONSTANT} _")
def binary_constant(call: Lowering, p: Parameters) -> View:
    (x,), (dtype,) = call.inputs, call.outputs
    own_type = x.dtype
    number = constant(p.constant, own_type if own_type.is_float else DType.I32)
    order = slice(None, None, -1 if p.swapped else 1)
    if dtype.is_float or p.operation in _TESTS:
        return _unscaled(call, p, *[x, host_view(number)][order])
    operation = choose(_OF_INTEGERS, p.operation, "integer operation")

    def rule(value: Expr) -> Expr:
        operands = [value * scalar(p.multiplier), scalar(int(number))]
        return _finished(shifted(operation(*operands[order]), p.shift), p, dtype)

    return call.compute(dtype, rule, x)


@layer(114, f"{_SHIFTED} _:2i", local=f"{_SHIFTED} _:3i")
def binary_shift(call: Lowering, p: Parameters) -> View:
    (dtype,) = call.outputs
    if call.local:
        firmware_fault(call, "aborts on arithmetic with a shift")
    operation = choose(_OF_INTEGERS, p.operation, "integer operation")
    operands = [call.inputs[0], table(p.constant, DType.I32) if p.is_constant else call.inputs[1]]

    def rule(a: Expr, b: Expr) -> Expr:
        result = shifted(operation(b, a) if p.swapped else operation(a, b), p.shift, rounding_of(p.rounding))
        return rules.saturate(result, dtype) if p.saturates else result

    return call.compute(dtype, rule, *operands)


@layer(29, "is_constant:2i constants:2f _:Q@1.9..", local="is_constant:2i constants:2f _:Q@1.9..")
def where(call: Lowering, p: Parameters) -> View:
    (condition, *tensors), (dtype,) = call.inputs, call.outputs
    yes, no = (
        host_view(constant(number, dtype)) if is_constant else tensors.pop(0).astype(dtype)
        for is_constant, number in zip(p.is_constant, p.constants, strict=True)
    )
    return call.compute(dtype, lambda _, a, b: select(load(condition).equals(0), b, a), condition, yes, no)


@layer(9, "axis _:2i relu limit:f _:3i rounding _", local="axis=1 relu limit:f _:10i rounding _:2i")
def scale(call: Lowering, p: Parameters) -> View:
    """A factor and perhaps a bias for each channel. Integers also have a shift."""
    (x, *given), (dtype,) = call.inputs, call.outputs
    terms = [call.reshape(term, -1, *[1] * (len(x.shape) - p.axis - 1)) for term in given]
    if dtype.is_float:
        factors, *bias = (Real.of(call, term) for term in terms)
        scaled = Real.of(call, x) * factors
        return (scaled + bias[0] if bias else scaled).relu(p.relu, p.limit).stored()

    def rule(value: Expr, factor: Expr, bias: Expr, shift: Expr) -> Expr:
        return rules.saturate(
            relu(rules.shift(value * factor + bias, shift, rounding_of(p.rounding)), p.relu), dtype
        )

    return call.compute(dtype, rule, x, *terms)
