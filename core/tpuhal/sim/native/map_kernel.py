"""The kernel of a Map: three outer loops over tables of offsets, and a vector loop along each row."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tpuhal.sim.native.code import Function, Value, constant, module
from tpuhal.sim.native.primitives import Node, apply, constant_of, scalar_of
from tpuhal.sim.native.target import Target
from tpuhal.sim.native.tasks import kernel_function, read_place

Spacing = Literal["same", "dense", "pairs", "step", "table"]

LEAVES = ("load", "lookup", "term")
_SIZE_WORDS = 3
_OPERAND_WORDS = 8


class OperandForm(NamedTuple):
    """How an operand's elements lie along a row."""

    bits: int
    signed: bool
    spacing: Spacing


class MapKernel(NamedTuple):
    """The kernel that stores an expression in each element. Its arguments, in words:

    - the sizes of the second and third outer axis, and of a row;
    - for each operand, the result first: its place, the three outer axes' tables, the row's step or table,
      and a look-up's step or a fold's table;
    - each scalar's bits and each fold's count, in the order of their nodes.

    A row has at least `lanes` elements, unless it is `masked`: then it has fewer, and is one vector.
    With `rows_alike`, what is the same along a row is also the same along the third axis.
    """

    nodes: tuple[Node, ...]
    operands: tuple[OperandForm, ...]
    lanes: int
    rows_alike: bool = False
    masked: bool = False

    def source(self, name: str, target: Target) -> str:
        f = kernel_function(name)
        _MapWriter(f, self, target).write()
        f.leave(constant("i32", 0))
        return module(f)


class _MapWriter:
    def __init__(self, f: Function, kernel: MapKernel, target: Target) -> None:
        self.f, self.kernel, self.nodes, self.target = f, kernel, kernel.nodes, target
        self.arguments = f.parameters[0]
        leaves = [i for i, node in enumerate(self.nodes) if node.op in LEAVES]
        self.operand_of = {node: slot + 1 for slot, node in enumerate(leaves)}
        numbers = [i for i, node in enumerate(self.nodes) if node.op in ("scalar", "fold")]
        first = _SIZE_WORDS + _OPERAND_WORDS * len(kernel.operands)
        self.numbers = {node: f.word(self.arguments, first + slot) for slot, node in enumerate(numbers)}
        self.along = [
            self._argument(i, 6, "ptr" if o.spacing == "table" else "i64")
            for i, o in enumerate(kernel.operands)
        ]
        self.entries = {
            i: self._argument(slot, 7, "ptr" if self.nodes[i].op == "term" else "i64")
            for i, slot in self.operand_of.items()
        }
        # A short fold is written out, so that its offsets and steady terms are loaded outside the rows.
        self.unrolled = max((node.detail or 0 for node in self.nodes if node.op == "fold"), default=0)
        self.term_offsets = {
            i: [f.word(table, term) for term in range(self.unrolled)]
            for i, table in self.entries.items()
            if self.nodes[i].op == "term"
        }
        self.row_terms: dict[int, list[Value]] = {}
        self.length = f.word(self.arguments, 2)
        self.in_fold: set[int] = set()
        self.uniform: list[int] = []
        for i, node in enumerate(self.nodes):
            moves = i in self.operand_of and kernel.operands[self.operand_of[i]].spacing != "same"
            if node.op in ("term", "total") or (node.op != "fold" and not self.in_fold.isdisjoint(node.args)):
                self.in_fold.add(i)
            elif not moves and node.op != "constant" and all(self._is_uniform(arg) for arg in node.args):
                self.uniform.append(i)
        self.rows: list[Value] = []
        self.row_values: dict[int, Value] = {}

    def _is_uniform(self, node: int) -> bool:
        return node in self.uniform or self.nodes[node].op == "constant"

    def _argument(self, operand: int, word: int, element: str) -> Value:
        return self.f.word(self.arguments, _SIZE_WORDS + _OPERAND_WORDS * operand + word, element)

    def write(self) -> None:
        f, lanes = self.f, self.kernel.lanes
        operands = range(len(self.kernel.operands))
        middle, inner = (f.word(self.arguments, i) for i in (0, 1))
        starts = [read_place(f, _SIZE_WORDS + _OPERAND_WORDS * i) for i in operands]
        tables = [[self._argument(i, 3 + axis, "ptr") for i in operands] for axis in range(3)]

        def advance(pointers: Sequence[Value], axis: int, index: Value) -> list[Value]:
            return [f.at(p, f.word(table, index)) for p, table in zip(pointers, tables[axis], strict=True)]

        last = constant("i64", 0) if self.kernel.masked else f.op("sub", self.length, lanes)
        root = len(self.nodes) - 1
        with f.loop(f.parameters[1], f.parameters[2]) as item:
            items = advance(starts, 0, item)
            with f.loop(0, middle) as j:
                planes = advance(items, 1, j)
                if self.kernel.rows_alike:
                    self._begin_rows(planes)
                with f.loop(0, inner) as k:
                    self.rows = advance(planes, 2, k)
                    if not self.kernel.rows_alike:
                        self._begin_rows(self.rows)
                    # The last vector may overlap the one before, so it is computed before any store.
                    tail = self._value(root, last, lanes, {})
                    with f.loop(0, last, lanes) as x:
                        self._store(x, self._value(root, x, lanes, {}))
                    self._store(last, tail)

    def _begin_rows(self, places: list[Value]) -> None:
        """Compute what is the same along a row."""
        self.rows, scalars = places, dict[int, Value]()
        for node in self.uniform:
            self._value(node, constant("i64", 0), 1, scalars)
        self.row_values = {node: scalars[node] for node in self.uniform}
        for node, offsets in self.term_offsets.items():
            slot = self.operand_of[node]
            if (operand := self.kernel.operands[slot]).spacing == "same":
                terms = (self.f.at(places[slot], offset) for offset in offsets)
                self.row_terms[node] = [self.f.load(term, f"i{operand.bits}") for term in terms]

    def _value(
        self, index: int, x: Value, lanes: int, known: dict[int, Value], term: Value | int | None = None
    ) -> Value:
        if index in known:
            return known[index]
        f, node = self.f, self.nodes[index]
        if index in self.row_values:
            value = f.splat(self.row_values[index], lanes)
        elif node.op == "constant":
            value = constant_of(node, lanes)
        elif node.op == "scalar":
            value = scalar_of(f, node, self.numbers[index])
        elif node.detail == "rare":
            condition, usual = (self._value(node.args[i], x, lanes, known, term) for i in (0, 2))
            chosen = f.variable(f.resize(usual, node.element) if node.element[0] == "i" else usual)
            with f.when(f.any(condition), rare=True):
                rare = self._value(node.args[1], x, lanes, dict(known), term)
                chosen.set(apply(f, node, (condition, rare, usual), self.target))
            value = chosen.get()
        elif node.op == "fold":
            value = self._fold(index, x, lanes, known)
        else:
            args = [self._value(arg, x, lanes, known, term) for arg in node.args]
            if node.op in LEAVES:
                value = self._load(index, x, lanes, term if node.op == "term" else None, args)
            else:
                value = apply(f, node, args, self.target)
        known[index] = value
        return value

    def _fold(self, index: int, x: Value, lanes: int, known: dict[int, Value]) -> Value:
        start, total, body = self.nodes[index].args
        running = self.f.variable(self._value(start, x, lanes, known))
        pending, seen = [body], set()
        while pending:
            node = pending.pop()
            if node not in self.in_fold:
                if not self._is_uniform(node):
                    self._value(node, x, lanes, known)
            elif node not in seen:
                seen.add(node)
                pending += self.nodes[node].args
        for number in range(self.unrolled):
            running.set(self._value(body, x, lanes, {**known, total: running.get()}, number))
        if not self.unrolled:
            with self.f.loop(0, self.numbers[index]) as term:
                running.set(self._value(body, x, lanes, {**known, total: running.get()}, term))
        return running.get()

    def _places(self, slot: int, row: Value, x: Value, lanes: int) -> list[Value]:
        f, operand = self.f, self.kernel.operands[slot]
        if operand.spacing == "same":
            return [row] * lanes
        if operand.spacing == "table":
            return [f.at(row, f.word(self.along[slot], f.op("add", x, lane))) for lane in range(lanes)]
        places = [f.at(row, f.op("mul", x, self.along[slot]))]
        while len(places) < lanes:
            places.append(f.at(places[-1], self.along[slot]))
        return places

    def _load(
        self, index: int, x: Value, lanes: int, term: Value | int | None, args: Sequence[Value]
    ) -> Value:
        f, slot = self.f, self.operand_of[index]
        operand, row = self.kernel.operands[slot], self.rows[slot]
        element = f"i{operand.bits}"
        if isinstance(term, int):
            row = f.at(row, self.term_offsets[index][term])
        elif term is not None:
            row = f.at(row, f.word(self.entries[index], term))
        if args:
            steps = [
                f.op("mul", f.resize(f.lane(args[0], i), "i64"), self.entries[index]) for i in range(lanes)
            ]
            places = self._places(slot, row, x, lanes)
            value = f.gathered(
                [f.load(f.at(p, step), element) for p, step in zip(places, steps, strict=True)]
            )
        elif operand.spacing == "same":
            one = self.row_terms[index][term] if isinstance(term, int) else f.load(row, element)
            return f.splat(f.resize(one, self.nodes[index].element, signed=operand.signed), lanes)
        elif self.kernel.masked:
            step = 2 if operand.spacing == "pairs" else 1
            value = f.load_first(
                row, element, step * lanes, f.op("sub", f.op("mul", self.length, step), step - 1)
            )
            value = f.shuffle(value, value, range(0, step * lanes, step))
        elif operand.spacing == "dense":
            value = f.load(f.at(row, x, element), element, lanes)
        elif operand.spacing == "pairs" and lanes > 1:
            # The second load starts one element early, so that it ends on the last element.
            first = f.at(row, f.op("mul", x, 2), element)
            halves = f.load(first, element, lanes), f.load(f.at(first, lanes - 1, element), element, lanes)
            value = f.shuffle(*halves, [*range(0, lanes, 2), *range(lanes + 1, 2 * lanes, 2)])
        else:
            value = f.gathered([f.load(place, element) for place in self._places(slot, row, x, lanes)])
        return f.resize(value, self.nodes[index].element, signed=operand.signed)

    def _store(self, x: Value, value: Value) -> None:
        f, result = self.f, self.kernel.operands[0]
        value = f.resize(value, f"i{result.bits}")
        if self.kernel.masked:
            f.store_first(self.rows[0], value, self.length)
            return
        if result.spacing == "dense":
            f.store(f.at(self.rows[0], x, value.element), value)
            return
        if result.spacing == "pairs" and value.lanes > 1:
            # The elements in between are put back. The second half starts one early, as in a load.
            lanes, first = value.lanes, f.at(self.rows[0], f.op("mul", x, 2), value.element)
            halves = {start: f.at(first, start, value.element) for start in (0, lanes - 1)}
            olds = {start: f.load(place, value.element, lanes) for start, place in halves.items()}
            for start, place in halves.items():
                picks = [i if (start + i) % 2 else lanes + (start + i) // 2 for i in range(lanes)]
                f.store(place, f.shuffle(olds[start], value, picks))
            return
        for lane, place in enumerate(self._places(0, self.rows[0], x, value.lanes)):
            f.store(place, f.lane(value, lane))
