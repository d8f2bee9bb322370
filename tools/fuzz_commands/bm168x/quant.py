"""Requantising and dequantising."""

from collections.abc import Sequence

import numpy as np

from fuzz_commands.bm168x.case import Bm168xCase
from fuzz_commands.bm168x.vector_operands import (
    INTEGERS,
    integers,
    pick_type,
    result_address,
    shaped,
    symmetric_range,
    typed,
)
from tpuhal.numerics import Array, DType
from tpuhal_bm168x.isa.tensors import Packing, Shape, precision_of


def _emit(
    case: Bm168xCase,
    shape: Shape,
    types: tuple[DType, DType],
    rounding: int,
    table: Sequence[Array],
    constants: Sequence[Array],
) -> None:
    """`table` holds each channel's words, and `constants` the two that a command can hold itself."""
    source, result = case.local(types[0], shape, lane=case.lane()), types[1]
    if case.chance():
        first, second = (int(word[0]) & 0xFFFFFFFF for word in constants)
        fields = {"opd1_const": 1, "opd1_addr": first, "opd2_addr": second}
    else:
        packing = Packing.COMPACT if case.chip.traits.packs_quantization else Packing.ALIGNED
        align = 8 if case.chip.traits.packs_quantization else None
        words = case.local(DType.I32, (1, shape[1], 1, len(table)), packing, lane=source.lane, align=align)
        words.fill(np.stack(table, -1)[:, None])
        fields = {"opd1_addr": words.address}
    case.emit(
        res0_addr=result_address(case, source, result),
        opd0_addr=source.address,
        res0_prec=precision_of(result),
        opd2_sign=int(result.is_signed),
        opd2_n_str=rounding,
        **shaped(shape),
        **typed("opd0", source.dtype),
        **symmetric_range(case),
        **fields,
    )


def _words(case: Bm168xCase, dtype: DType, count: int) -> Array:
    values = case.values(dtype, count)
    return (values.view(np.int32) if dtype.is_float else values).astype(np.int64)


def _zero_points(case: Bm168xCase, count: int) -> Array:
    return _words(case, case.pick(DType.I8, DType.U8, DType.I16, DType.U16), count)


def _shifts(case: Bm168xCase, count: int) -> Array:
    return case.integers(*case.pick((-45, -20), (-8, 4), (-128, 31), (32, 127)), count)


def _requantize_types(case: Bm168xCase) -> tuple[DType, DType]:
    source = pick_type(case, INTEGERS, least=8 if case.chip.traits.quantizes_any_integer else 16)
    return source, pick_type(case, integers(case), most=16)


def _rq0(case: Bm168xCase) -> None:
    shape = case.shape()
    words = [_words(case, DType.F32, shape[1]) for _ in range(2)]
    _emit(case, shape, _requantize_types(case), case.between(0, 4) << 3 | case.between(0, 4), words, words)


def _dq0(case: Bm168xCase) -> None:
    shape = case.shape()
    words = [_zero_points(case, shape[1]), _words(case, DType.F32, shape[1])]
    types = pick_type(case, integers(case), most=16), DType.F32
    _emit(
        case,
        shape,
        types,
        case.between(0, 4),
        words,
        words[::-1] if case.chip.traits.packs_quantization else words,
    )


def _integer_scaling(case: Bm168xCase) -> None:
    shape, dequantizes = case.shape(), case.name == "quant.dq1"
    multiplier, shift = _words(case, DType.I32, shape[1]), _shifts(case, shape[1])
    zero_point = _zero_points(case, shape[1])
    table = constants = [multiplier, zero_point << 16 | shift & 0xFF]
    if not case.chip.traits.packs_quantization and dequantizes:
        table, constants = [zero_point, multiplier, shift], [shift << 16 | zero_point & 0xFFFF, multiplier]
    elif not case.chip.traits.packs_quantization:
        table = [multiplier, shift, zero_point]
    types = _requantize_types(case)
    if dequantizes:
        types = pick_type(case, integers(case), most=16), case.pick(*INTEGERS)
    _emit(case, shape, types, case.between(0, 6), table, constants)


def _dq_groups(case: Bm168xCase) -> None:
    size = case.between(0, 3)
    n, c, h, groups = case.between(1, 2), case.channels(), case.between(1, 2), case.between(1, 3)
    shape, lane = (n, c, h, groups * 32 << size), case.lane()
    source = case.local(case.pick(DType.I4, DType.U4, DType.I8, DType.U8), shape, lane=lane)
    result = case.local(DType.BF16, shape, lane=lane)
    pairs = case.local(DType.BF16, (n, c, h, 2 * groups), Packing.COMPACT, lane=lane, align=4)
    case.emit(
        res0_addr=result.address,
        opd0_addr=source.address,
        opd1_addr=pairs.address,
        res0_prec=precision_of(result.dtype),
        opd2_n_str=size,
        **shaped(shape),
        **typed("opd0", source.dtype),
    )


GENERATORS = {
    "quant.rq0": _rq0,
    "quant.rq1": _integer_scaling,
    "quant.dq0": _dq0,
    "quant.dq1": _integer_scaling,
    "quant.dq_groups": _dq_groups,
}
