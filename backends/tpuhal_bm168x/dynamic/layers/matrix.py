"""Matrix products."""

import numpy as np

from tpuhal import UnsupportedError
from tpuhal.numerics import DType
from tpuhal.sim import Expr, Host, View, load, rules, scalar, to_float
from tpuhal_bm168x.dynamic.layers.arithmetic import Real, relu, rounding_of
from tpuhal_bm168x.dynamic.layers.conversions import requantized
from tpuhal_bm168x.dynamic.layers.define import Parameters, firmware_fault, layer, signed_as_input
from tpuhal_bm168x.dynamic.layers.pooled import along, moved
from tpuhal_bm168x.dynamic.layers.products import Finish, multiply
from tpuhal_bm168x.dynamic.lowering import Lowering, table
from tpuhal_bm168x.sim.matrix import float_sums

_REQUANTIZING = "mode multiplier shift zero_point rounding"
_FULLY_CONNECTED = (
    "right_transposed has_bias relu limit:f _:2i right_zero_point _ left_zero_point "
    f"{_REQUANTIZING} per_channel@1.10.. _@1.10.. _:Q@1.10.. _@1.10.."
)
_BATCHED = (
    "_ left_transposed right_transposed _:? right_zero_point left_zero_point has_bias:? heads_inside:? "
    f"relu:? limit:f {_REQUANTIZING} _ per_channel:?@1.10.."
)


def _factors(call: Lowering) -> list[View]:
    # A product starts each row of 4-bit elements on a new byte, and other layers each channel.
    left, columns = call.inputs[0].shape, call.packed.get(1, 0)
    if call.has_4_bit_activations and (len(left) == 2 or (len(left) > 3 and (left[-1] % 2 or columns % 2))):
        firmware_fault(call, "misplaces the rows of a 4-bit matrix")
    factors = list(call.inputs[:2])
    for position, length in call.packed.items():
        factors[position] = call.dense(along(call.unpacked(factors[position]), -1, slice(length)))
    return factors


@layer(3, _FULLY_CONNECTED)
def fully_connected(call: Lowering, p: Parameters) -> View:
    left, right = _factors(call)
    if len(right.shape) == 1:
        firmware_fault(call, "gives no shape to the product of a matrix and a vector")
        return along(_product(call, p, left, right[:, None]), -1, 0)
    right = right.reshape(right.shape[-2:])
    return signed_as_input(
        call, _product(call, p, left, right.transpose(1, 0) if p.right_transposed else right)
    )


@layer(65, _BATCHED)
def matmul(call: Lowering, p: Parameters) -> View:
    """With `heads_inside`, the batch is the last axis but one, as attention heads are after a reshape."""
    left, right = (moved(x, -3, -2) if p.heads_inside else x for x in _factors(call))
    left = moved(left, -1, -2) if p.left_transposed else left
    right = moved(right, -1, -2) if p.right_transposed else right
    result = signed_as_input(call, _product(call, p, left, right), 0 if left.dtype.is_signed else 1)
    return moved(result, -3, -2) if p.heads_inside else result


def _product(call: Lowering, p: Parameters, left: View, right: View) -> View:
    chip, (dtype,) = call.chip, call.outputs
    if len(left.shape) == 1:
        return along(_product(call, p, left[None], right), -2, 0)
    bias = call.inputs[2] if p.has_bias else None
    bias = bias.reshape([bias.size]) if bias is not None and bias.size == right.shape[-1] else bias
    if dtype.is_float:
        return linear(call, left, right, bias, p.relu, p.limit)

    def rule(total: Expr, start: Expr, multiplier: Expr) -> Expr:
        total = relu(total + start, p.relu)
        if p.mode < 0:
            return rules.saturate(total, dtype)
        terms = [multiplier, scalar(p.shift), scalar(p.zero_point)]
        return requantized(chip, total, terms, dtype, rounding_of(p.rounding), p.mode)

    multipliers = call.reshape(call.inputs[-1], -1) if p.per_channel else table(p.multiplier, DType.I32)
    finish = Finish(dtype, rule, [bias or table(0, DType.I32), multipliers])
    return multiply(call, left, right, finish, zero_points=(p.left_zero_point, p.right_zero_point))


def linear(
    call: Lowering, left: View, right: View, bias: View | None, rectify: int = 0, limit: float = -1.0
) -> View:
    """A product of floats, a bias and a ReLU. Only some chips can start a 16-bit product from the bias."""
    (dtype,), by_column = call.outputs, bias is not None and bias.shape == right.shape[-1:]
    starts = by_column and (dtype is DType.F32 or call.chip.traits.fuses_products)
    return multiply(
        call,
        left,
        right,
        _biased(call, dtype, None if starts else bias, rectify, limit),
        bias if starts else None,
    )


def _biased(call: Lowering, dtype: DType, bias: View | None, rectify: int = 0, limit: float = -1.0) -> Finish:
    """A 16-bit product is rounded before its bias is added."""

    def rule(total: Expr, *terms: Expr) -> Expr:
        result = Real.from_bits(call, dtype, float_sums.stored(call.chip, total, dtype))
        if bias is not None:
            result = result + Real.from_bits(call, bias.dtype, terms[0]).to(dtype)
        return result.relu(rectify, limit).bits

    return Finish(dtype, rule, [] if bias is None else [bias])


def _dequantized(call: Lowering, packed: View, scales: View, zero_points: View | None, bits: int) -> View:
    """Weights [row, column] from levels of 4 or 8 bits, with a scale and a zero point [row, group]."""
    if bits not in (4, 8):
        raise UnsupportedError(f"weights of {bits} bits are not supported")
    dtype, parts = scales.dtype, 8 // bits
    grouped = packed.split(1, packed.shape[1] // scales.shape[1])
    weights = call.new((*grouped.shape, parts), dtype)
    for part in range(parts):
        level = load(grouped) >> 4 * part & 15 if bits == 4 else load(grouped)
        if zero_points is not None:
            level = level - load(zero_points[:, :, None])
        exact = Real.from_bits(call, dtype, rules.narrow(to_float(level), dtype))
        (exact * Real.of(call, scales[:, :, None])).stored(weights[:, :, :, part])
    return weights.merge(1, 3)


def _by_rows(call: Lowering, x: View, weights: View, bias: View | None = None) -> View:
    """x [..., k] times the transpose of weights [n, k], whose rows are read as they lie."""
    columns = call.reshape(x, -1, x.shape[-1]).transpose(1, 0)
    finish = _biased(call, x.dtype, None if bias is None else call.reshape(bias, -1, 1))
    return call.reshape(
        multiply(call, weights, columns, finish).transpose(1, 0), *x.shape[:-1], weights.shape[0]
    )


@layer(155, "has_bias:? signed:? transposed:? bits has_zero_points:? group _@1.14..")
def quantized_matmul(call: Lowering, p: Parameters) -> View:
    """16-bit activations times weights of 4 or 8 bits, which have a scale per group along a row."""
    x, packed, scales, *rest = call.inputs
    packed = packed if p.transposed else packed.transpose(1, 0)

    def by_group(terms: View) -> View:
        rows = (
            moved(terms, 0, 1) if p.group > 0 and len(terms.shape) == 3 else terms
        )  # They are stored by lane.
        return call.reshape(rows, packed.shape[0], -1)

    zero_points = by_group(rest.pop(0)) if p.has_zero_points else None
    weights = _dequantized(call, packed, by_group(scales), zero_points, p.bits)
    return _by_rows(call, x, weights, rest[0] if p.has_bias else None)


@layer(10011, "_:5Q _:3i bits group ...96")
def quantized_gather(call: Lowering, p: Parameters) -> View:
    """Rows of a table of 4 or 8 bits, which has a scale and a zero point per group along a row."""
    packed, indices, scales, zero_points = call.inputs
    firmware_fault(call, "aborts on a gather from a quantised table")
    tables = packed, scales, zero_points
    rows = [call.new((indices.size, whole.shape[1]), whole.dtype) for whole in tables]

    def gather() -> None:
        places = indices.read().ravel().astype(np.int64)
        for whole, target in zip(tables, rows, strict=True):
            inside = (places >= 0) & (places < whole.shape[0])
            target.write(np.where(inside[:, None], whole.take(0, places * inside).read(), 0))

    call.ops.append(Host(gather, [indices, *tables], rows))
    return call.reshape(_dequantized(call, rows[0], rows[1], rows[2], p.bits), *indices.shape, -1)
