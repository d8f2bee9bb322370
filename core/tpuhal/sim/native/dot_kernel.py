"""The kernel of a matrix times one vector under `GroupedSum`. It computes each weight as it needs it.

Its vectors run across the rows, so that a group's largest product and its sum need no reduction. It reads a
line of each row at a time, and transposes those lines in registers.

The weights' expression needs subnormals, so the processor does not flush them. Nor does the kernel where a
group's largest product is so large that a subnormal weight or product is cut to zero anyway.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import attrs
import numpy as np

from tpuhal.numerics import DType
from tpuhal.sim.convolve import Convolve
from tpuhal.sim.expr import Expr, aligned, bits, load, nodes, rearranged
from tpuhal.sim.native.code import Value, constant, module
from tpuhal.sim.native.float_steps import FloatSteps
from tpuhal.sim.native.grouped_form import Grouped, add_truncated, magnitude
from tpuhal.sim.native.map_kernel import OperandForm, Spacing
from tpuhal.sim.native.map_plan import described, item_calls, plan_map
from tpuhal.sim.native.moderate_scales import with_shortcut
from tpuhal.sim.native.primitives import Node, apply, constant_of, scalar_of
from tpuhal.sim.native.shuffles import transposed
from tpuhal.sim.native.target import Target
from tpuhal.sim.native.tasks import (
    Call,
    KernelScratch,
    Pointer,
    Task,
    kernel_function,
    place,
    read_place,
    table_pointer,
)
from tpuhal.sim.ops import Map
from tpuhal.sim.rules import SMALLEST_NORMAL, flush
from tpuhal.sim.view import View

_MACS_PER_LANE_NANOSECOND = 0.6
_WORD_BYTES = 4
_OWN_WORDS, _OPERAND_WORDS = 3, 5


def suits(op: Convolve, form: Grouped, target: Target) -> bool:
    window, group = op.window, form.rule.group
    is_vector = op.result.size == op.result.shape[1] and not any(window.before)
    if not is_vector or math.prod((*window.size, *window.kernel)) != 1 or group % _WORD_BYTES:
        return False
    return not op.channels % math.lcm(group, target.lanes) and not min(op.block, op.channels) % group


def plan_dot(op: Convolve, form: Grouped, target: Target, scratch: KernelScratch, threads: int) -> list[Task]:
    rows, terms, lanes = op.result.size, op.channels, target.lanes
    tiles = -(-rows // lanes)
    vector, totals = scratch.shared((terms,), DType.F32), scratch.shared((tiles * lanes,), DType.F32)
    sums = totals[None, :rows, None, None]
    start: Expr | float = flush(op.initial[0]) if op.initial else 0.0
    stages = Map(vector[None, :, None, None], flush(op.image)), Map(sums, start)

    weights = rearranged(op.weights, op.weight_shape, lambda view: view[:, :, 0, 0])
    chunk, calls = -(-tiles // (4 * threads)) * lanes, []
    stretch = _stretch(weights, (rows, terms), form, target)
    if not stretch:
        chunk, staged = lanes, scratch.private((rows, terms), DType.F32, lanes, threads)
        calls, weights = item_calls(Map(staged, bits(weights)), target, 0), load(staged)
        stretch = _stretch(weights, (rows, terms), form, target)
    loads = (node for node in nodes(weights) if node.op == "load")
    steady = [node for node in loads if _spacing(aligned(node, (rows, terms)), stretch) == "same"]
    shorter = with_shortcut(weights, steady)
    weights = weights if shorter is None else shorter

    arguments: list[int | Pointer] = [place(vector)[0], place(totals)[0], terms // stretch]
    operands = []
    # Past the last row, a tile and the prefetching of the next one repeat that row.
    row_numbers = np.minimum(np.arange((tiles + 1) * lanes), rows - 1)
    for view in _operands(weights, (rows, terms)):
        offsets = view.axes[0].offsets[row_numbers], view.axes[1].offsets[::stretch].copy()
        arguments += [*place(view), *map(table_pointer, offsets)]
        operands.append(OperandForm(view.dtype.bits, view.dtype.is_signed, _spacing(view, stretch)))
    expression, numbers = described(nodes(weights))
    calls.append(
        Call(
            DotKernel(form, expression, tuple(operands), stretch, shorter is not None), [*arguments, *numbers]
        )
    )

    before = [task for stage in stages for task in plan_map(stage, target, scratch, threads)]
    product = Task(calls, rows, chunk, int(rows * terms / lanes / _MACS_PER_LANE_NANOSECOND))
    return [*before, product, *plan_map(op.finishing(sums), target, scratch, threads)]


def _operands(weights: Expr, shape: tuple[int, int]) -> list[View]:
    return [aligned(node, shape) for node in nodes(weights) if node.op == "load"]


def _stretch(weights: Expr, shape: tuple[int, int], form: Grouped, target: Target) -> int:
    """The terms that the kernel reads at a time, or 0 if it cannot read these weights where they lie."""
    if any(node.op in ("lookup", "fold") for node in nodes(weights)):
        return 0
    views = _operands(weights, shape)
    lines = (target.lanes * _WORD_BYTES // view.dtype.itemsize for view in views if view.axes[1].at(1))
    stretch = math.lcm(form.rule.group, *lines)
    fits = not shape[1] % stretch and all(_spacing(view, stretch) != "table" for view in views)
    return stretch if fits else 0


def _spacing(view: View, stretch: int) -> Spacing:
    steps = np.diff(view.axes[1].offsets.reshape(-1, stretch))
    return "same" if not steps.any() else "dense" if (steps == view.dtype.itemsize).all() else "table"


class DotKernel(NamedTuple):
    """The weights are an expression of `operands`, each "dense" or the "same" within a `stretch` of terms.

    It takes the vector, the totals and the number of stretches; each operand's place, and its offsets for
    the rows and for the stretches; and then the expression's scalars. If it `has_shortcut`, the
    expression is one that `with_shortcut` gave.
    """

    form: Grouped
    nodes: tuple[Node, ...]
    operands: tuple[OperandForm, ...]
    stretch: int
    has_shortcut: bool

    def source(self, name: str, target: Target) -> str:
        f = kernel_function(name)
        _DotWriter(FloatSteps(f, attrs.evolve(target, flush_mode=False)), self).write()
        return module(f)


class _DotWriter:
    def __init__(self, steps: FloatSteps, kernel: DotKernel) -> None:
        self.steps, self.kernel, self.f, self.lanes = steps, kernel, steps.f, steps.target.lanes
        f, arguments = self.f, self.f.parameters[0]
        loads = [i for i, node in enumerate(kernel.nodes) if node.op == "load"]
        self.operands = dict(zip(loads, kernel.operands, strict=True))
        self.words = {node: _OWN_WORDS + _OPERAND_WORDS * slot for slot, node in enumerate(loads)}
        self.columns = {node: f.stack("i32", self.lanes, kernel.stretch) for node in loads}
        self.products = f.stack("float", self.lanes, kernel.form.rule.group)
        scalars = (i for i, node in enumerate(kernel.nodes) if node.op == "scalar")
        self.numbers = {
            i: f.splat(scalar_of(f, kernel.nodes[i], f.word(arguments, word)), self.lanes)
            for word, i in enumerate(scalars, _OWN_WORDS + _OPERAND_WORDS * len(loads))
        } | {i: constant_of(node, self.lanes) for i, node in enumerate(kernel.nodes) if node.op == "constant"}

    def write(self) -> None:
        f, lanes, stretch = self.f, self.lanes, self.kernel.stretch
        arguments, begin, end, _ = f.parameters
        vector, totals = (f.word(arguments, i, "ptr") for i in (0, 1))
        least = self._least_unflushed(vector, f.op("mul", f.word(arguments, 2), stretch))
        with f.loop(begin, end, lanes) as row:
            total = f.variable(f.load(f.at(totals, row, "float"), "float", lanes))
            with f.loop(0, f.word(arguments, 2)) as number:
                steady = self._evaluated(self.numbers | self._read(row, number))
                is_rare = steady[self.kernel.nodes[-1].args[0]] if self.kernel.has_shortcut else None
                factors = f.at(vector, f.op("mul", number, stretch), "float")
                with f.loop(0, stretch, self.kernel.form.rule.group) as first:
                    multiply = partial(self._multiply, first, factors, steady)
                    total.set(self._add_group(total.get(), multiply, least, is_rare))
            f.store(f.at(totals, row, "float"), total.get())
        f.leave(constant("i32", 0))

    def _least_unflushed(self, vector: Value, terms: Value) -> Value:
        """The bits of a product beside which any subnormal weight's product is cut to zero."""
        f, lanes = self.f, self.lanes
        top = f.variable(constant("i32", 0, lanes))
        with f.loop(0, terms, lanes) as term:
            size = magnitude(f, f.load(f.at(vector, term, "float"), "float", lanes))
            top.set(f.intrinsic("smax", top.get(), size))
        most = f.call(f"@llvm.vector.reduce.smax.{top.get().suffix}", "i32", 1, top.get())
        margin = SMALLEST_NORMAL * 2.0 ** (self.kernel.form.rule.digits + 1)
        return f.splat(magnitude(f, f.op("fmul", f.cast("bitcast", most, "float"), margin)), lanes)

    def _read(self, row: Value, stretch: Value) -> dict[int, Value]:
        """Transpose a stretch of each dense operand into its columns, and return the other operands."""
        f, lanes, steady = self.f, self.lanes, {}
        for node, operand in self.operands.items():
            rows, stretches = (f.word(f.parameters[0], self.words[node] + i, "ptr") for i in (3, 4))
            start = f.at(read_place(f, self.words[node]), f.word(stretches, stretch))
            lines = [f.at(start, f.word(f.at(rows, row, "i64"), i)) for i in range(lanes)]
            if operand.spacing == "same":
                elements = f.gathered([f.load(line, f"i{operand.bits}") for line in lines])
                steady[node] = f.resize(elements, self.kernel.nodes[node].element, signed=operand.signed)
                continue
            with f.loop(0, self.kernel.stretch * operand.bits // 32, lanes) as word:
                for i in range(lanes):
                    f.prefetch(f.at(f.at(start, f.word(f.at(rows, row, "i64"), lanes + i)), word, "i32"))
                columns = transposed(f, [f.load(f.at(line, word, "i32"), "i32", lanes) for line in lines])
                for i, column in enumerate(columns):
                    f.store(self._vector(self.columns[node], f.op("add", word, i)), column)
        return steady

    def _multiply(self, first: Value, factors: Value, steady: dict[int, Value], flushing: bool) -> Value:
        """Store a group's products, and return the bits of the largest."""
        f, lanes = self.f, self.lanes
        largest, root = f.variable(constant("i32", 0, lanes)), len(self.kernel.nodes) - 1
        if self.kernel.has_shortcut and not flushing:
            root = self.kernel.nodes[root].args[2]
        with f.loop(0, self.kernel.form.rule.group, _WORD_BYTES) as index:
            term = f.op("add", first, index)
            for i in range(_WORD_BYTES):
                dense = {node: self._element(node, term, i) for node in self.operands if node not in steady}
                weight = self._evaluated(steady | dense)[root]
                factor = f.splat(f.load(f.at(factors, f.op("add", term, i), "float"), "float"), lanes)
                if flushing:
                    product = self.steps.multiply(self.steps.flushed(weight), factor)
                else:
                    product = f.op("fmul", weight, factor)
                f.store(self._vector(self.products, f.op("add", index, i)), product)
                largest.set(f.intrinsic("smax", largest.get(), magnitude(f, product)))
        return largest.get()

    def _add_group(
        self, before: Value, multiply: Callable[[bool], Value], least: Value, is_rare: Value | None
    ) -> Value:
        f, form, lanes = self.f, self.kernel.form, self.lanes
        total, largest = f.variable(before), multiply(False)
        small = f.compare("ult", f.op("sub", largest, 1), least)
        unusual = f.op(
            "or", f.any(f.op("or", small, is_rare) if is_rare else small), form.any_unusual(f, [largest])
        )
        with f.when(unusual, rare=True):
            multiply(True)
            count = constant("i64", form.rule.group)
            total.set(form.add_unusual(self.steps, before, self.products, lanes, count))
        with f.when(f.op("xor", unusual, -1)):
            scale, whole = form.scale(f, largest), f.variable(constant("i32", 0, lanes))
            for index in range(form.rule.group):
                add_truncated(f, [whole], [f.at(self.products, index * lanes, "float")], [scale])
            total.set(self.steps.add(before, form.unscaled(f, whole.get(), scale)))
        return total.get()

    def _element(self, node: int, term: Value, more: int) -> Value:
        """A dense operand at `more` terms past `term`, which starts a word."""
        f, (width, signed, _) = self.f, self.operands[node]
        word, low = divmod(more * width, 32)
        number = f.op("add", f.op("udiv", term, 32 // width), word)
        column = f.load(self._vector(self.columns[node], number), "i32", self.lanes)
        element = f.resize(f.op("lshr", column, low), f"i{width}")
        return f.resize(element, self.kernel.nodes[node].element, signed=signed)

    def _evaluated(self, known: dict[int, Value]) -> dict[int, Value]:
        """These nodes' values, and all that follow from them."""
        for i, node in enumerate(self.kernel.nodes):
            if i not in known and node.args and all(arg in known for arg in node.args):
                known[i] = apply(self.f, node, [known[arg] for arg in node.args], self.steps.target)
        return known

    def _vector(self, room: Value, number: Value) -> Value:
        return self.f.at(room, self.f.op("mul", number, self.lanes), "i32")
