"""The kernel that computes, by `GroupedSum` itself, the sums that an estimate left in doubt.

It lists them, and takes as many at a time as a vector has lanes. Its vectors run along a group's terms.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from tpuhal.sim.native.code import Value, Variable, constant
from tpuhal.sim.native.float_steps import FloatSteps, in_float_mode
from tpuhal.sim.native.grouped_form import Grouped, largest_of
from tpuhal.sim.native.product_kernel import item_ranges
from tpuhal.sim.native.shuffles import reduced, transposed
from tpuhal.sim.native.target import Target
from tpuhal.sim.native.tasks import read_place

_LISTED = 512
# Multiplying a few groups before adding up any keeps the processor from waiting for each one's largest.
_GROUPS_AT_ONCE = 4


class SettlingKernel(NamedTuple):
    """The kernel that replaces each NaN of an estimate. Its items are those of the estimate's kernel.

    It takes the places of the weights and the totals; the copies of `ImageNorms`; the tables of valid
    positions, of groups' first terms and of groups' offsets in the copies; the number of groups, a row's
    bytes, the numbers of rows and of vectors, and whether the items are rows. If it `skips_repeats`, it
    also takes the marks of novel positions, as `ProductKernel` does.
    """

    form: Grouped
    skips_repeats: bool

    def source(self, name: str, target: Target) -> str:
        return in_float_mode(name, target, lambda f: _SettlingWriter(FloatSteps(f, target), self).write())


class _SettlingWriter:
    def __init__(self, steps: FloatSteps, kernel: SettlingKernel) -> None:
        self.steps, self.form, self.f, self.lanes = steps, kernel.form, steps.f, steps.target.lanes
        f, arguments = self.f, self.f.parameters[0]
        self.weights, self.totals = read_place(f, 0), read_place(f, 3)
        self.copies, self.valid, self.firsts, self.offsets = (
            f.word(arguments, 6 + i, "ptr") for i in range(4)
        )
        self.groups, self.pitch, rows, vectors, by_rows = (f.word(arguments, 10 + i) for i in range(5))
        self.novel = f.word(arguments, 15, "ptr") if kernel.skips_repeats else None
        self.chain = f.op("mul", vectors, self.lanes)
        self.rows, self.vectors = item_ranges(f, by_rows, rows, vectors)

    def write(self) -> None:
        f, lanes, zero = self.f, self.lanes, constant("i64", 0)
        (first_row, rows), (first_vector, stop) = self.rows, self.vectors
        row, vector = f.variable(first_row), f.variable(first_vector)
        listed = f.stack("i64", 1, _LISTED + lanes)
        with f.repeat() as unfinished:
            count = f.variable(zero)
            with f.repeat() as again:
                self._list(row.get(), f.op("mul", vector.get(), lanes), listed, count)
                following = f.op("add", row.get(), 1)
                is_last = f.compare("eq", following, rows)
                row.set(f.select(is_last, first_row, following))
                vector.set(f.op("add", vector.get(), f.resize(is_last, "i64", signed=False)))
                unfinished.set(f.compare("slt", vector.get(), stop))
                again.set(f.op("and", unfinished.get(), f.compare("sle", count.get(), _LISTED - lanes)))
            with f.loop(0, count.get(), lanes) as first:
                # Past the end, a batch repeats the last sum.
                last = f.op("sub", count.get(), 1)
                self._settle(
                    [f.word(listed, f.intrinsic("smin", f.op("add", first, i), last)) for i in range(lanes)]
                )
        if self.novel:
            self._copy_repeats()
        f.leave(constant("i32", 0))

    def _repeats(self, position: Value) -> Value:
        """The lanes that are like those of the vector before, if this call has that too."""
        f, lanes = self.f, self.lanes
        if not self.novel:
            return constant("i1", 0, lanes)
        follows = f.compare("sgt", position, f.op("mul", self.vectors[0], lanes))
        marks = f.load(f.at(self.novel, position, "i32"), "i32", lanes)
        return f.op("and", f.compare("eq", marks, 0), f.splat(follows, lanes))

    def _copy_repeats(self) -> None:
        f, lanes = self.f, self.lanes
        with f.loop(*self.vectors) as vector:
            position = f.op("mul", vector, lanes)
            repeats = self._repeats(position)
            with f.when(f.any(repeats)), f.loop(*self.rows) as row:
                place = self._place(row, position)
                earlier, own = (f.load(f.at(place, at, "float"), "float", lanes) for at in (-lanes, 0))
                f.store(place, f.select(repeats, earlier, own))

    def _place(self, row: Value, position: Value) -> Value:
        f = self.f
        return f.at(self.totals, f.op("add", f.op("mul", f.op("mul", row, 2), self.chain), position), "float")

    def _list(self, row: Value, position: Value, listed: Value, count: Variable) -> None:
        """Add a vector's doubtful sums to the list, each as its row above its position."""
        f, lanes = self.f, self.lanes
        counts = f.compare("ne", f.load(f.at(self.valid, position, "i32"), "i32", lanes), 0)
        counts = f.op("and", counts, f.op("xor", self._repeats(position), -1))
        doubtful = f.op("and", counts, self.steps.is_nan(f.load(self._place(row, position), "float", lanes)))
        marks = f.resize(f.cast("bitcast", doubtful, f"i{lanes}", 1), "i64", signed=False)
        entry = f.op("or", f.op("shl", row, 32), position)
        for lane in range(lanes):
            f.store(f.at(listed, count.get(), "i64"), f.op("add", entry, lane))
            count.set(f.op("add", count.get(), f.op("and", f.op("lshr", marks, lane), 1)))

    def _settle(self, entries: Sequence[Value]) -> None:
        f, lanes, size = self.f, self.lanes, self.form.rule.group
        sums = [(f.op("lshr", entry, 32), f.op("and", entry, 0xFFFFFFFF)) for entry in entries]
        places = [self._place(*each) for each in sums]
        weights = [f.at(self.weights, f.op("mul", row, self.pitch)) for row, _ in sums]
        images = [f.at(self.copies, f.op("mul", position, size), "float") for _, position in sums]
        total = f.variable(
            f.gathered([f.load(f.at(place, self.chain, "float"), "float") for place in places])
        )
        room, tops = f.stack("float", lanes, size * _GROUPS_AT_ONCE), f.stack("i32", lanes, _GROUPS_AT_ONCE)

        def kept(number: Value) -> tuple[Value, Value]:
            """The places of a group's products, and of the largest for each sum."""
            at = f.op("mul", number, lanes)
            return f.at(room, f.op("mul", at, size), "float"), f.at(tops, at, "i32")

        with f.loop(0, self.groups, _GROUPS_AT_ONCE) as first:
            count = f.intrinsic("smin", f.op("sub", self.groups, first), _GROUPS_AT_ONCE)
            with f.loop(0, count) as number:
                self._multiply(weights, images, f.op("add", first, number), *kept(number))
            with f.loop(0, count) as number:
                self._add(total, f.op("add", first, number), *kept(number))
        for lane, place in enumerate(places):
            f.store(place, f.lane(total.get(), lane))

    def _multiply(
        self, weights: Sequence[Value], images: Sequence[Value], group: Value, room: Value, top: Value
    ) -> None:
        f, first, offset = self.f, self.f.word(self.firsts, group), self.f.word(self.offsets, group)
        tops = []
        for lane, (row, image) in enumerate(zip(weights, images, strict=True)):
            factors = self._vectors(f.at(row, first, "float")), self._vectors(f.at(image, offset))
            products = list(map(self.steps.multiply, *factors))
            for at, product in enumerate(products):
                f.store(f.at(room, lane * self.form.rule.group + at * self.lanes, "float"), product)
            tops.append(largest_of(f, products))
        f.store(top, reduced(f, partial(f.intrinsic, "smax"), tops))

    def _add(self, total: Variable, group: Value, room: Value, top: Value) -> None:
        f, form, lanes = self.f, self.form, self.lanes
        largest = f.load(top, "i32", lanes)
        unusual = form.any_unusual(f, [largest])
        with f.when(unusual, rare=True):
            count = f.op("sub", f.word(self.firsts, f.op("add", group, 1)), f.word(self.firsts, group))
            total.set(form.add_unusual(self.steps, total.get(), self._by_term(room), lanes, count))
        with f.when(f.op("xor", unusual, -1)):
            scale, wholes = form.scale(f, largest), []
            f.store(top, scale)
            for lane in range(lanes):
                own = f.splat(f.load(f.at(top, lane, "float"), "float"), lanes)
                cut = (f.cast("fptosi", f.op("fmul", x, own), "i32") for x in self._products(room, lane))
                wholes.append(reduce(partial(f.op, "add"), cut))
            whole = reduced(f, partial(f.op, "add"), wholes)
            total.set(self.steps.add(total.get(), form.unscaled(f, whole, scale)))

    def _vectors(self, group: Value) -> list[Value]:
        return self.f.load_vectors(group, "float", self.lanes, self.form.rule.group)

    def _products(self, room: Value, lane: int) -> list[Value]:
        return self._vectors(self.f.at(room, lane * self.form.rule.group, "float"))

    def _by_term(self, room: Value) -> Value:
        """The products with a vector for each term."""
        f, lanes = self.f, self.lanes
        columns = f.stack("float", lanes, self.form.rule.group)
        squares = zip(*(self._products(room, lane) for lane in range(lanes)), strict=True)
        for term, column in enumerate(column for square in squares for column in transposed(f, square)):
            f.store(f.at(columns, term * lanes, "float"), column)
        return columns
