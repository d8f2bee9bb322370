"""Elementwise instructions."""

from functools import partial

from fuzz_commands.cv18xx import results
from fuzz_commands.cv18xx.case import Cv18xxCase, Tensor
from tpuhal.numerics import DType
from tpuhal_cv18xx.isa.tensors import Packing, Shape


def _tensor(case: Cv18xxCase, dtype: DType, shape: Shape, planes: int) -> Tensor:
    align = case.pick(dtype.itemsize, 16)
    return case.local(dtype, shape, Packing.EXPLICIT, planes=planes, align=align, spread_w=True)


def _source(case: Cv18xxCase, name: str, dtype: DType, shape: Shape, planes: int) -> dict[str, int]:
    """A tensor, perhaps broadcast along some axes, or a constant."""
    fields = {**_tensor(case, dtype, shape, planes).operand(name), f"{name}_seg": planes == 1}
    fields |= {f"{name}_{axis}_str": 0 for axis in "nchw" if case.chance(0.1)}
    if case.chance(0.3 if name == "opd1" else 0.05):
        bits = case.constant(dtype if dtype.is_float or (planes == 1 and case.chance()) else DType.I16)
        fields |= {f"{name}_const": 1, f"{name}_addr": bits}
    return fields


def _emit(
    case: Cv18xxCase, types: tuple[DType, ...], widths: tuple[int, ...], *, room: int = 1, **fields: int
) -> None:
    """`types` and `widths` are the result's, then the operands'. The result has `room` for so many planes."""
    shape = case.shape()
    widths = tuple(1 if types[0].is_float else width for width in widths)
    sources = {}
    for name, dtype, width in zip(("opd0", "opd1"), types[1:], widths[1:], strict=False):
        sources |= _source(case, name, dtype, shape, width)
    result = _tensor(case, types[0], shape, max(room, widths[0])).operand("res0")
    if widths[0] >= widths[1] and case.chance(0.2):
        sources |= {
            name.replace("res0", "opd0"): value for name, value in result.items() if "sign" not in name
        }
        sources["opd0_const"] = 0
    case.emit(**{**sources, **result, "res0_seg": widths[0] == 1, "tsk_opd_num": len(types) - 1, **fields})


def _scaled(case: Cv18xxCase, *, width: int, accumulates: bool = False) -> None:
    a = case.element_type()
    # A difference is signed, which a result may only be if an operand is.
    b = DType.I8 if case.name == "arith.sub" and a is DType.U8 else case.like(a)
    dtype, fields = results.result_type(case, a, b)
    if not a.is_float:
        fields |= results.scale(case) if case.name == "arith.mul" else results.shift(case)
    if case.name == "arith.sub" and dtype is DType.U8:
        dtype = DType.I8
    if accumulates:
        fields |= {"res_add": 1, "left_shift": case.pick(0, case.between(0, 8), case.between(0, 31))}
    result_width = 1 if fields["relu"] else case.pick(1, 2)
    _emit(case, (dtype, a, b), (result_width, width, width), room=1 + accumulates, **fields)


def _compare(case: Cv18xxCase) -> None:
    dtype = case.element_type()
    _emit(case, (dtype,) * 3, (1, 1, 1), opd_typ=dtype.is_float, shift_typ=dtype.is_signed)


def _bitwise(case: Cv18xxCase) -> None:
    _emit(case, (DType.U8,) * 3, (case.pick(1, 2),) * 3, shift_typ=0)


def _copy(case: Cv18xxCase) -> None:
    dtype = case.pick(DType.U8, DType.BF16)
    _emit(case, (dtype,) * 2, (1, 1), opd_typ=dtype.is_float, shift_typ=0)


def _shift(case: Cv18xxCase) -> None:
    shape, dtype = case.shape(), case.integer_type()
    amounts = _tensor(case, DType.I8, shape, 1)
    amounts.block.data[:] = case.integers(-16, 16, amounts.block.data.shape) & 0xFF
    constant = {"opd1_const": 1, "opd1_addr": case.between(-16, 16) & 0xFF} if case.chance(0.3) else {}
    case.emit(
        **_source(case, "opd0", dtype, shape, 2),
        **{**amounts.operand("opd1"), **constant},
        **_tensor(case, DType.I8, shape, 2).operand("res0"),
        res0_seg=0,
        shift_typ=dtype.is_signed,
        rshift_typ=0,
    )


def _lookup(case: Cv18xxCase) -> None:
    shape, dtype = case.shape(), case.pick(DType.U8, DType.BF16)
    rows = (32, 8) if dtype.is_float else (16, 16)
    table = case.local(dtype, (1, case.variant.lanes, *rows), lane=case.lane & case.pick(~1, ~0))
    floats = dict.fromkeys(("opd_typ", "res0_sign", "opd0_sign", "opd2_seg"), 1) if dtype.is_float else {}
    case.emit(
        **case.local(dtype, shape).operand("opd0"),
        **table.operand("opd1"),
        **case.local(dtype, shape).operand("res0"),
        **floats,
        tsk_eu_typ=12,
        shift_typ=0,
    )


GENERATORS = {
    "arith.mul": partial(_scaled, width=1),
    "arith.mac": partial(_scaled, width=1, accumulates=True),
    **dict.fromkeys(("arith.add", "arith.sub"), partial(_scaled, width=2)),
    **dict.fromkeys(("arith.max", "arith.min", "arith.ge"), _compare),
    **dict.fromkeys(("arith.and", "arith.or", "arith.xor"), _bitwise),
    "arith.copy": _copy,
    "arith.shift": _shift,
    "lookup": _lookup,
}
