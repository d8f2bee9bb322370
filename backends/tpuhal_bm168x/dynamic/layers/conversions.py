"""Layers that change a tensor's type or its quantisation."""

from collections.abc import Sequence

from tpuhal import UnsupportedError
from tpuhal.numerics import DType, Rounding
from tpuhal.sim import Expr, View, bits, load, rules, scalar, wrap
from tpuhal_bm168x.dynamic.layers.arithmetic import Real, element, rounding_of, shifted
from tpuhal_bm168x.dynamic.layers.define import Parameters, firmware_fault, layer
from tpuhal_bm168x.dynamic.lowering import Lowering, elements
from tpuhal_bm168x.isa.chips import Bm168xChip
from tpuhal_bm168x.sim.vector import cast_rules, integer_rules
from tpuhal_layers.catalog import choose

_TFLITE_SHIFTING_LEFT, _TFLITE, _MULTIPLY_AND_SHIFT = range(3)
_FROM_FLOAT = "per_channel:? scale:f offset:f _:2i rounding _"
_DEQUANTIZE = "per_channel:? multiplier shift zero_point mode left_shift _:2i rounding"
_REQUANTIZE = "per_channel:? multiplier shift zero_point _ mode _ input_zero_point rounding"


def converted(call: Lowering, x: View, target: DType, rounding: Rounding = Rounding.HALF_AWAY) -> View:
    source = x.dtype
    if source is target:
        return x
    if source.bits == target.bits == 16 and source.is_float and target.is_float:
        return converted(call, converted(call, x, DType.F32), target, rounding)
    return call.compute(target, lambda value: cast_rules.cast(call.chip, value, source, target, rounding), x)


@layer(74, "_:2i rounding", local="_:2i rounding _")
def cast(call: Lowering, p: Parameters) -> View:
    return converted(call, call.inputs[0], call.outputs[0], rounding_of(p.rounding))


def _by_channel(call: Lowering) -> list[Expr]:
    """The columns of the second input, which has a row per channel of the first, to broadcast over that."""
    _, channels, *inner = call.inputs[0].shape
    rows = call.reshape(call.inputs[1], channels, *[1] * len(inner), -1)
    columns = rows.transpose(len(inner) + 1, *range(len(inner) + 1))
    return [elements(columns[index]) for index in range(min(columns.shape[0], 3))]


@layer(132, _FROM_FLOAT, local=f"{_FROM_FLOAT} _")
def quantize(call: Lowering, p: Parameters) -> View:
    x, (dtype,), rounding = call.inputs[0], call.outputs, rounding_of(p.rounding)
    if x.dtype.is_float:
        if p.per_channel:
            raise UnsupportedError("quantising floats by channel is not supported")
        scaled = Real.of(call, x) * p.scale
        # The zero point is added to an f32 after rounding, and to a 16-bit float before.
        scaled, rest = (scaled, int(p.offset)) if x.dtype is DType.F32 else (scaled + p.offset, 0)
        whole = cast_rules.float_to_integer(bits(scaled.value), DType.F32, DType.I32, rounding)
        return call.compute(dtype, lambda _: rules.saturate(whole + scalar(rest), dtype), x)
    scale, offset, *_ = (
        _by_channel(call) if p.per_channel else (element(n, DType.F32) for n in (p.scale, p.offset))
    )
    return call.compute(
        dtype, lambda v: cast_rules.requantize(v, scale, offset, dtype, rounding, rounding), x
    )


@layer(134, "per_channel:? scale:f zero_point _:2i", local="per_channel:? scale:f zero_point _:2i")
def dequantize(call: Lowering, p: Parameters) -> View:
    x, (dtype,) = call.inputs[0], call.outputs
    if p.per_channel:
        raise UnsupportedError("dequantising by channel is not supported")
    centred = cast_rules.cast(
        call.chip, elements(x) - scalar(p.zero_point), DType.I32, dtype, Rounding.HALF_AWAY
    )
    return (Real.from_bits(call, dtype, centred, x.shape) * float(p.scale)).stored()


@layer(136, _DEQUANTIZE, local=f"{_DEQUANTIZE} _:2i")
def integer_dequantize(call: Lowering, p: Parameters) -> View:
    """Widens integers onto a finer scale, so that two tensors can be added."""
    x, (dtype,), rounding = call.inputs[0], call.outputs, rounding_of(p.rounding)
    if call.local:
        firmware_fault(call, "aborts on an integer dequantisation")
    if p.per_channel:
        raise UnsupportedError("dequantising by channel is not supported")
    scaled = (load(x) - scalar(p.zero_point)) * scalar(p.multiplier)
    if choose({0: False, 1: True}, p.mode, "dequantising mode"):
        scaled = rules.shift_right(scaled << scalar(p.left_shift), 31, Rounding.HALF_UP)
    return call.assign(call.new(x.shape, dtype), rules.saturate(shifted(scaled, -p.shift, rounding), dtype))


@layer(24, "multiplier shift _:2i rounding", local="multiplier shift _:2i rounding _")
def multiply_shift(call: Lowering, p: Parameters) -> View:
    (x,), (dtype,) = call.inputs, call.outputs
    scaled = shifted(load(x) * scalar(p.multiplier), p.shift, rounding_of(p.rounding))
    return call.assign(call.new(x.shape, dtype), rules.saturate(scaled, dtype))


def requantized(
    chip: Bm168xChip,
    x: Expr,
    terms: Sequence[Expr],
    dtype: DType,
    rounding: Rounding,
    mode: int = _MULTIPLY_AND_SHIFT,
) -> Expr:
    """`terms` are the multiplier, the shift to the left, and the zero point."""
    multiplier, shift, zero_point = terms
    if mode in (_TFLITE_SHIFTING_LEFT, _TFLITE):
        high_half = rules.shift_right((x << shift) * multiplier, 31, Rounding.HALF_UP)
        return rules.saturate(rules.shift_right(high_half, -shift, Rounding.HALF_AWAY) + zero_point, dtype)
    if mode != _MULTIPLY_AND_SHIFT:
        raise UnsupportedError(f"requantising mode {mode} is not supported")
    scaled = integer_rules.requantize(chip, x, multiplier, shift, zero_point, rounding, dtype)
    return rules.saturate(scaled, dtype)


def requantizing_terms(chip: Bm168xChip, words: Sequence[Expr]) -> list[Expr]:
    """The terms for `requantized`, from a channel's i32 words. Some chips pack the last two in one."""
    zero_point = words[1] >> 16 if chip.traits.packs_quantization else wrap(words[2], DType.I16)
    return [words[0], wrap(words[1], DType.I8), zero_point]


@layer(133, _REQUANTIZE, local=f"{_REQUANTIZE} _")
def requantize(call: Lowering, p: Parameters) -> View:
    x, (dtype,) = call.inputs[0], call.outputs
    if p.per_channel:
        terms = requantizing_terms(call.chip, _by_channel(call))
    else:
        terms = [scalar(p.multiplier), wrap(scalar(p.shift), DType.I8), scalar(p.zero_point)]
    centred = load(x) - scalar(p.input_zero_point)
    result = requantized(call.chip, centred, terms, dtype, rounding_of(p.rounding), p.mode)
    return call.assign(call.new(x.shape, dtype), result)
