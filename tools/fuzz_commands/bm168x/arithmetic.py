"""Elementwise arithmetic, and the same operations between two vectors (vc)."""

from collections.abc import Callable
from functools import partial

import attrs

from fuzz_commands.bm168x.case import Bm168xCase, Tensor
from fuzz_commands.bm168x.vector_operands import (
    FLOATS,
    FP8,
    INTEGERS,
    WHOLE_BYTES,
    Fields,
    constant,
    floats,
    integers,
    per_channel,
    pick_type,
    saturation,
    shaped,
    sign,
    symmetric_range,
    typed,
)
from tpuhal.numerics import DType
from tpuhal_bm168x.isa.tensors import Packing, Shape, Strides, precision_of

_STRIDED = 3


@attrs.frozen
class _Operation:
    """`second` bounds the second operand's values. A `shifted` operation may end with a shift."""

    operands: tuple[DType, ...]
    result: DType
    fields: Fields = attrs.field(factory=dict)
    second: tuple[int, int] | None = None
    shifted: bool = False


def _same(dtype: DType, count: int, **fields: int) -> _Operation:
    return _Operation((dtype,) * count, dtype, fields)


def _integer_sum(case: Bm168xCase) -> _Operation:
    a, b, result = (case.pick(*integers(case)) for _ in range(3))
    return _Operation((a, b), result, symmetric_range(case), shifted=True)


def _sum(case: Bm168xCase) -> _Operation:
    if not case.chance():
        return _integer_sum(case)
    first = case.pick(*(floats(case) if case.name.startswith("arith") else FLOATS))
    if first in FP8:
        second = case.pick(*FP8, *(() if case.name == "arith.sub" else (DType.F16, DType.F32)))
        result = pick_type(case, (*FP8, DType.F16, DType.F32), least=second.bits)
    elif first is DType.F32 and case.name == "arith.mul" and FP8[0] in floats(case):
        second, result = first, case.pick(*FP8, DType.F16, first, first)
    else:
        return _same(first, 2, **saturation(case))
    return _Operation((first, second), result, {"res0_sign": sign(result), **saturation(case)})


def _extreme(case: Bm168xCase) -> _Operation:
    return _same(case.pick(*floats(case), *integers(case)), 2)


def _bitwise(case: Bm168xCase) -> _Operation:
    bits = case.pick(8, 16, 32)
    a, b = (pick_type(case, INTEGERS, least=bits, most=bits) for _ in range(2))
    return _Operation((a, b), a)


def _division(case: Bm168xCase) -> _Operation:
    return _same(
        case.pick(*FLOATS) if case.chip.traits.divides_16_bits else DType.F32,
        2,
        opd2_n_str=case.between(0, 4),
    )


def _selection(case: Bm168xCase) -> _Operation:
    dtype = case.pick(*floats(case), *INTEGERS)
    result = pick_type(case, WHOLE_BYTES if dtype.is_float else INTEGERS, most=dtype.bits)
    fields = {"tsk_opd_num": 3, "opd2_prec": precision_of(result), **constant(case, "opd2", result)}
    return _Operation((dtype, dtype), result, fields)


def _shift(case: Bm168xCase, *, rotates: bool = False) -> _Operation:
    dtype = case.pick(*INTEGERS)
    amount = pick_type(case, (DType.I8, DType.I16, DType.I32), most=dtype.bits)
    limits = (-dtype.bits, dtype.bits) if rotates else case.pick((-8, 8), (-32, 32), (-128, 127))
    result = dtype if rotates else case.pick(*INTEGERS)
    return _Operation((dtype, amount), result, {"opd2_n_str": case.between(0, 6)}, limits)


def _accumulation(case: Bm168xCase) -> _Operation:
    if case.chance():
        return _same(DType.F32 if case.chip.traits.fuses_products else case.pick(*FLOATS), 2)
    bits = case.pick(4, 8) if DType.I4 in case.chip.traits.types else 8
    a, b = (DType.integer(bits, signed=case.chance()) for _ in range(2))
    left, right = (case.between(0, case.pick(2, 15, 31)) for _ in range(2))
    fields = {"opd2_const": 1, "opd2_addr": right << 8 | left, "opd2_n_str": case.between(0, 6)}
    fields |= {"tsk_opd_num": 3, **typed("opd2", DType.I16), **symmetric_range(case)}
    return _Operation((a, b), DType.integer(2 * bits, signed=True), fields)


def _doubled_high_half(case: Bm168xCase) -> _Operation:
    return _same(case.pick(*INTEGERS), 2, opd2_n_str=case.between(0, 6))


def _cast(case: Bm168xCase) -> _Operation:
    source, result = (case.pick(*floats(case), *FLOATS, *integers(case)) for _ in range(2))
    if {source, result} == {DType.F16, DType.BF16}:
        source = DType.F32
    rounding = case.between(0, 4 if source.is_float and not result.is_float else 6)
    fields = {"opd2_sign": sign(result), "opd2_n_str": rounding, **symmetric_range(case)}
    return _Operation((source,), result, fields)


def _bit_search(case: Bm168xCase) -> _Operation:
    dtype = case.pick(*INTEGERS)
    return _Operation((dtype,), pick_type(case, INTEGERS, most=dtype.bits))


def _operand(
    case: Bm168xCase, name: str, dtype: DType, shape: Shape, lane: int, *, aligned: bool
) -> tuple[Tensor, Fields]:
    """Aligned, compact, one element per lane, or with strides of its own, some of which may be 0."""
    layout = 0 if aligned else case.pick(0, 0, 1, _STRIDED, _STRIDED, _STRIDED if name == "res0" else 2)
    if dtype.bits < 8 and layout:
        layout = _STRIDED
    strides: Strides | Packing = (Packing.ALIGNED, Packing.COMPACT, (0, 1, 0, 0), (0, 0, 0, 0))[layout]
    if layout == _STRIDED:
        n, c, h, w = (
            0 if case.chance(0.03 if name == "res0" else 0.2) else s for s in case.strides(shape, lane)
        )
        strides = (n, c, h, w) if dtype.bits >= 8 else (2 * n, 2 * c, 2 * h, 1)
    tensor = case.local(dtype, shape, strides, lane=lane, align=dtype.itemsize if layout else None)
    fields = {f"{name}_addr": tensor.address, f"{name}_str": layout}
    return tensor, fields | (tensor.stride_fields(name) if layout == _STRIDED else {})


def _final_shift(case: Bm168xCase, channels: int, lane: int) -> Fields:
    low, high = case.pick((-4, 4), (-16, 0), (-63, 31), (30, 31), (32, 127), (-128, -64))
    dtype = case.pick(DType.I8, DType.I8, DType.I16, DType.I32)
    fields = {"tsk_opd_num": 3, "opd2_n_str": case.between(0, 6), **typed("opd2", dtype)}
    if case.chance():
        return {**fields, "opd2_const": 1, "opd2_addr": case.between(low, high) & (1 << dtype.bits) - 1}
    amounts = per_channel(case, dtype, channels, lane)
    amounts.fill(case.integers(low, high, amounts.shape))
    return {**fields, "opd2_addr": amounts.address}


def _elementwise(choose: Callable[[Bm168xCase], _Operation], case: Bm168xCase) -> None:
    operation, shape, lane = choose(case), case.shape(), case.lane()
    if case.name == "arith.copy_mb":
        shape = (4, *shape[1:])
    strided_nibbles = case.name == "arith.copy"
    nibbles = min(dtype.bits for dtype in (*operation.operands, operation.result)) < 8 and not strided_nibbles
    _, fields = _operand(case, "res0", operation.result, shape, lane, aligned=nibbles)
    fields |= {"tsk_opd_num": len(operation.operands), "res0_prec": precision_of(operation.result)}
    for name, dtype, limits in zip(
        ("opd0", "opd1"), operation.operands, (None, operation.second), strict=False
    ):
        fields |= typed(name, dtype)
        if case.chance(0.2):
            fields |= constant(case, name, dtype)
            fields |= {f"{name}_addr": case.between(*limits) & (1 << dtype.bits) - 1} if limits else {}
            continue
        tensor, placed = _operand(
            case, name, dtype, shape, lane, aligned=dtype.bits < 8 and not strided_nibbles
        )
        fields |= placed
        if limits:
            elements = tensor.block.data.view(dtype.numpy)
            elements[:] = case.integers(*limits, elements.shape)
        elif dtype.bits >= operation.result.bits and not placed[f"{name}_str"] and case.chance(0.2):
            # The result takes the operand's place, or overlaps it from a little further on.
            fields |= {"res0_addr": tensor.address + case.pick(0, case.chip.vector_bytes), "res0_str": 0}
    if operation.shifted and case.chance(0.7):
        fields |= _final_shift(case, shape[1], lane)
    case.emit(**shaped(shape), **{**fields, **operation.fields})


def _correlation(choose: Callable[[Bm168xCase], _Operation], case: Bm168xCase) -> None:
    operation = choose(case)
    (first, second), lane = operation.operands, case.lane()
    rows, width = case.pick((case.between(1, 3), case.between(1, 6)), (case.chip.lanes + 1, 1))
    last, channels, columns = case.between(1, width), case.channels(), case.between(1, 20)
    result = case.local(operation.result, ((rows - 1) * width + last, channels, 1, columns), lane=lane)
    fields = {key: operation.fields[key] for key in ("opd2_addr", "opd2_n_str") if key in operation.fields}
    case.emit(
        res0_addr=result.address,
        opd0_addr=case.local(first, (1, rows, 1, width), lane=case.lane()).address,
        opd1_addr=case.local(second, (1, channels, 1, columns), lane=lane).address,
        res0_prec=precision_of(operation.result),
        res0_c=channels,
        res0_w=columns,
        opd0_c=rows,
        opd0_w=width,
        opd1_w=last,
        **typed("opd0", first),
        **typed("opd1", second),
        **fields,
    )


def _sequence(case: Bm168xCase) -> None:
    dtype, channels = case.pick(*INTEGERS), case.channels()
    width = case.between(1, 300) if case.name == "arith.eu_index" else 1
    result = case.local(dtype, (1, channels, 1, width), lane=case.lane())
    case.emit(res0_addr=result.address, res0_prec=precision_of(dtype), res0_c=channels, res0_w=width)


_SHARED = {
    **dict.fromkeys(("add", "sub", "mul"), _sum),
    **dict.fromkeys(("add_satu", "sub_satu", "mul_satu"), _integer_sum),
    **dict.fromkeys(("max", "min"), _extreme),
    **dict.fromkeys(("and", "or", "xor"), _bitwise),
    "div": _division,
    "mul_dhr": _doubled_high_half,
}
_ELEMENTWISE: dict[str, Callable[[Bm168xCase], _Operation]] = {
    **_SHARED,
    **dict.fromkeys(("select_great", "select_equal", "select_less"), _selection),
    **dict.fromkeys(("logic_shift", "arith_shift"), _shift),
    **dict.fromkeys(("get_first_one", "get_first_zero"), _bit_search),
    **dict.fromkeys(
        ("copy", "copy_mb", "abs"), lambda case: _same(case.pick(*floats(case), *integers(case)), 1)
    ),
    "rotate_shift": partial(_shift, rotates=True),
    "not": lambda case: _same(case.pick(*INTEGERS), 1),
    "fsub_abs": lambda case: _same(case.pick(*FLOATS), 2),
    "mac": _accumulation,
    "cast": _cast,
}
_CORRELATIONS = {**_SHARED, **dict.fromkeys(("select_gt", "select_eq", "select_lt"), _selection)}

GENERATORS = {
    **{f"arith.{name}": partial(_elementwise, choose) for name, choose in _ELEMENTWISE.items()},
    **{f"vc.{name}": partial(_correlation, choose) for name, choose in _CORRELATIONS.items()},
    **dict.fromkeys(("arith.eu_index", "arith.lane_index"), _sequence),
}
