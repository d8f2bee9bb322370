"""Computes a micro-op inside the one that reads its result, so that the result is never stored.

Only a result in local memory that is overwritten before the program ends is left out. So every byte of every
memory ends as it would have. Two micro-ops that store alternate bytes become one too.
"""

import math
from collections.abc import Sequence
from itertools import dropwhile
from typing import TypeGuard

import attrs
import numpy as np

from tpuhal.errors import CommandError
from tpuhal.numerics import Array, DType
from tpuhal.sim.axis import stepped
from tpuhal.sim.convolve import Convolve
from tpuhal.sim.expr import Expr, aligned, nodes, rearranged, with_args, wrap
from tpuhal.sim.native.forwarding import with_weights_at_source
from tpuhal.sim.native.map_plan import reads_what_it_writes, row_length
from tpuhal.sim.native.round_trips import without_round_trips
from tpuhal.sim.ops import Map, Op
from tpuhal.sim.sums import AlternatingSum, GroupedSum, IntegerSum
from tpuhal.sim.view import Block, Shape, View, is_one_to_one

# Each chain needs a kernel of its own, which a small result does not repay.
_FEWEST_ELEMENTS = 1 << 12
_MOST_NODES = 96
_FARTHEST = 16
_LONG_ROW = 64
_WIDE_IMAGE = 24


def find_chains(ops: Sequence[Op]) -> dict[int, list[int]]:
    """For each micro-op that can take in others, their numbers, in the order for `chained`."""
    chains: dict[int, list[int]] = {}
    # Following the bytes is dear, so it stops at the first micro-op that could be left out.
    remaining, dead = list(dropwhile(lambda pair: not _can_move(pair[1]), enumerate(ops))), _DeadBytes()
    while len(remaining) > 1:
        number, op = remaining.pop()
        if isinstance(op, Map | Convolve):
            dead.add(op.result)
        while link := _next_link(op, [earlier for _, earlier in remaining[-_FARTHEST:]], dead):
            distance, op = link
            dead.add(op.writes[0])
            chains.setdefault(number, []).append(remaining.pop(-distance)[0])
        for view in op.reads:
            dead.discard(view)
    return chains


def chained(reader: Op, writers: Sequence[Op]) -> Op | None:
    """One micro-op for a chain that `find_chains` found, or None if these micro-ops do not form one."""
    joined: Op | None = reader
    for writer in writers:
        joined = joined and _joined(joined, writer)
    return joined


def _next_link(reader: Op, earlier: Sequence[Op], dead: "_DeadBytes") -> tuple[int, Op] | None:
    """How far back a micro-op lies that the reader can take in, and the reader with it."""
    if not _takes_others(reader):
        return None
    for distance, writer in enumerate(reversed(earlier), 1):
        fills_gaps = _fills_gaps(reader, writer)
        if not ((fills_gaps or _meet(writer.writes, reader.reads)) and _can_move(writer)):
            continue
        between = earlier[len(earlier) - distance + 1 :]
        touched = [*writer.writes, *writer.reads]
        if any(_meet(op.writes, touched) or _meet(op.reads, writer.writes) for op in between):
            continue
        # Commands' own arrays may share bytes unseen.
        if _has_own_array(writer.reads) and any(_has_own_array(op.writes) for op in (*between, reader)):
            continue
        if (fills_gaps or dead.holds(writer.result)) and (joined := _joined(reader, writer)):
            return distance, joined
    return None


def _meet(some: Sequence[View], others: Sequence[View]) -> bool:
    return any(view.may_overlap(other) for view in some for other in others)


def _has_own_array(views: Sequence[View]) -> bool:
    return any(view.block.space == "host" for view in views)


def _is_large_and_local(view: View) -> bool:
    return view.block.space == "local" and view.size >= _FEWEST_ELEMENTS


def _can_move(writer: Op) -> TypeGuard[Map | Convolve]:
    """Scratch lasts for one command only."""
    return (
        isinstance(writer, Map | Convolve)
        and _is_large_and_local(writer.result)
        and _is_plain(writer)
        and all(view.block.space != "scratch" for view in writer.reads)
        and is_one_to_one(writer.result.axes, writer.result.dtype.itemsize)
    )


def _is_plain(op: Map | Convolve) -> bool:
    """A fold is too dear to move, and sums under other rules may be redone from what was stored."""
    return op.terms == 1 if isinstance(op, Map) else type(op.rule) in (AlternatingSum, GroupedSum, IntegerSum)


def _takes_others(op: Op) -> bool:
    """Whether a micro-op computes an expression just once for each element: its value, or its weights."""
    if isinstance(op, Map):
        return _is_large_and_local(op.result) and _is_plain(op)
    return isinstance(op, Convolve) and _is_plain(op)


def _joined(reader: Op, writer: Op) -> Op | None:
    """None unless the reader reads the writer's result only element by element, and runs no slower for it."""
    match reader, writer:
        case Map(), Map() if _fills_gaps(reader, writer):
            return _interleaved(writer, reader)
        case Map(), Map():
            value = _computed_within(reader.value, reader.result.shape, reader, writer)
            if value is None:
                return None
            joined = Map(reader.result, value)
            long_enough = row_length(joined) >= min(_LONG_ROW, max(row_length(reader), row_length(writer)))
            return joined if long_enough and not reads_what_it_writes(joined) else None
        case Convolve(), Map() if forwarded := with_weights_at_source(reader, writer):
            return forwarded
        case Convolve(), Map() if reader.window.kernel == (1, 1) and row_length(writer) >= _LONG_ROW:
            weights = _computed_within(reader.weights, reader.weight_shape, reader, writer)
            return None if weights is None else attrs.evolve(reader, weights=weights)
        case Map(), Convolve() if reader.result.shape == writer.result.shape:
            return _finished_by(reader, writer)
    return None


def _fills_gaps(second: Op, first: Op) -> bool:
    """Whether one Map stores the even bytes of some rows, and the next the odd ones, as unpacking does."""
    if not (isinstance(first, Map) and isinstance(second, Map)):
        return False
    even, odd = first.result, second.result
    is_alike = even.dtype.itemsize == 1 and even.block is odd.block
    return is_alike and odd.coincides(even.with_axes(even.axes, 1))


def _interleaved(even: Map, odd: Map) -> Map | None:
    low, high = even.result, odd.result
    in_lane = low.in_lane and high.in_lane and (low.in_lane[0], high.in_lane[1])
    pairs = View(low.block, low.offset, DType.I16, low.axes, in_lane)
    if _meet([pairs], [*even.reads, *odd.reads]) or not is_one_to_one(pairs.axes, 2):
        return None
    return Map(pairs, even.value & 0xFF | odd.value << 8)


def _computed_within(value: Expr, shape: Shape, reader: Op, writer: Map) -> Expr | None:
    """One of the reader's expressions, with the writer's value in place of its result."""
    if math.prod(shape) != writer.result.size or len(nodes(value)) + len(writer.nodes) > _MOST_NODES:
        return None
    try:
        stored = _reshaped(writer.result, shape)
        computed = rearranged(writer.value, writer.result.shape, lambda view: _reshaped(view, shape))
    except CommandError:
        return None
    loads = _loads_of(stored, value, reader)
    return _replaced(value, loads, computed) if loads else None


def _finished_by(reader: Map, writer: Convolve) -> Convolve | None:
    # A window that is wider than one element leaves gaps between the rows of sums.
    is_narrow = writer.window.kernel[1] > 1 and writer.result.shape[3] < _WIDE_IMAGE
    loads = _loads_of(writer.result, reader.value, reader)
    if is_narrow or not loads or len(reader.nodes) > _MOST_NODES or row_length(reader) < _WIDE_IMAGE:
        return None

    def finish(total: Expr) -> Expr:
        return _replaced(reader.value, loads, Map(writer.result, writer.finish(total)).value)

    return attrs.evolve(writer, result=reader.result, finish=finish)


def _loads_of(stored: View, value: Expr, reader: Op) -> list[Expr]:
    """The nodes that load just these elements; none if the reader reads them in some other way too."""
    loads = [
        node
        for node in nodes(value)
        if node.op == "load"
        and node.value.block is stored.block
        and aligned(node, stored.shape).coincides(stored)
    ]
    return loads if len(loads) == sum(view.may_overlap(stored) for view in reader.reads) else []


def _reshaped(view: View, shape: Shape) -> View:
    """The same elements in the same order. Axes are merged only as far as the two shapes differ."""
    old = [axis for axis in view.axes if axis.size > 1]
    new = []
    for size in reversed(shape):
        if size == 1:
            new.append(stepped(1, 0))
            continue
        part = view.with_axes([old.pop()])
        while part.size % size:
            part = view.with_axes([old.pop(), *part.axes]).merge(0, 1)
        *outer, inner = (part if part.size == size else part.split(0, size)).axes
        old += outer
        new.append(inner)
    return view.with_axes(new[::-1])


def _replaced(root: Expr, loads: Sequence[Expr], stored: Expr) -> Expr:
    new = {node: wrap(stored, node.value.dtype) for node in loads}
    for node in nodes(root):
        if node not in new:
            new[node] = with_args(node, tuple(new[arg] for arg in node.args))
    return without_round_trips(new[root])


class _DeadBytes:
    """The bytes of local memory that will be overwritten before anything reads them. It may miss some."""

    def __init__(self) -> None:
        self._marks: dict[Block, Block] = {}

    def add(self, view: View) -> None:
        if view.block.space == "local" and is_one_to_one(view.axes, view.dtype.itemsize):
            self._marks_at(view).write(-1)

    def discard(self, view: View) -> None:
        if view.block not in self._marks or not view.size:
            return
        view = view.with_axes([axis for axis in view.axes if axis.step != 0])
        if is_one_to_one(view.axes, view.dtype.itemsize):
            self._marks_at(view).write(0)
        else:  # It would be slow to visit a byte once for each element that has it.
            lanes: Array = self._marks[view.block].data.reshape(-1, view.block.pitch)
            lanes[:, slice(*view.in_lane or (None,))] = 0

    def holds(self, view: View) -> bool:
        return bool((self._marks_at(view).read() == -1).all())

    def _marks_at(self, view: View) -> View:
        block = view.block
        if block not in self._marks:
            self._marks[block] = Block("host", block.size, np.zeros(block.size, np.uint8))
        return View(self._marks[block], view.offset, view.raw.dtype, view.axes)
