"""The kernels that give each group of weights, and of the image, its norm in `estimated_form`'s bound."""

from functools import partial, reduce
from typing import NamedTuple

from tpuhal.sim.native.code import Function, Value, constant, module
from tpuhal.sim.native.grouped_form import largest_of, magnitude
from tpuhal.sim.native.shuffles import reduced, transposed
from tpuhal.sim.native.target import Target
from tpuhal.sim.native.tasks import kernel_function, read_place
from tpuhal.sim.sums import GroupedSum

# These scale each side's largest factor. Any two whose product is 1 or more are safe, and these are tight.
_WEIGHTS_SHARE, _IMAGE_SHARE = 1.375, 0.734375
# More than all the squares of a group can lose by underflow.
_LEAST_SQUARE = 2.0**-118


class WeightNorms(NamedTuple):
    """Its items are rows. After a row's terms it stores a group of zeros, and then the norms.

    It takes the rows' place, a row's bytes, the number of groups, and the table of their first terms, whose
    last entry is repeated for a vector's length. A short group takes in the weights after it, which is safe.
    """

    group: int

    def source(self, name: str, target: Target) -> str:
        f, lanes = kernel_function(name), target.lanes
        arguments, begin, end, _ = f.parameters
        rows, pitch, count = read_place(f, 0), f.word(arguments, 3), f.word(arguments, 4)
        firsts = f.word(arguments, 5, "ptr")
        with f.loop(begin, end) as number:
            row = f.at(rows, f.op("mul", number, pitch))
            zeros = f.at(row, f.word(firsts, count), "float")
            f.store(zeros, constant("float", 0.0, self.group))
            with f.loop(0, count, lanes) as group:
                squares, tops = [], []
                for i in range(lanes):
                    first = f.at(row, f.word(f.at(firsts, group, "i64"), i), "float")
                    parts = f.load_vectors(first, "float", lanes, self.group)
                    squares.append(_sum_of_squares(f, parts))
                    tops.append(largest_of(f, parts))
                top = f.cast("bitcast", reduced(f, partial(f.intrinsic, "smax"), tops), "float")
                norms = _norm(
                    f, reduced(f, partial(f.op, "fadd"), squares), f.op("fmul", top, _WEIGHTS_SHARE)
                )
                f.store(f.at(zeros, f.op("add", group, self.group), "float"), norms)
        f.leave(constant("i32", 0))
        return module(f)


class ImageNorms(NamedTuple):
    """Its items are vectors of positions. It also copies each position's group of channels side by side.

    It takes the planes, the bytes from one channel to the next, and the room for the copies. Then comes the
    number of groups of planes, and for each the offsets of its first plane, its norms and its copies.
    """

    rule: GroupedSum

    def source(self, name: str, target: Target) -> str:
        f, lanes, size = kernel_function(name), target.lanes, self.rule.group
        arguments, begin, end, _ = f.parameters
        planes, copies, table = (f.word(arguments, i, "ptr") for i in (0, 2, 4))
        pitch = f.word(arguments, 1)
        with f.loop(0, f.word(arguments, 3)) as group, f.loop(begin, end) as vector:
            first, norms, copy = (f.word(table, f.op("add", f.op("mul", group, 3), i)) for i in range(3))
            position = f.op("mul", vector, lanes)
            image = f.at(planes, position, "float")

            def channel(number: Value | int) -> Value:
                return f.load(f.at(f.at(image, first), f.op("mul", pitch, number)), "float", lanes)

            squares, top, counts = constant("float", 0.0, lanes), constant("i32", 0, lanes), []
            for half, own in (range(size // 2 - 1, -1, -1), 1.0), (range(size // 2, size), 0.0):
                steps = constant("float", own, lanes)
                for x in map(channel, half):
                    steps = f.op(
                        "fadd", steps, f.select(f.compare("une", x, 0.0), constant("float", 1.0, lanes), 0.0)
                    )
                    counted = f.op("fmul", x, steps)
                    squares = f.intrinsic("fmuladd", counted, counted, squares)
                    top = f.intrinsic("smax", top, magnitude(f, x))
                counts.append(f.op("fsub", steps, own))
            nonzero = f.op("fadd", *counts)
            cuts = f.op("fmul", nonzero, 2.0 ** (25 - self.rule.digits) * _IMAGE_SHARE)
            norm = _norm(f, squares, f.op("fmul", f.cast("bitcast", top, "float"), cuts))
            f.store(f.at(image, norms), f.select(f.compare("one", nonzero, 0.0), norm, 0.0))

            copied = f.at(f.at(copies, copy), f.op("mul", position, size), "float")
            with f.loop(0, size, lanes) as start:
                columns = transposed(f, [channel(f.op("add", start, i)) for i in range(lanes)])
                for i, column in enumerate(columns):
                    f.store(f.at(copied, f.op("add", start, i * size), "float"), column)
        f.leave(constant("i32", 0))
        return module(f)


def _sum_of_squares(f: Function, parts: list[Value]) -> Value:
    return reduce(
        lambda total, x: f.intrinsic("fmuladd", x, x, total), parts[1:], f.op("fmul", parts[0], parts[0])
    )


def _norm(f: Function, squares: Value, last: Value) -> Value:
    return f.intrinsic("sqrt", f.intrinsic("fmuladd", last, last, f.op("fadd", squares, _LEAST_SQUARE)))
