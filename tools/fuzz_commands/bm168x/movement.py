"""Transposes, broadcasts, gathers, scatters and compaction within local memory."""

import attrs
import numpy as np

from fuzz_commands.bm168x.case import Bm168xCase, Tensor
from fuzz_commands.bm168x.vector_operands import INTEGERS, WHOLE_BYTES, Fields, per_channel, pick_type, shaped
from tpuhal.numerics import DType
from tpuhal_bm168x.isa.tensors import Packing, Shape, local_strides, precision_of

_SHARED_BY_CHANNELS = 4


def _emit(case: Bm168xCase, result: Tensor, source: Tensor, **fields: int) -> None:
    types = {"res0_prec": precision_of(result.dtype)}
    if case.name.startswith("sg."):
        types["opd0_prec"] = precision_of(source.dtype)
    case.emit(res0_addr=result.address, opd0_addr=source.address, **shaped(result.shape), **types, **fields)


def _transpose(case: Bm168xCase) -> None:
    dtype, (n, c, h, _), w = case.pick(*WHOLE_BYTES), case.shape(), case.channels()
    to_rows = case.name == "tsbc.cw_ts"
    source = case.local(dtype, (n, w, h, c), lane=0 if to_rows else case.lane())
    packing, lane = (Packing.ROWS, case.lane()) if to_rows else (Packing.ALIGNED, 0)
    _emit(case, case.local(dtype, (n, c, h, w), packing, lane=lane), source, opd0_c=w, opd0_w=c)


def _lane_copy(case: Bm168xCase) -> None:
    dtype, (n, c, h, w) = case.pick(*WHOLE_BYTES), case.shape()
    source = case.local(dtype, (n, c if case.name == "tsbc.l_copy" else 1, h, w), lane=case.lane())
    start = source.block.start if case.chance(0.3) else None
    _emit(case, case.local(dtype, (n, c, h, w), lane=case.lane(), start=start), source)


def _from_static(case: Bm168xCase) -> None:
    dtype, channels = case.pick(*WHOLE_BYTES), case.channels()
    if case.name == "tsbc.s_bc":
        result = case.local(dtype, (1, channels, 1, case.between(1, 70)), lane=case.lane())
    else:
        result = per_channel(case, dtype, channels, case.lane())
    _emit(case, result, case.flat("static", dtype, (1, 1, 1, 200), align=case.chip.vector_bytes))


def _skipping(case: Bm168xCase, dtype: DType) -> Fields:
    """Whether an index of all ones is skipped, and whether a gather then stores a constant."""
    fills = "gather" in case.name and case.chance()
    return {"opd3_const": case.between(0, 1), "opd2_const": int(fills), "opd2_addr": case.rng.getrandbits(32)}


def _fill_indices(case: Bm168xCase, indices: Tensor, limits: int | tuple[int, ...], skips: int) -> Fields:
    values = case.integers(0, 1 << 20, indices.shape) % limits
    indices.fill(np.where(case.integers(0, 4, indices.shape) < skips, -1, values))
    return {"opd1_addr": indices.address, "opd1_prec": precision_of(indices.dtype)}


def _table(case: Bm168xCase, dtype: DType, shape: Shape, lane: int, own: int = 0) -> tuple[Tensor, Fields]:
    """A source with a part for each channel, or one for each lane."""
    layout = case.pick(own, _SHARED_BY_CHANNELS)
    _, channel, row, _ = local_strides(case.chip, 0, dtype, shape, Packing.ROWS)
    table = case.local(dtype, shape, (0, channel if layout == own else 0, row, 1), lane=lane)
    return table, {"opd0_str": layout, "opd0_h": shape[2]}


def _shared_indices(case: Bm168xCase) -> None:
    dtype, (n, c, h, w), lane, count = case.pick(*WHOLE_BYTES), case.shape(), case.lane(), case.channels()
    planar, fields = "d2" in case.name, _skipping(case, DType.U32)
    listed = case.local(dtype, (n, c, 1, count), lane=lane)
    indexed = case.local(dtype, (n, c, h if planar else 1, w), lane=lane)
    index_type = DType.U16 if planar else case.pick(DType.U8, DType.U16)
    indices = case.local(index_type, (1, count, 1, 1 + planar), Packing.COMPACT)
    fields |= _fill_indices(case, indices, (w, h) if planar else w, fields["opd3_const"])
    result, source = (listed, indexed) if "gather" in case.name else (indexed, listed)
    _emit(
        case, result, source, opd0_h=source.shape[2], opd0_w=source.shape[3], opd1_c=count, opd1_w=1, **fields
    )


def _rectangles(case: Bm168xCase) -> None:
    source = case.local(case.pick(*WHOLE_BYTES), case.shape(), lane=case.lane())
    (n, c, h, w), count, rows, columns = source.shape, case.channels(), case.between(1, 3), case.between(1, 3)
    corners = case.local(DType.U16, (1, count, 1, 4), Packing.COMPACT)
    fields = _skipping(case, source.dtype) | _fill_indices(case, corners, (w, h, w, h), 0)
    fields |= {"opd0_h": h, "opd0_w": w, "opd1_c": count, "opd1_w": 4, "opd3_addr": rows << 16 | columns}
    result = case.local(source.dtype, (n, c, rows * columns, count), Packing.ROWS, lane=source.lane)
    _emit(case, result, source, **fields)


def _own_indices(case: Bm168xCase) -> None:
    dtype, (n, c, _, w), lane = case.pick(*WHOLE_BYTES), case.shape(), case.lane()
    length = case.between(1, case.pick(8, 255))
    source, fields = _table(case, dtype, (1, c, 1, length), lane)
    fields |= _skipping(case, dtype)
    count, limit = (w, length) if "gather" in case.name else (length, w)
    indices = case.local(case.pick(DType.U8, DType.U16), (n, c, 1, count), lane=lane)
    fields |= _fill_indices(case, indices, limit, fields["opd3_const"])
    in_place = case.name == "sg.pe_s_gather_hzd" and dtype.bits <= indices.dtype.bits and case.chance(0.3)
    result = attrs.evolve(indices, dtype=dtype) if in_place else case.local(dtype, (n, c, 1, w), lane=lane)
    _emit(case, result, source, opd0_w=length, opd1_c=c, opd1_w=count, **fields)


def _gather_from_banks(case: Bm168xCase) -> None:
    """The table must lie in four of the lane's eight pairs of banks."""
    dtype, (_, c, _, w), lane, length = (
        case.pick(*WHOLE_BYTES),
        case.shape(),
        case.lane(),
        case.between(1, 255),
    )
    layout, pair = case.pick(_SHARED_BY_CHANNELS, 5), case.chip.lane_bytes // 8
    copies = [case.local(dtype, (1, c, 1, length), lane=lane, start=bank * pair) for bank in range(4, 8)]
    for copy in copies[1:]:
        copy.block.data[:] = copies[0].block.data
    indices = case.local(case.pick(DType.U8, DType.U16), (1, c, 1, w), lane=lane)
    fields = _skipping(case, dtype)
    fields |= _fill_indices(case, indices, length, fields["opd3_const"])
    fields |= {"opd0_str": layout, "opd0_h": 1, "opd0_w": length, "opd1_c": c, "opd1_w": w}
    _emit(case, case.local(dtype, (1, c, 1, w), lane=lane), copies[0], **fields)


def _lines(case: Bm168xCase) -> None:
    dtype, (n, c, h, w), lane, rows = case.pick(*WHOLE_BYTES), case.shape(), case.lane(), case.between(1, 9)
    source, fields = _table(case, dtype, (1, c, rows, w), lane, own=3)
    count, limit = (h, rows) if "gather" in case.name else (rows, h)
    indices = case.local(case.pick(DType.U8, DType.U16), (n, c, count, 1), lane=lane)
    fields |= _skipping(case, dtype) | _fill_indices(case, indices, limit, 0)
    _emit(case, case.local(dtype, (n, c, h, w), Packing.ROWS, lane=lane), source, **fields)


def _mask(case: Bm168xCase, shape: Shape, lane: int) -> tuple[Tensor, Fields]:
    """With room for the counts."""
    mask = case.local(case.pick(*INTEGERS), shape, lane=lane)
    values = case.values(mask.dtype, int(np.prod(shape))).reshape(shape)
    mask.fill(np.where(case.integers(0, 3, shape) < case.between(0, 4), 0, values))
    counts = case.local(DType.U16, (*shape[:2], 1, 1), Packing.COMPACT, lane=lane)
    return mask, {"res1_addr": counts.address}


def _mask_select(case: Bm168xCase) -> None:
    dtype, (n, c, h, w), lane = case.pick(*WHOLE_BYTES), case.shape(), case.lane()
    by_line = case.name.startswith("sgl.")
    shape = (n, c, h if by_line else 1, w)
    source, fields = _table(case, dtype, (1, *shape[1:]), lane, own=3 if by_line else 0)
    mask, counts = _mask(case, (n, c, h, 1) if by_line else shape, lane)
    fields |= {**counts, "opd1_addr": mask.address, "opd1_prec": precision_of(mask.dtype)}
    fields |= {} if by_line else {"opd0_w": w, "opd1_c": c, "opd1_w": w}
    _emit(case, case.local(dtype, shape, Packing.ROWS, lane=lane), source, **fields)


def _nonzero(case: Bm168xCase) -> None:
    (n, c, _, w), lane = case.shape(), case.lane()
    source, fields = _mask(case, (n, c, 1, w), lane)
    result = case.local(pick_type(case, INTEGERS, least=16), source.shape, lane=lane)
    _emit(case, result, source, opd0_h=1, opd0_w=w, **fields)


GENERATORS = {
    **dict.fromkeys(("tsbc.cw_ts", "tsbc.wc_ts"), _transpose),
    **dict.fromkeys(("tsbc.l_copy", "tsbc.l_bc"), _lane_copy),
    **dict.fromkeys(("tsbc.s_bc", "tsbc.s_distribute"), _from_static),
    **{f"sg.pl_{way}_d{rank}coor": _shared_indices for way in ("gather", "scatter") for rank in (1, 2)},
    **{f"sg.pe_s_{way}_{kind}": _own_indices for way in ("gather", "scatter") for kind in ("d1coor", "hzd")},
    **dict.fromkeys(("sgl.pe_s_gather_line", "sgl.pe_s_scatter_line"), _lines),
    **dict.fromkeys(
        ("sg.pe_s_mask_select", "sg.pe_s_mask_selhzd", "sgl.pe_s_mask_select_line"), _mask_select
    ),
    **dict.fromkeys(("sg.pe_s_nonzero", "sg.pe_s_nonzero_hzd"), _nonzero),
    "sg.pl_gather_rec": _rectangles,
    "sg.pe_m_gather_d1coor": _gather_from_banks,
}
