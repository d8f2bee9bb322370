"""Tasks: calls of compiled kernels, over items that threads share out."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np

from tpuhal import limits
from tpuhal.hal.host_memory import zeros
from tpuhal.numerics import Array, DType
from tpuhal.sim.native.code import Function, Value
from tpuhal.sim.view import Block, Shape, View, dense_axes

if TYPE_CHECKING:
    from tpuhal.sim.native.compiler import Kernel

_LINE = 64


class Unfit(Exception):
    """The micro-op has no compiled form, and runs by its definition."""


def kernel_function(name: str) -> Function:
    """Every kernel takes its arguments, its first and last-plus-one item, and its thread's number.

    It returns nonzero if it met values that it cannot compute exactly.
    """
    return Function(name, "i32", "ptr", "i64", "i64", "i64")


@attrs.frozen
class Call:
    """`keeps` holds whatever the arguments point into."""

    kernel: "Kernel"
    arguments: Array
    keeps: Sequence[object]


@attrs.frozen
class Touch:
    """Memory that a task uses. Item i uses only index i of `axis`, or any of it if that is None."""

    view: View
    axis: int | None
    writes: bool


@attrs.frozen
class Task:
    """A thread takes `chunk` items, and makes each of the calls on them in turn.

    `cost` is roughly in nanoseconds. `redo` does the work by its definition, if a kernel gives up.
    A task that lists all it `touches` may be fused with its neighbours.
    """

    calls: Sequence[Call]
    items: int
    chunk: int
    cost: int
    redo: Callable[[], None] | None = None
    first: int = 0
    touches: Sequence[Touch] | None = None

    def parts(self, most: int, threads: int) -> list["Task"]:
        """The task in pieces that cost about `most` each."""
        if self.cost <= most:
            return [self]
        size = max(self.items * most // self.cost // (self.chunk * threads), 1) * self.chunk * threads
        cost = self.cost * size // self.items
        return [
            attrs.evolve(self, first=first, items=min(size, self.items - first), cost=cost)
            for first in range(0, self.items, size)
        ]


@attrs.define(eq=False)
class PrivateBlock(Block):
    """Scratch with a row per item, of which each thread holds only its chunk's, to stay in cache."""

    row_bytes: int = 0
    thread_bytes: int = 0


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def place(view: View) -> list[int]:
    """The three argument words from which `read_place` finds a view."""
    block = view.block
    moves = [block.thread_bytes, block.row_bytes] if isinstance(block, PrivateBlock) else [0, 0]
    return [address_of(block.data) + view.offset, *moves]


def read_place(f: Function, word: int) -> Value:
    arguments, begin, _, thread = f.parameters
    ahead, back = (f.op("mul", f.word(arguments, word + i), n) for i, n in ((1, thread), (2, begin)))
    return f.at(f.word(arguments, word, "ptr"), f.op("sub", ahead, back))


class Workspace:
    """Scratch for the kernels of one micro-op. The next micro-op reuses it."""

    def __init__(self) -> None:
        self._data: Array = np.empty(0, np.uint8)
        self._used = 0

    def reset(self) -> None:
        self._used = 0

    def _take(self, size: int) -> Array:
        limits.check("a command's working memory", self._used + size, 2 * limits.SCRATCH_BYTES)
        if self._used + size > self._data.size:
            self._data = zeros(max(2 * (self._used + size), 1 << 25))
        start = self._used
        self._used += -(-size // _LINE) * _LINE
        return self._data[start : start + size]

    def shared(self, shape: Shape, dtype: DType) -> View:
        data = self._take(math.prod(shape) * dtype.itemsize)
        return View(Block("scratch", data.size, data), 0, dtype, dense_axes(shape, dtype.itemsize))

    def private(self, shape: Shape, dtype: DType, chunk: int, threads: int) -> View:
        """Its first axis is the task's items."""
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        thread_bytes = -(-chunk * row_bytes // _LINE) * _LINE
        data = self._take(threads * thread_bytes)
        block = PrivateBlock("scratch", data.size, data, row_bytes=row_bytes, thread_bytes=thread_bytes)
        return View(block, 0, dtype, dense_axes(shape, dtype.itemsize))
