"""Scatters within lanes, to places that indices name or that a mask packs together (sg, sgl)."""

from collections.abc import Iterator

import numpy as np

from tpuhal.numerics import Array, DType
from tpuhal.sim import Host, Op, View
from tpuhal_bm168x.isa.tensors import Packing
from tpuhal_bm168x.sim.operands import Lowering, Operation
from tpuhal_bm168x.sim.vector.elements import moved_type, require
from tpuhal_bm168x.sim.vector.indices import (
    Indices,
    check_indices,
    own_indices,
    shared_indices,
    source_elements,
    source_rows,
)


def _place(result: View, values: Array, positions: Array) -> None:
    """Store along the last axis, where the last of equal positions wins. Position -1 stores nothing."""
    shape = (*result.shape[:-1], values.shape[-1])
    padded = np.concatenate([old := result.read(), old[..., :1]], -1)
    np.put_along_axis(padded, np.broadcast_to(positions, shape), np.broadcast_to(values, shape), -1)
    result.write(padded[..., :-1])


def _scatter(result: View, source: View, indices: Indices) -> Iterator[Op]:
    source.broadcast((*result.shape[:-1], source.shape[-1]))
    yield Host(
        lambda: _place(result, source.read(), indices.read()),
        [source, result, *indices.coordinates],
        [result],
    )


def _columns(op: Operation) -> View:
    n, c, _, w = op.shape()
    return op.local("result", moved_type(op), (n, c, 1, w))


def _rows_last(op: Operation) -> tuple[View, View]:
    """The result and source of an instruction that moves whole rows."""
    result = op.local("result", moved_type(op), op.shape(), Packing.ROWS)
    return result.transpose(0, 1, 3, 2), source_rows(op).transpose(0, 1, 3, 2)


def _by_shared_indices(op: Operation) -> Iterator[Op]:
    dtype, (n, c, h, w), count = moved_type(op), op.shape(), op["operand0_w"]
    result = op.local("result", dtype, (n, c, h if "d2" in op.name else 1, w))
    source = op.local("operand0", dtype, (n, c, 1, count))
    return _scatter(result.merge(2, 3)[:, :, None], source, shared_indices(op, count, result))


def _by_own_indices(op: Operation) -> Iterator[Op]:
    return _scatter(_columns(op), source_elements(op), own_indices(op, op["operand0_w"], op["result_w"]))


def _rows(op: Operation) -> Iterator[Op]:
    return _scatter(*_rows_last(op), own_indices(op, op["operand0_h"], op["result_h"]))


def _pack(op: Operation, result: View, source: View | None, masked_by: str, length: int) -> Iterator[Op]:
    """Keep the elements whose mask is not zero, or with no source their indices.

    result1 gets their number.
    """
    (n, c, _, _), dtype = op.shape(), op.type(masked_by)
    require(dtype.bits >= 8 and not dtype.is_float, f"a mask cannot be {dtype}")
    mask = op.local(masked_by, dtype, (n, c, 1, length))
    counts = op.local("result1", DType.U16, (n, c, 1, 1), Packing.COMPACT)

    def pack() -> None:
        kept = mask.read() != 0
        totals = np.cumsum(kept, axis=-1)
        check_indices(totals - 1, result.shape[-1])
        _place(result, source.read() if source else np.arange(length), np.where(kept, totals - 1, -1))
        counts.write(totals[..., -1:].astype(np.uint16))

    yield Host(pack, [mask, result, *([source] if source else [])], [result, counts])


LOWERINGS: dict[str, Lowering] = {
    "sg.pl_scatter_d1coor": _by_shared_indices,
    "sg.pl_scatter_d2coor": _by_shared_indices,
    "sg.pe_s_scatter_d1coor": _by_own_indices,
    "sg.pe_s_scatter_hzd": _by_own_indices,
    "sgl.pe_s_scatter_line": _rows,
    **dict.fromkeys(
        ("sg.pe_s_mask_select", "sg.pe_s_mask_selhzd"),
        lambda op: _pack(op, _columns(op), source_elements(op), "operand1", op["operand0_w"]),
    ),
    **dict.fromkeys(
        ("sg.pe_s_nonzero", "sg.pe_s_nonzero_hzd"),
        lambda op: _pack(op, _columns(op), None, "operand0", op["operand0_w"]),
    ),
    "sgl.pe_s_mask_select_line": lambda op: _pack(op, *_rows_last(op), "operand1", op["operand0_h"]),
}
