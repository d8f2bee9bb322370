"""TDMA commands."""

import math
from functools import partial

import attrs
import numpy as np

from fuzz_commands.case import Block
from fuzz_commands.cv18xx.case import Cv18xxCase
from fuzz_commands.values import Style
from tpuhal.numerics import DType
from tpuhal.sim.block_code import Coding
from tpuhal_cv18xx.isa.chips import LANE_BYTES
from tpuhal_cv18xx.isa.tensors import Packing, Shape
from tpuhal_cv18xx.sim import compression

Fields = dict[str, int]


def _fields(side: str, address: int, dtype: DType, shape: Shape, strides: tuple[int, ...]) -> Fields:
    fields = {"addr": address, "fmt": dtype.itemsize, **dict(zip("nchw", shape, strict=True))}
    fields |= {f"{axis}_stride": step for axis, step in zip("nch", strides, strict=False)}
    return {f"{side}_{name}": value for name, value in fields.items()}


def _local(
    case: Cv18xxCase,
    side: str,
    dtype: DType,
    shape: Shape,
    packing: Packing = Packing.EXPLICIT,
    style: Style | None = None,
) -> Fields:
    align = case.pick(1, dtype.itemsize, 16) if packing is Packing.EXPLICIT else 16
    tensor = case.local(dtype, shape, packing, lane=case.any_lane(), align=align, style=style)
    return _fields(side, tensor.address, dtype, shape, tensor.strides)


def _global_at(
    case: Cv18xxCase, side: str, block: Block, dtype: DType, shape: Shape, strides: tuple[int, ...]
) -> Fields:
    address = case.variant.dram_start + block.start
    return _fields(side, address, dtype, shape, strides) | {f"{side}_base": case.between(0, 7)}


def _global(case: Cv18xxCase, side: str, dtype: DType, shape: Shape) -> Fields:
    *strides, size = case.loose_strides(shape, dtype.itemsize, align=case.pick(1, dtype.itemsize))
    if shape[:2] == (1, 2) and case.chance():
        strides[1], size = strides[1] + (1 << 16), size + (1 << 16)
    block = case.reserve("global", size, dtype, align=case.pick(1, 2, 16))
    return _global_at(case, side, block, dtype, shape, tuple(strides))


def _ends(case: Cv18xxCase) -> tuple[bool, bool]:
    """Whether the source and the destination are global."""
    kind = case.name.partition(".")[0]
    return kind in ("load", "global"), kind in ("store", "global")


def _types(case: Cv18xxCase) -> tuple[DType, DType]:
    """Loads may widen, stores may narrow, and local copies may do either."""
    integer = case.integer_type()
    choices = [(integer, integer), (DType.BF16, DType.BF16)]
    from_global, to_global = _ends(case)
    choices += [(integer, DType.BF16)] * (not to_global) + [(DType.BF16, integer)] * (not from_global)
    return case.pick(*choices)


def _emit(case: Cv18xxCase, types: tuple[DType, ...], fields: Fields) -> None:
    narrows = types[0].is_float and not types[-1].is_float
    ignored = {name: case.flag() for name in ("outstanding_en", "intra_cmd_paral", "bar_en")}
    case.emit(**fields, **ignored, int8_sign=DType.I8 in types, int8_rnd_mode=narrows and case.flag())


def _reshaped(case: Cv18xxCase, shape: Shape, kept: int) -> Shape:
    """As many elements, with the first `kept` axes as they are."""
    rest = list(shape[kept:])
    if case.chance(0.3):
        case.rng.shuffle(rest)
    elif rest and case.chance(0.2):
        rest[-2:] = 1, rest[-2] * rest[-1]
    return (*shape[:kept], *rest)


def _tensor(case: Cv18xxCase, order: tuple[int, ...] = (0, 1, 2, 3), kept: int = 1) -> None:
    types = (case.integer_type(),) * 2 if order[1] == 3 else _types(case)
    shape = (case.between(1, 3), case.channels(), case.between(1, 3), case.between(1, 9))
    shapes = shape, _reshaped(case, tuple(shape[axis] for axis in order), kept)
    fields: Fields = {}
    if case.name == "local.tensor" and case.chance():
        fields[case.pick("mv_lut_idx", "mv_lut_base")] = 1
    # The vendor's simulator ends the process when it makes the table index of a NaN.
    packing, style = (Packing.ALIGNED, "finite") if "mv_lut_idx" in fields else (Packing.EXPLICIT, None)
    for side, is_global, dtype, size in zip(("src", "dst"), _ends(case), types, shapes, strict=True):
        if is_global:
            fields |= _global(case, side, dtype, size)
        else:
            fields |= _local(case, side, dtype, size, packing, style)
    _emit(case, types, fields)


def _global_tensor(case: Cv18xxCase) -> None:
    """Now and then the two ends overlap."""
    if case.chance(0.9):
        return _tensor(case)
    dtype, shape = case.element_type(), case.shape()
    size, *strides = (math.prod(shape[axis:]) * dtype.itemsize for axis in range(4))
    block = case.reserve("global", 2 * size, dtype)
    fields: Fields = {}
    for side in ("src", "dst"):
        fields |= _global_at(case, side, block, dtype, shape, tuple(strides))
        fields[f"{side}_addr"] += case.between(0, math.prod(shape)) * dtype.itemsize
    return _emit(case, (dtype,), fields)


def _rotate(case: Cv18xxCase, channels: int) -> None:
    n, h, w = case.between(1, 3), case.between(1, 5), case.between(1, 20)
    shape, image = (n, channels, h, w), h * w * channels + case.pick(0, 0, 5)
    source = _global_at(
        case, "src", case.reserve("global", n * image), DType.U8, shape, (image, 1, w * channels)
    )
    _emit(case, (DType.U8,), source | _local(case, "dst", DType.U8, shape, Packing.ALIGNED))


def _matrix_shapes(case: Cv18xxCase) -> tuple[Shape, int]:
    """A local matrix as a tensor, and its columns."""
    lanes, run = case.channels(), case.between(1, 18)
    return (case.between(1, 6), lanes, 1, run), lanes * run - case.pick(0, case.rng.randrange(run))


def _global_matrix(case: Cv18xxCase, side: str, dtype: DType, rows: int, columns: int) -> Fields:
    step = (columns + case.pick(0, 0, 1, 5)) * dtype.itemsize
    block = case.reserve("global", rows * step, dtype, align=dtype.itemsize)
    return _global_at(case, side, block, dtype, (rows, rows, 1, columns), (1, step, 1))


def _matrix(case: Cv18xxCase) -> None:
    types, (shape, columns) = _types(case), _matrix_shapes(case)
    packing = case.pick(Packing.ALIGNED, Packing.COMPACT, Packing.EXPLICIT)
    if case.name == "load.matrix":
        fields = _global_matrix(case, "src", types[0], shape[0], columns)
        fields |= _local(case, "dst", types[1], shape, packing)
    else:
        fields = _local(case, "src", types[0], shape, packing)
        fields |= _global_matrix(case, "dst", types[1], shape[0], columns)
    _emit(case, types, fields)


def _matrix_transpose(case: Cv18xxCase) -> None:
    shape, columns = _matrix_shapes(case)
    source = _global_matrix(case, "src", DType.U8, max(columns, shape[3]), shape[0])
    _emit(case, (DType.U8,), source | _local(case, "dst", DType.U8, shape, Packing.ALIGNED))


def _fill(case: Cv18xxCase) -> None:
    dtype, shape = case.element_type(), case.shape()
    fields = (_global if _ends(case)[1] else _local)(case, "dst", dtype, shape)
    fields |= {"src_n": shape[0], "src_fmt": dtype.itemsize, "const_val": case.constant(DType.U16)}
    _emit(case, (dtype,), fields)


def _general(case: Cv18xxCase) -> None:
    dtype = case.element_type()
    size = case.between(1, 300) * dtype.itemsize
    fields: Fields = {}
    for side, is_global in zip(("src", "dst"), _ends(case), strict=True):
        if is_global:
            fields |= _global_at(case, side, case.reserve("global", size, align=1), dtype, (1,) * 4, ())
            continue
        start = case.reserve("local", size, align=1).start + case.any_lane() * LANE_BYTES
        if case.chance(0.2):
            case.reserve("local", size, start=0)
            case.reserve("local", 1024 - 64, start=LANE_BYTES - 1024)
            start = case.between(1, case.variant.lanes - 1) * LANE_BYTES - case.between(1, size)
        fields |= _fields(side, start, dtype, (1,) * 4, ())
    _emit(case, (dtype,), fields | {"src_n_stride": size})


def _compressed(case: Cv18xxCase) -> None:
    dtype, loads = case.element_type(), _ends(case)[0]
    if "matrix" in case.name:
        shape, columns = _matrix_shapes(case)
        flat, count = (shape[0], shape[0], 1, columns), shape[0] * columns
        strides = (1, columns * dtype.itemsize, 1)
    else:
        shape = case.shape()
        flat, count = _reshaped(case, shape, 1), math.prod(shape)
        strides = tuple(math.prod(flat[axis:]) * dtype.itemsize for axis in (1, 2, 3))
    # The TDMA reads any coding, but writes only with the usual biases.
    coding = _coding(case, dtype)
    if not loads:
        coding = attrs.evolve(coding, bias0=127 * dtype.is_float, bias1=0)
    block = case.reserve("global", compression.longest_stream(count, dtype.itemsize), align=16)
    fields = _global_at(case, "src" if loads else "dst", block, dtype, flat, strides)
    fields |= _local(case, "dst" if loads else "src", dtype, shape, Packing.ALIGNED)
    if loads:
        stream = compression.compress(_compressible(case, dtype, count), coding)
        block.data[0, : stream.size] = stream
    else:
        data = case.blocks[-1].data
        data[:] = _compressible(case, dtype, data.size // dtype.itemsize).view(np.uint8).reshape(data.shape)
        fields |= {"compress_bias0": coding.bias0, "compress_bias1": coding.bias1}
        fields["compress_zero_guard"] = coding.zero_guard
    _emit(case, (dtype,), fields | {"cmprs_fmt": coding.signed})


def _coding(case: Cv18xxCase, dtype: DType) -> Coding:
    if dtype.is_float:
        centre = case.pick(127, case.between(120, 135), case.between(0, 255))
        return Coding(bf16=1, bias0=centre, zero_guard=case.flag())
    biases = [case.pick(0, 0, 1, case.between(0, 127)) for _ in range(2)]
    return Coding(signed=dtype.is_signed, bias0=biases[0], bias1=biases[1])


def _compressible(case: Cv18xxCase, dtype: DType, count: int) -> np.ndarray:
    """Bits of elements, whose spread and share of zeros call for blocks of every order."""
    values = case.values(dtype, count).copy()
    if not dtype.is_float:
        values >>= case.between(0, 7)
    values[case.integers(0, 9, count) < case.pick(0, 0, 5, 9)] = 0
    return values.view(f"u{dtype.itemsize}")


GENERATORS = {
    **dict.fromkeys(("load.tensor", "store.tensor", "local.tensor"), _tensor),
    "global.tensor": _global_tensor,
    **dict.fromkeys(
        ("load.transpose_nc", "store.transpose_nc"), partial(_tensor, order=(1, 0, 2, 3), kept=2)
    ),
    "store.transpose_cw": partial(_tensor, order=(0, 3, 2, 1), kept=4),
    "load.rotate3": partial(_rotate, channels=3),
    "load.rotate4": partial(_rotate, channels=4),
    **dict.fromkeys(("load.matrix", "store.matrix"), _matrix),
    "load.matrix_transpose": _matrix_transpose,
    **dict.fromkeys(("load.fill", "store.fill"), _fill),
    **dict.fromkeys(("load.general", "store.general", "global.general"), _general),
    **dict.fromkeys(("load.decompress", "load.matrix_decompress"), _compressed),
    **dict.fromkeys(("store.compress", "store.matrix_compress"), _compressed),
}
