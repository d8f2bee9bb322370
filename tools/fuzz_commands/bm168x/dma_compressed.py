"""BM1688's compressing stores. A load is tried on the stream that a store has just made."""

import numpy as np

from fuzz_commands.bm168x.case import Bm168xCase, Tensor
from tpuhal.numerics import DType
from tpuhal.sim.block_code import longest_stream
from tpuhal_bm168x.isa import instruction_set
from tpuhal_bm168x.isa.tensors import Shape, precision_of


def _strides(operand: str, strides: tuple[int, ...]) -> dict[str, int]:
    return {f"{operand}_{axis}stride": stride for axis, stride in zip("nch", strides, strict=False)}


def _local(case: Bm168xCase, dtype: DType, shape: Shape, lane: int) -> Tensor:
    tensor = case.local(dtype, shape, case.strides(shape, lane, spread_w=False), lane=lane)
    if case.chance(0.3):
        tensor.block.data.view(dtype.numpy)[:, :: case.pick(1, 2, 3)] = np.zeros((), dtype.numpy)
    return tensor


def _coding(case: Bm168xCase, dtype: DType) -> dict[str, int]:
    if dtype.is_float:
        guard = dtype is DType.BF16 or case.chance()
        return {"bias0": case.pick(127, 120, case.between(1, 255)), "zguard": guard}
    return {
        "is_sign": case.chance(),
        "bias0": case.pick(0, case.between(0, 127)),
        "bias1": case.pick(0, case.between(0, 127)),
    }


def round_trip(case: Bm168xCase) -> None:
    by_rows = case.name.endswith("random_access")
    dtype = case.pick(DType.I8, DType.I16, DType.F16, DType.BF16)
    n, c, h, w = shape = case.shape()
    fields = {f"src_{axis}size": size for axis, size in zip("nchw", shape, strict=True)}
    fields |= {
        "stride_enable": 1,
        "nchw_copy": 1,
        "src_data_format": precision_of(dtype),
        **_coding(case, dtype),
    }
    size, strides = 16 + longest_stream(n * c * h * w, dtype.itemsize), (0, 0, 0)
    if by_rows:
        turns = -(-c // case.chip.lanes)
        row = longest_stream(min(c, case.chip.lanes) * w, dtype.itemsize) + 16 * case.between(0, 3)
        size, strides = n * turns * h * row, tuple(row * rows // dtype.itemsize for rows in (turns * h, h, 1))
        meta = case.flat("global", DType.U32, (n, turns, h + case.between(0, 2), 1))
        fields |= {"meta_addr": meta.dma_address, **_strides("meta", meta.strides)}
    stream = case.flat("global", DType.U8, (1, 1, 1, size), align=16)

    def emit(name: str, local: str, packed: str) -> None:
        tensor = _local(case, dtype, shape, 0 if by_rows else case.lane())
        places = {f"{local}_addr": tensor.dma_address, f"{packed}_addr": stream.dma_address}
        places |= _strides(local, tensor.strides) | _strides(packed, strides)
        case.commands.append(instruction_set(case.chip).build(name, **fields, **places))

    emit(case.name.replace("decompress", "compress"), "src", "dst")
    if "decompress" in case.name:
        emit(case.name, "dst", "src")


GENERATORS = {
    f"dma.{direction}{kind}": round_trip
    for direction in ("compress", "decompress")
    for kind in ("", ".random_access")
}
