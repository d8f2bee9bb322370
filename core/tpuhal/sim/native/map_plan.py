"""Fits a Map to its kernel: which axis is the row, which is shared out, and how wide the vectors are."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import attrs
import numpy as np

from tpuhal.numerics import DType
from tpuhal.sim.axis import Axis, continues, merged, sliced, split, stepped
from tpuhal.sim.axis_cache import axis_cache
from tpuhal.sim.expr import Expr, load
from tpuhal.sim.native.map_kernel import MapKernel, OperandForm, Spacing
from tpuhal.sim.native.primitives import Node
from tpuhal.sim.native.target import Target
from tpuhal.sim.native.tasks import (
    Call,
    KernelScratch,
    MemoryUse,
    NotCompilable,
    Pointer,
    Task,
    place,
    table_pointer,
)
from tpuhal.sim.ops import Map
from tpuhal.sim.view import View, is_one_to_one

Dimension = tuple[Axis, ...]
"""One axis of the result, and the same axis of each operand."""

_ELEMENTS = {"bool": "i1", "f32": "float", "f64": "double"}
_LOW, _HIGH = DType.I32.range
_MODULAR = ("add", "sub", "mul", "and", "or", "xor", "select", "load")
_LONGEST_TABLE = 1 << 22
_PIECE = 4096
_FEWEST_CHANNELS = 8
_MOST_UNROLLED = 9
_CHUNK_NANOSECONDS = 4000


def plan_map(op: Map, target: Target, kernel_scratch: KernelScratch, threads: int) -> list[Task]:
    if not op.result.size:
        return []
    if not is_one_to_one(op.result.axes, op.result.dtype.itemsize):
        raise NotCompilable
    if reads_what_it_writes(op):
        between = kernel_scratch.shared(op.result.shape, op.result.dtype)
        halves = Map(between, op.value), Map(op.result, load(between.raw))
        return [task for half in halves for task in plan_map(half, target, kernel_scratch, threads)]
    shape = op.result.shape
    if len(shape) == 4 and shape[1] >= _FEWEST_CHANNELS and op.result.block.space == "local":
        return [attrs.evolve(task, uses=uses(op, 1)) for task in plan_maps([op], 1, target, threads)]
    return [shared_task([call], items, cost, threads) for call, items, cost in _calls(op, target, None)]


def uses(op: Map, axis: int) -> list[MemoryUse]:
    return [MemoryUse(op.result, axis, True), *(MemoryUse(view, axis, False) for view in op.operands)]


def plan_maps(maps: Sequence[Map], axis: int, target: Target, threads: int) -> list[Task]:
    """The tasks of maps that are independent along one axis. Equally long ones make one task."""
    tasks = []
    for items, run in groupby((op for op in maps if op.result.size), lambda op: op.result.shape[axis]):
        parts = [part for op in run for part in _calls(op, target, axis)]
        tasks.append(
            shared_task([call for call, _, _ in parts], items, sum(cost for _, _, cost in parts), threads)
        )
    return tasks


def shared_task(calls: Sequence[Call], items: int, cost: int, threads: int) -> Task:
    """A task in as many chunks as its cost warrants."""
    chunks = max(1, min(cost // _CHUNK_NANOSECONDS, 4 * threads), cost // (8 * _CHUNK_NANOSECONDS))
    return Task(calls, items, -(-items // chunks), cost)


def item_calls(op: Map, target: Target, axis: int) -> list[Call]:
    """Calls whose items are one axis of the result. The caller has ruled out overlaps."""
    return [call for call, _, _ in _calls(op, target, axis)] if op.result.size else []


def reads_what_it_writes(op: Map) -> bool:
    """Whether one element's store could change what another element loads."""
    return any(op.result.may_overlap(view) and not op.result.coincides(view) for view in op.operands)


def row_length(op: Map) -> int:
    """How many elements at a time a kernel could load and store as vectors."""
    views = [op.result, *op.operands]
    dimensions = _coalesced(list(zip(*(view.axes for view in views), strict=False)))
    if not dimensions:
        return 1
    steps = zip(dimensions[-1], views, strict=True)
    is_dense = all(axis.at(1) in (0, view.dtype.itemsize) for axis, view in steps)
    return min(map(_first_run, dimensions[-1])) if is_dense else 1


def _calls(op: Map, target: Target, item_axis: int | None) -> Iterator[tuple[Call, int, int]]:
    views = [op.result, *op.operands]
    dimensions: list[Dimension] = list(zip(*(view.axes for view in views), strict=False))
    items = None if item_axis is None else dimensions.pop(item_axis)
    dimensions = _coalesced(dimensions) or [(stepped(1, 0),) * len(views)]
    nodes, numbers = described(op.nodes)
    extras: list[int | Pointer] = [0]
    for leaf, view in zip(op.leaves, op.operands, strict=True):
        last = view.axes[-1] if leaf.op != "load" else None
        extras.append(0 if last is None else _table(last) if leaf.op == "term" else last.step or 0)

    for moved, (*outer, row) in _rows(dimensions, needs_items=items is None):
        outer = _three(outer, items, len(views))
        operands = tuple(
            OperandForm(view.dtype.bits, view.dtype.is_signed, _spacing(axis, view))
            for view, axis in zip(views, row, strict=True)
        )
        if operands[0].spacing == "pairs" and not _owns_its_gaps(op.result, outer, row):
            operands = (operands[0]._replace(spacing="step"), *operands[1:])
        words: list[int | Pointer] = [outer[1][0].size, outer[2][0].size, row[0].size]
        for i, view in enumerate(views):
            along = _table(row[i]) if row[i].step is None else row[i].step or 0
            words += [
                *place(view, moved[i]),
                *[_table(dimension[i]) for dimension in outer],
                along,
                extras[i],
            ]
        lanes, masked = _lanes(nodes, operands, row[0].size, target)
        steady = (axis for axis, form in zip(outer[2], operands, strict=True) if form.spacing == "same")
        rows_alike = all(axis.low == axis.high for axis in steady)
        call = Call(MapKernel(nodes, operands, lanes, rows_alike, masked), [*words, *numbers])
        rows = math.prod(dimension[0].size for dimension in outer)
        vectors = rows * (1 + row[0].size // min(lanes, 8))
        yield call, outer[0][0].size, vectors * op.terms * len(nodes) // 4


@axis_cache
def _table(axis: Axis) -> Pointer:
    if axis.size > _LONGEST_TABLE:
        raise NotCompilable
    return table_pointer(axis.offsets)


def _coalesced(dimensions: Sequence[Dimension]) -> list[Dimension]:
    result: list[Dimension] = []
    for dimension in dimensions:
        if dimension[0].size == 1:
            continue
        if result and all(map(continues, result[-1], dimension)):
            dimension = tuple(map(merged, result.pop(), dimension))
        result.append(dimension)
    return result


@axis_cache
def _first_run(axis: Axis) -> int:
    """How many of an axis's first elements are evenly spaced."""
    if axis.step is not None:
        return axis.size
    steps = np.diff(axis.offsets)
    return int(np.argmax(steps != steps[0])) + 1


def _rows(dimensions: list[Dimension], *, needs_items: bool) -> Iterator[tuple[list[int], list[Dimension]]]:
    """The parts of a Map: each operand's offset, and the dimensions. A row in even runs is cut into those."""
    *outer, row = dimensions
    size = row[0].size
    run = min(map(_first_run, row))
    if needs_items and run > 4 * _PIECE and run == size and math.prod(d[0].size for d in outer) < 8:
        run = _PIECE
    whole = size - size % run
    pieces = [split(sliced(axis, range(whole))[1], run) for axis in row] if 4 <= run < size else [None]
    even = [piece for piece in pieces if piece and piece[1].step is not None]
    if len(even) < len(row):
        yield [0] * len(row), dimensions
        return
    yield [0] * len(row), [*outer, *zip(*even, strict=True)]
    if whole < size:
        rest = [sliced(axis, range(whole, size)) for axis in row]
        yield [moved for moved, _ in rest], [*outer, tuple(axis for _, axis in rest)]


def _three(outer: list[Dimension], items: Dimension | None, count: int) -> list[Dimension]:
    """Exactly three outer dimensions, the shared-out one first."""
    single = (stepped(1, 0),) * count
    rest = list(outer)
    if items is None:
        best = max(range(len(rest)), key=lambda i: min(rest[i][0].size, 8), default=None)
        items = single if best is None else rest.pop(best)
    while len(rest) > 2:
        if rest[0][0].size * rest[1][0].size > _LONGEST_TABLE:
            raise NotCompilable
        rest[:2] = [tuple(map(merged, rest[0], rest[1]))]
    return [items, *[single] * (2 - len(rest)), *rest]


def _spacing(axis: Axis, view: View) -> Spacing:
    itemsize = view.dtype.itemsize
    spacings: dict[int | None, Spacing] = {None: "table", 0: "same", itemsize: "dense", 2 * itemsize: "pairs"}
    return spacings.get(axis.step, "step")


def _owns_its_gaps(result: View, outer: Sequence[Dimension], row: Dimension) -> bool:
    """Whether no other row has elements between those of a row, so that no other thread writes there."""
    itemsize = result.dtype.itemsize
    return is_one_to_one((*(each[0] for each in outer), stepped(2 * row[0].size - 1, itemsize)), itemsize)


def _lanes(
    nodes: Sequence[Node], operands: Sequence[OperandForm], length: int, target: Target
) -> tuple[int, bool]:
    """The width of the kernel's vectors, and whether a row fills only part of one."""
    if any(o.spacing in ("step", "table") for o in operands) or operands[0].spacing == "same":
        widest = 8
    elif len(nodes) == 1:
        widest = 64 * target.lanes // operands[0].bits
    else:
        floats = any(node.element in ("float", "double") for node in nodes)
        heavy = len(nodes) > 40 or any(node.element in ("i64", "double") for node in nodes)
        # A fold's loop does scalar work for each term, which wider vectors share.
        loops = any(node.op == "fold" and not node.detail for node in nodes)
        widest = target.lanes * (4 if loops and not floats else 1 if heavy else 2)
    # There are few widths, so that few kernels are needed.
    lanes = next(lanes for lanes in (widest, 16, 8, 4, 1) if lanes <= min(length, widest))
    roomy = max(8, 1 << length.bit_length())
    if (
        target.masks
        and lanes < length < roomy <= min(widest, 2 * target.lanes)
        and _can_mask(nodes, operands)
    ):
        return roomy, True
    return lanes, False


def _can_mask(nodes: Sequence[Node], operands: Sequence[OperandForm]) -> bool:
    is_even = operands[0].spacing == "dense" and all(o.spacing not in ("step", "table") for o in operands)
    return is_even and all(node.op != "lookup" for node in nodes)


def described(expressions: Sequence[Expr]) -> tuple[tuple[Node, ...], list[int]]:
    """What the kernel needs to know of an expression, and the numbers that it takes as arguments."""
    positions = {x: position for position, x in enumerate(expressions)}
    nodes, numbers, whole = [], [], _needed_whole(expressions)
    for x in expressions:
        element = _ELEMENTS.get(x.kind) or (
            "i64" if x in whole and (x.low < _LOW or x.high > _HIGH) else "i32"
        )
        detail: object = None
        match x.op:
            case "constant":
                detail = _constant(x)
            case "scalar":
                numbers.append(_float_bits(x.value) if x.is_float else x.value)
            case "fold":
                numbers.append(x.value)
                is_only = sum(each.op == "fold" for each in expressions) == 1
                detail = x.value if is_only and x.value <= _MOST_UNROLLED and not x.is_float else None
            case "wrap" | "select":
                detail = x.value
            case "truncate":
                detail = (x.low, x.high)
            case "shl" | "shr":
                detail = (x.args[1].high > 31, x.args[0].low >= 0)
        nodes.append(Node(x.op, element, tuple([positions[arg] for arg in x.args]), detail))
    return tuple(nodes), numbers


def _needed_whole(expressions: Sequence[Expr]) -> set[Expr]:
    """The nodes of which more than the low 32 bits may matter, or that cannot be computed in 32."""
    whole = set()
    for x in reversed(expressions):
        if x.op not in _MODULAR:
            whole.add(x)
        if x in whole and x.op != "wrap":
            whole.update(x.args)
    return whole


def _constant(x: Expr) -> int | str:
    if not x.is_float:
        return int(x.value)
    # As text, because 0.0 equals -0.0 and NaN equals nothing.
    return float(x.value if x.kind == "f64" else np.float32(x.value)).hex()


def _float_bits(value: float) -> int:
    with np.errstate(over="ignore"):
        return int(np.float32(value).view(np.int32))
