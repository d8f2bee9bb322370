"""Convolutions, matrix products and pools."""

from collections.abc import Callable

import numpy as np

from fuzz_commands.bm168x.case import Bm168xCase, Tensor
from fuzz_commands.bm168x.vector_operands import FP8, floats, saturation
from fuzz_commands.values import Style
from tpuhal.numerics import Array, DType
from tpuhal_bm168x.isa.tensors import ROUNDINGS, Packing, Shape, precision_of, sign_bit_of

Fields = dict[str, int]
Place = Callable[[DType, int], Tensor]
"""Makes room for so many values of a type for each channel or column of the result."""

_SAFE_BF16 = 127 - 40 << 7
_SMALL_WORD = (1 << 29) - 1


def _integer(case: Bm168xCase, *widths: int) -> DType:
    return DType.integer(case.pick(*widths), signed=case.chance(0.6))


def _narrow_widths(case: Bm168xCase) -> tuple[int, ...]:
    return (4, 8, 8) if DType.I4 in case.chip.traits.types else (8,)


def _typed(operand: str, dtype: DType) -> Fields:
    return {f"{operand}_prec": precision_of(dtype), **_signed(operand, dtype)}


def _signed(operand: str, dtype: DType) -> Fields:
    return {f"{operand}_sign": sign_bit_of(dtype)}


def _sparse(case: Bm168xCase) -> Style:
    """Long sums of the odd styles are nearly all NaN, so one operand is often tame."""
    return case.pick(case.style, case.style, "small", "plain")


def _avoid_underflow(case: Bm168xCase, dtype: DType, data: Array) -> None:
    """Where a group of bf16 products cancels to a subnormal, the BM1688 oracle gives a number that depends on
    other results. So there, tiny normal operands become subnormal.
    """
    if case.chip.traits.fuses_products and dtype is DType.BF16 and not case.name.startswith("pord"):
        words = data.view("u2")
        words[words & 0x7F80 < _SAFE_BF16] &= 0x807F


def _constant(case: Bm168xCase, dtype: DType) -> int:
    word = np.array([case.constant(dtype)], "u4")
    _avoid_underflow(case, dtype, word)
    return int(word[0])


def _emit(case: Bm168xCase, **fields: int) -> None:
    for block in case.blocks:
        _avoid_underflow(case, block.dtype, block.data)
    case.emit(long=None, **fields)


def _operand(case: Bm168xCase, operand: str, tensor: Tensor, constant: float = 0.25) -> Fields:
    if case.chance(constant):
        value = _constant(case, tensor.dtype) if case.chance(0.7) else 0
        return {f"{operand}_const": 1, f"{operand}_addr": value}
    return {f"{operand}_addr": tensor.address}


def _per_channel(case: Bm168xCase, channels: int, lane: int) -> Place:
    def place(dtype: DType, count: int) -> Tensor:
        shape = 1, channels, 1, count
        return case.local(dtype, shape, Packing.COMPACT, lane=lane, align=dtype.nbytes(count))

    return place


def _result(case: Bm168xCase, dtype: DType, shape: Shape, lane: int = 0) -> Fields:
    """There is room for a partial sum of 32 bits."""
    room = case.local(DType.F32 if dtype.is_float else DType.I32, shape, lane=lane)
    sign = _signed("res0", dtype) if case.chip.traits.fuses_products else {}
    return {"res0_addr": room.address, "res0_prec": precision_of(dtype), **sign}


def _result_type(case: Bm168xCase, dtype: DType) -> DType:
    if dtype in FP8:
        return case.pick(*FP8, DType.F16, DType.F32)
    if dtype.is_float:
        return case.pick(dtype, DType.F32)
    return _integer(case, *_narrow_widths(case), 16, 32)


def _second_float(case: Bm168xCase, first: DType) -> DType:
    return case.pick(*FP8) if first in FP8 else first


def _float_bias(case: Bm168xCase, dtype: DType) -> DType:
    if not case.chip.traits.types_every_operand or dtype is DType.F32:
        return DType.F32
    return case.pick(DType.F32, DType.F16 if dtype in FP8 else dtype)


def _bias(case: Bm168xCase, tensor: Tensor) -> Fields:
    typed = _typed if case.chip.traits.types_every_operand and tensor.dtype.is_float else _signed
    return _operand(case, "opd2", tensor, 0.4) | typed("opd2", tensor.dtype)


def _fused(case: Bm168xCase, dtype: DType, place: Place | None = None) -> Fields:
    """BM1688's ReLU and requantisation."""
    if not case.chip.traits.fuses_products:
        return {}
    fields = {"relu": int(case.chance(0.3))}
    if dtype in FP8 and place:
        is_constant = case.chance()
        case.set_registers({6: case.constant(DType.F32) if is_constant else place(DType.F32, 1).address})
        fields |= {"rq": case.pick(0, 1), "opd5_const": int(is_constant)}
    if dtype.is_float:
        return fields | saturation(case)
    fields |= {"sym_range": case.pick(0, 1), "rq": case.pick(0, 1), "opd2_n_str": case.between(0, 6)}
    least = case.pick(-8, -45, -128)
    if place and case.chance():
        pairs = place(DType.I32, 2)
        shifts = pairs.block.data[:, 4::8]
        shifts[:] = case.integers(least, case.pick(4, 4, 127), shifts.shape) & 255
        case.set_registers({6: pairs.address})
        return fields
    shift = case.pick(case.between(least, 0), case.between(least, 0), case.between(0, case.pick(31, 127)))
    case.set_registers({6: case.constant(DType.I32), 32: shift, 33: case.constant(DType.I16)})
    return fields | ({"opd5_const": 1} if place else {})


def _zero_point(case: Bm168xCase, dtype: DType, place: Place) -> Fields:
    """BM1688 holds a zero point in 16 bits, but it must lie in its operand's range."""
    if case.chance(0.6):
        case.set_registers({5: case.pick(0, case.between(*dtype.range))})
        return {"opd4_const": 1}
    tensor = place(DType.I16, 1)
    values = tensor.block.data.view("i2")
    values[:] = case.integers(*dtype.range, values.shape)
    case.set_registers({5: tensor.address})
    return {}


def _window(case: Bm168xCase, most_inserted: int) -> Fields:
    mode = case.pick(0, 0, 0, 1, 2, 3)
    fields = {"pad_mode": mode}
    for axis, letter, sides in (("h", "y", ("up", "dn")), ("w", "x", ("lf", "rt"))):
        size, kernel = case.between(1, 5), case.pick(1, 1, 2, 3, 3, case.between(4, 7))
        insert = case.pick(0, 0, 0, 1, case.between(0, most_inserted))
        filled = (size - 1) * (insert + 1) + 1
        most = 15 if mode in (0, 2) else min(15, filled - (mode == 1))
        pads = [min(most, case.pick(0, 0, 1, 2, case.between(0, 15))) for _ in sides]
        room = filled + sum(pads)
        kernel = min(kernel, room)
        dilation = min(case.pick(1, 1, 2, case.between(1, 15)), max(1, (room - 1) // max(1, kernel - 1)))
        spare = room - (kernel - 1) * dilation - 1
        stride = max(case.pick(1, 1, 2, 3, case.between(1, 15)), spare // 6)
        fields |= {
            f"opd0_{axis}": size,
            f"opd1_{axis}": kernel,
            f"res0_{axis}": spare // stride + 1,
            f"res_op_{letter}_str": stride,
            f"opd0_{letter}_ins0": insert,
            f"opd1_{letter}_ins0": dilation - 1,
            **{f"opd0_{side}_pad": pad for side, pad in zip(sides, pads, strict=True)},
        }
    return fields


def _fills(case: Bm168xCase, dtype: DType, channels: int, lane: int) -> Fields:
    fields = _operand(case, "opd3", _per_channel(case, channels, lane)(dtype, 2), 0.6)
    return fields | {"res1_addr": _constant(case, dtype)}


def _keep_below_sign_bit(case: Bm168xCase, fields: Fields) -> None:
    """The BM1688 oracle stops when an unsigned convolution reaches 2**31."""
    fields["opd2_addr"] &= _SMALL_WORD
    for block in case.blocks:
        if block.dtype.bits == 32:
            block.data.view("u4")[:] &= _SMALL_WORD


def _convolution(case: Bm168xCase) -> None:
    chip, shifted = case.chip, case.name != "conv.normal"
    integers = shifted or case.chance()
    dtype = _integer(case, *_narrow_widths(case)) if integers else case.pick(*floats(case))
    weight_type = _integer(case, *_narrow_widths(case)) if integers else _second_float(case, dtype)
    fields, n, channels, filters = _window(case, 14), case.between(1, 2), case.channels(), case.channels()
    source, lane = case.lane() if dtype is DType.F32 else 0, case.lane()
    shape = n, channels, fields["opd0_h"], fields["opd0_w"]
    if case.chance(0.3):
        image = case.local(dtype, shape, case.strides(shape, source), lane=source, align=dtype.itemsize)
        fields |= {"opd0_str": 3, **image.stride_fields("opd0")}
    else:
        image = case.local(dtype, shape, lane=source)
    block = 1 if dtype is DType.F32 else chip.traits.product_bytes * 8 // max(dtype.bits, weight_type.bits)
    layout = 1, filters, -(-channels // block) * fields["opd1_h"] * fields["opd1_w"], block
    weights = case.local(weight_type, layout, Packing.COMPACT, lane=lane, style=_sparse(case))
    fields |= _typed("opd0", dtype) | _signed("opd1", weight_type) | _operand(case, "opd1", weights, 0.15)
    place = _per_channel(case, filters, lane)
    third = (
        _float_bias(case, dtype)
        if not integers
        else _integer(case, 32 if chip.traits.fuses_products else 16 if shifted else 8)
    )
    fields |= _bias(case, place(third, 1))
    if shifted:
        fields |= {"opd3_const": 1, "opd3_addr": case.pick(0, case.between(0, 12), case.between(0, 31))}
    else:
        fields |= _fills(case, dtype, channels, source)
    if chip.traits.fuses_products:
        fields |= _typed("opd1", weight_type) | _fused(case, dtype, place)
        fields |= _zero_point(case, weight_type, place) if integers else {}
    result = _result_type(case, dtype)
    fields |= _result(case, result, (n, filters, fields["res0_h"], fields["res0_w"]), lane)
    if chip.traits.fuses_products and not (dtype.is_signed or weight_type.is_signed):
        _keep_below_sign_bit(case, fields)
    _emit(
        case,
        **fields,
        res0_n=n,
        res0_c=filters,
        opd0_c=channels,
        opd0_addr=image.address,
        kernel_rotate=case.pick(0, 1),
        res_add=int((result.bits == 32 or not integers) and not shifted and case.chance()),
    )


def _mm(case: Bm168xCase) -> None:
    shifted, new = case.name != "mm.normal", case.chip.traits.fuses_products
    dtype = _integer(case, 8) if shifted else case.pick(DType.F32, *(_integer(case, n) for n in (8, 16, 32)))
    other = dtype if dtype.is_float else _integer(case, dtype.bits)
    lane, slots, width = case.lane(), case.channels(), case.pick(1, 2, case.between(1, 20))
    height, left_slots, left_width = case.between(1, 5), case.pick(1, 2, case.channels()), case.between(1, 5)
    last, transposed = case.between(1, left_width), case.pick(0, 1)
    rows, depth = (height, (left_slots - 1) * left_width + last)[:: -1 if transposed else 1]
    if max(rows, depth) > 20:
        slots, width = min(slots, 3), min(width, 4)
    left = case.local(dtype, (height, left_slots, 1, left_width), lane=case.lane(), style=_sparse(case))
    right = case.local(other, (depth, slots, 1, width), lane=lane)
    wide = dtype.bits == 32
    third = dtype if dtype.is_float else _integer(case, 8 if wide else 16 if shifted else 32)
    columns = case.local(third, (1, slots, 1, width), lane=lane)
    fields = _operand(case, "opd0", left, 0.15) | _typed("opd0", dtype) | _signed("opd1", other)
    fields |= _operand(case, "opd2", columns, 0.4) | _signed("opd2", third)
    result = _result_type(case, dtype) if dtype.is_float or (new and not wide) else _integer(case, 32)
    if shifted:
        result = _integer(case, 8, 16)
        left_shift, right_shift = (case.pick(0, case.between(0, 8), case.between(0, 31)) for _ in range(2))
        fields["opd3_addr"] = left_shift | right_shift << 8
    if wide and not dtype.is_float:
        shifts = case.pick(-64, -128) if third.is_signed else 0, case.pick(0, 4, 31, 127)
        columns.block.data[:] = case.integers(*shifts, columns.block.data.shape) & 255
        if "opd2_const" in fields:
            fields["opd2_addr"] = case.between(*shifts) & 255
        fields["opd2_n_str"] = case.rng.randrange(len(ROUNDINGS))
    else:
        fields |= _fused(case, dtype) | {"res_add": int((shifted or new or dtype.is_float) and case.chance())}
    _emit(
        case,
        **fields,
        **_result(case, result, (rows, slots, 1, width), lane),
        res0_c=slots,
        res0_w=width,
        opd0_n=height,
        opd0_c=left_slots,
        opd0_w=left_width,
        opd1_w=last,
        opd1_addr=right.address,
        left_tran=transposed,
    )


def _mm2(case: Bm168xCase) -> None:
    integers, new, form = case.chance(), case.chip.traits.fuses_products, case.name[-2:]
    dtype = _integer(case, *_narrow_widths(case)) if integers else case.pick(*floats(case)[1:])
    other = _integer(case, *_narrow_widths(case)) if integers else _second_float(case, dtype)
    rows, depth, columns = case.channels(), case.channels(), case.pick(case.channels(), case.between(1, 9))
    first, second = {
        "nn": ((rows, depth), (depth, columns)),
        "nt": ((rows, depth), (columns, depth)),
        "tt": ((depth, columns), (rows, depth)),
    }[form]

    def by_column(dtype: DType, count: int) -> Tensor:
        return case.local(dtype, (1, case.chip.lanes, 1, columns * count))

    place = _per_channel(case, rows, 0) if form == "tt" else by_column
    fields = _operand(case, "opd0", case.local(dtype, (1, first[0], 1, first[1]), style=_sparse(case)), 0.15)
    fields |= _operand(case, "opd1", case.local(other, (1, second[0], 1, second[1])), 0.15)
    fields |= _typed("opd0", dtype) | _signed("opd1", other)
    if new:
        bias = _integer(case, 32) if integers else _float_bias(case, dtype)
        fields |= _bias(case, place(bias, 1))
        fields |= _typed("opd1", other) | _fused(case, dtype, place)
        fields |= _zero_point(case, other, place) if integers else {}
    elif integers:
        fields |= _operand(case, "opd2", place(other, 1), 0.5)
    _emit(
        case,
        **fields,
        **_result(
            case, DType.I32 if integers and not new else _result_type(case, dtype), (1, rows, 1, columns)
        ),
        res0_c=rows,
        res0_w=columns,
        opd1_c=second[0],
        opd1_w=second[1],
        res_add=case.pick(0, 1),
    )


def _regions(case: Bm168xCase, dtype: DType) -> Fields:
    height, width, count = case.between(1, 6), case.between(1, 6), case.channels()
    regions = _per_channel(case, count, 0)(DType.U16, 4)
    regions.fill(case.integers(0, 5, (1, count, 1, 4)) % [width, height, width, height])
    fields = {"opd0_h": height, "opd0_w": width, "opd1_h": case.between(1, 4), "opd1_w": case.between(1, 4)}
    fields |= {"res0_h": 1, "res0_w": count, "opd3_addr": regions.address}
    return fields | {"opd2_const": 1, "opd2_addr": case.constant(dtype)}


def _pool(case: Bm168xCase) -> None:
    name, new = case.name, case.chip.traits.fuses_products
    widths = (8, 16) if case.chip.traits.pools_16_bit_integers and ("max" in name or "min" in name) else (8,)
    dtype = _integer(case, *widths) if case.chance() or name.endswith("relu") else case.pick(*floats(case))
    n, channels, lane = case.between(1, 2), case.channels(), case.lane()
    place = _per_channel(case, channels, lane)
    fields = (
        _regions(case, dtype) if "roi" in name else _window(case, 7) | _fills(case, dtype, channels, lane)
    )
    image = case.local(dtype, (n, channels, fields["opd0_h"], fields["opd0_w"]), lane=lane)
    shape, result = (n, channels, fields["res0_h"], fields["res0_w"]), dtype
    if "depthwise" in name or "avg" in name:
        result = dtype if dtype.is_float and dtype not in FP8 else _result_type(case, dtype)
        weight_type = _second_float(case, dtype) if dtype.is_float else _integer(case, 8)
        weights = place(weight_type, fields["opd1_h"] * fields["opd1_w"])
        fields |= _operand(case, "opd1", weights, 1 if "avg" in name else 0.2) | _signed("opd1", weight_type)
        fields |= _fused(case, dtype, place) | {"kernel_rotate": int("depthwise" in name and case.chance())}
        fields |= {"rq": 1} if result in FP8 else {}
    elif new:
        fields["relu"] = int(case.chance(0.3))
        if "roi" not in name:
            fields["opd2_addr"] = case.pick(0xFFFFFFFF, case.local(DType.I32, shape, lane=lane).address)
            if case.chip.traits.pools_compare_as_vectors and dtype.is_float and fields["relu"]:
                fields["opd2_addr"] = 0xFFFFFFFF
    shift = case.pick(0, case.between(0, 12), case.between(0, 40))
    if name.startswith("pord.depthwise"):
        bias = dtype if dtype.is_float else _integer(case, 32)
        if dtype in FP8:
            bias = DType.F32 if fields["rq"] else result
        fields |= _operand(case, "opd2", place(bias, 1), 0.4) | _signed("opd2", bias)
        if not new and not dtype.is_float:
            fields |= {"res1_addr": fields["res1_addr"] | shift << 8, "opd2_n_str": case.between(0, 6)}
    elif name == "pord.avgpooling" and not new and not dtype.is_float:
        fields |= {"opd2_const": 1, "opd2_addr": shift}
    _emit(
        case,
        **fields,
        **_typed("opd0", dtype),
        **_result(case, result, shape, lane),
        res0_n=n,
        res0_c=channels,
        opd0_addr=image.address,
    )


_POOLS = ("depthwise", "avgpooling", "maxpooling", "minpooling")
GENERATORS = {
    **dict.fromkeys(("conv.normal", "conv.wrq", "conv.wrqrelu"), _convolution),
    **dict.fromkeys(("mm.normal", "mm.wrq", "mm.wrqrelu"), _mm),
    **dict.fromkeys(("mm2.nn", "mm2.nt", "mm2.tt"), _mm2),
    **{f"pord.{prefix}{name}": _pool for prefix in ("", "roi_") for name in _POOLS},
    "pord.depthwise_relu": _pool,
}
