"""The kernel of a matrix times one vector under `GroupedSum`. It reads a stored matrix where it lies.

Its vectors run along the terms. A tile is one group of as many rows as a vector has lanes, so that the rows'
largest products, and then their sums, can be reduced together.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tpuhal.numerics import DType
from tpuhal.sim.convolve import Convolve
from tpuhal.sim.expr import Expr, aligned, rearranged
from tpuhal.sim.native.code import Function, Value, constant
from tpuhal.sim.native.float_steps import FloatSteps, in_float_mode
from tpuhal.sim.native.grouped_form import Grouped, magnitude
from tpuhal.sim.native.map_plan import item_calls, plan_map
from tpuhal.sim.native.primitives import widened
from tpuhal.sim.native.target import Target
from tpuhal.sim.native.tasks import Call, KernelScratch, Task, place, read_place, table_pointer
from tpuhal.sim.ops import Map
from tpuhal.sim.view import View

_MACS_PER_LANE_NANOSECOND = 1.2
_BLOCK_LANES = 4


def matrix_of(op: Convolve, form: Grouped, target: Target) -> tuple[Expr, DType] | None:
    """The weights' bits as [row, term], with their type, if this kernel can take the product."""
    window, group = op.window, form.rule.group
    if op.result.size != op.result.shape[1] or (*window.size, *window.kernel, *window.before) != (1,) * 4 + (
        0,
        0,
    ):
        return None
    if op.channels % group or group % (2 * target.lanes) or min(op.block, op.channels) % group:
        return None
    x, dtype = op.weights.args[0] if op.weights.args else op.weights, DType.F16
    if op.weights.op == "from_bits" and x.op == "shl" and x.args[1].low == x.args[1].high == 16:
        x, dtype = x.args[0], DType.BF16
    elif op.weights.op != "widen":
        return None
    return rearranged(x, op.weight_shape, lambda view: view[:, :, 0, 0]), dtype


def plan_dot(
    op: Convolve,
    form: Grouped,
    weights: Expr,
    dtype: DType,
    target: Target,
    scratch: KernelScratch,
    threads: int,
) -> list[Task]:
    rows, terms, lanes = op.result.size, op.channels, target.lanes
    tiles = -(-rows // lanes)
    vector, totals = scratch.shared((terms,), DType.F32), scratch.shared((tiles * lanes,), DType.F32)
    sums = totals[None, :rows, None, None]
    image = form.operand(op.image, target)

    def by_parity(view: View) -> View:
        """A word of bf16s is split into its halves, so the vector's even terms go before its odd ones."""
        pairs = view[0, :, 0, 0].split(0, 2 * lanes).split(1, 2)
        return pairs.transpose(0, 2, 1)

    if dtype is DType.BF16:
        staged = Map(vector.split(0, lanes).split(0, 2), rearranged(image, (1, terms, 1, 1), by_parity))
    else:
        staged = Map(vector[None, :, None, None], image)
    start: Expr | float = form.start(op.initial[0], target) if op.initial else 0.0
    cost = int(rows * terms / lanes / _MACS_PER_LANE_NANOSECOND)
    matrix: View | None = aligned(weights, (rows, terms)) if weights.op == "load" else None
    if matrix and matrix.dtype.itemsize == matrix.axes[1].step == 2:
        chunk, calls = -(-tiles // (4 * threads)) * lanes, []
    else:
        chunk, cost = lanes, 2 * cost
        matrix = scratch.private((rows, terms), DType.I16, chunk, threads)
        calls = item_calls(Map(matrix, weights), target, 0)
    # A tile past the last row repeats that row.
    offsets = matrix.axes[0].offsets[np.minimum(np.arange(tiles * lanes), rows - 1)]
    arguments = [*place(matrix), place(vector)[0], place(totals)[0], table_pointer(offsets), terms]
    calls.append(Call(DotKernel(form, dtype is DType.BF16), arguments))
    before = [
        task for stage in (staged, Map(sums, start)) for task in plan_map(stage, target, scratch, threads)
    ]
    product = Task(calls, rows, chunk, cost)
    return [*before, product, *plan_map(op.finishing(sums), target, scratch, threads)]


class DotKernel(NamedTuple):
    """It takes the matrix's place, the vector, the totals, each row's offset, and the number of terms."""

    form: Grouped
    is_bf16: bool

    def source(self, name: str, target: Target) -> str:
        return in_float_mode(name, target, lambda f: self._write(FloatSteps(f, target)))

    def _write(self, steps: FloatSteps) -> None:
        f, lanes, group = steps.f, steps.target.lanes, self.form.rule.group
        arguments, begin, end, _ = f.parameters
        matrix, (vector, totals, offsets) = read_place(f, 0), (f.word(arguments, i, "ptr") for i in (3, 4, 5))
        terms, store = f.word(arguments, 6), f.stack("float", lanes, group)
        turned, scales = f.stack("float", lanes, group), f.stack("float", lanes)
        places = [
            [f.at(store, row * group + i, "float") for i in range(0, group, lanes)] for row in range(lanes)
        ]

        with f.loop(begin, end, lanes) as first:
            rows = [f.at(matrix, f.word(offsets, f.op("add", first, i))) for i in range(lanes)]
            total = f.variable(f.load(f.at(totals, first, "float"), "float", lanes))
            with f.loop(0, terms, group) as term:
                part = f.at(vector, term, "float")
                factors = [f.load(f.at(part, i, "float"), "float", lanes) for i in range(0, group, lanes)]
                tops = []
                for row, own in zip(rows, places, strict=True):
                    weights = self._weights(steps, f.at(row, term, "i16"))
                    products = list(map(steps.multiply, weights, factors))
                    for where, product in zip(own, products, strict=True):
                        f.store(where, product)
                    tops.append(
                        _folded(lambda a, b: f.intrinsic("smax", a, b), [magnitude(f, p) for p in products])
                    )
                largest = _across(f, lambda a, b: f.intrinsic("smax", a, b), tops)
                unusual = self.form.any_unusual(f, [largest])
                with f.when(unusual, rare=True):
                    with f.loop(0, lanes) as lane, f.loop(0, group) as index:
                        one = f.load(
                            f.at(store, f.op("add", f.op("mul", lane, group), index), "float"), "float"
                        )
                        f.store(f.at(turned, f.op("add", f.op("mul", index, lanes), lane), "float"), one)
                    total.set(
                        self.form.add_unusual(steps, total.get(), turned, lanes, constant("i64", group))
                    )
                with f.when(f.op("xor", unusual, -1)):
                    scale = self.form.scale(f, largest)
                    f.store(scales, scale)
                    wholes = [
                        self._whole(f, own, f.at(scales, i, "float"), lanes) for i, own in enumerate(places)
                    ]
                    whole = _across(f, lambda a, b: f.op("add", a, b), wholes)
                    total.set(steps.add(total.get(), self.form.unscaled(f, whole, scale)))
            f.store(f.at(totals, first, "float"), total.get())
        f.leave(constant("i32", 0))

    def _weights(self, steps: FloatSteps, row: Value) -> list[Value]:
        f, lanes, weights = steps.f, steps.target.lanes, []
        for start in range(0, self.form.rule.group, lanes * (1 + self.is_bf16)):
            if self.is_bf16:
                words = f.load(f.at(row, start, "i16"), "i32", lanes)
                halves = f.op("shl", words, 16), f.op("and", words, -0x10000)
                weights += [steps.flushed(f.cast("bitcast", half, "float")) for half in halves]
            else:
                weights.append(widened(f, f.load(f.at(row, start, "i16"), "i16", lanes), steps.target))
        return weights

    def _whole(self, f: Function, products: Sequence[Value], scale: Value, lanes: int) -> Value:
        factor = f.splat(f.load(scale, "float"), lanes)
        parts = [f.cast("fptosi", f.op("fmul", f.load(p, "float", lanes), factor), "i32") for p in products]
        return _folded(lambda a, b: f.op("add", a, b), parts)


def _folded(join: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    half = len(values) // 2
    return join(_folded(join, values[:half]), _folded(join, values[half:])) if half else values[0]


def _across(f: Function, join: Callable[[Value, Value], Value], vectors: Sequence[Value]) -> Value:
    """The vector whose lane i joins all the lanes of vector i. Shuffles within four lanes are cheapest."""
    lanes = len(vectors)
    starts = range(0, lanes, _BLOCK_LANES)
    within = [
        [start + side + i + odd for start in starts for side in (0, lanes) for i in (0, 2)] for odd in (0, 1)
    ]
    blocks = [[i for i in range(2 * lanes) if i // _BLOCK_LANES % 2 == odd] for odd in (0, 1)]
    while len(vectors) > 1:
        picks = within if len(vectors) * _BLOCK_LANES > lanes else blocks
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [join(*(f.shuffle(a, b, pick) for pick in picks)) for a, b in pairs]
    return vectors[0]
