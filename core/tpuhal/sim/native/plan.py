"""The compiled form of a sequence of micro-ops, as plain data that holds no address."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from tpuhal.numerics import Array
from tpuhal.sim.memories import address_of, owner
from tpuhal.sim.native.compiler import Kernel
from tpuhal.sim.native.fusion import fused
from tpuhal.sim.native.target import Target
from tpuhal.sim.native.tasks import Call, Pointer, Task

NUMBER, TABLES, FIRST_MEMORY = range(3)
"""Slots: the one whose base is 0, the plan's own tables, and the first of the memories."""

_BATCH_NANOSECONDS = 50_000_000
_WORTH_A_THREAD = 150_000


class Row(NamedTuple):
    """What the runner must know of a row of `Plan.tasks`.

    The rows up to `stop` run in one native call on `threads`; with no threads, micro-op `op` runs in Python.
    If a kernel gives up, `op` redoes its work, and the run goes on at row `resume`.
    """

    op: int
    threads: int
    stop: int
    resume: int


@attrs.frozen(eq=False)
class Plan:
    """Kernel calls in the order that they run.

    Argument i is `words[i]` plus the base address of slot `slots[i]`. A call is the numbers of a kernel
    and of its first argument. A task is its items, chunk, number of calls, first call and first item.
    """

    target: Target
    kernels: tuple[Kernel, ...]
    words: Array
    slots: Array
    tables: Array
    calls: Array
    tasks: Array
    rows: tuple[Row, ...]


def link(
    tasks_by_op: Sequence[Sequence[Task] | None], target: Target, threads: int
) -> tuple[Plan, list[Array]]:
    """The plan of some micro-ops' tasks, and the memory of each slot from `FIRST_MEMORY` on."""
    arguments, kernels = _Arguments(), dict[Kernel, int]()
    calls: list[tuple[int, int]] = []
    tasks: list[tuple[int, ...]] = []
    rows: list[Row] = []
    for batch in _batches(tasks_by_op, threads):
        if isinstance(batch, int):
            tasks.append((0,) * 5)
            rows.append(Row(batch, 0, len(tasks), len(tasks)))
            continue
        shared = sum(task.cost for task, _ in batch if task.chunk < task.items)
        stop = len(tasks) + len(batch)
        for task, later_parts in batch:
            tasks.append((task.items, task.chunk, len(task.calls), len(calls), task.first))
            calls += [(kernels.setdefault(c.kernel, len(kernels)), arguments.add(c)) for c in task.calls]
            rows.append(
                Row(task.op, threads if shared > _WORTH_A_THREAD else 1, stop, len(tasks) + later_parts)
            )
    plan = Plan(
        target,
        tuple(kernels),
        np.array(arguments.words, np.int64),
        np.array(arguments.slots, np.int32),
        np.frombuffer(arguments.tables, np.uint8),
        np.array(calls, np.int64).reshape(-1, 2),
        np.array(tasks, np.int64).reshape(-1, 5),
        tuple(rows),
    )
    return plan, arguments.memories


def _work(tasks_by_op: Sequence[Sequence[Task] | None]) -> Iterator[Task | int]:
    for op, tasks in enumerate(tasks_by_op):
        if tasks is None:
            yield op
        else:
            yield from (attrs.evolve(task, op=op) if task.redo else task for task in tasks)


def _batches(
    tasks_by_op: Sequence[Sequence[Task] | None], threads: int
) -> Iterator[list[tuple[Task, int]] | int]:
    """The micro-ops that run in Python, and between them runs of tasks, each with its number of later parts.

    A run takes a small part of a second, so that Python can see a Ctrl-C.
    """
    batch: list[tuple[Task, int]] = []
    cost = 0
    for piece in fused(_work(tasks_by_op)):
        if isinstance(piece, int):
            yield from (batch, piece)
            batch, cost = [], 0
            continue
        parts = piece.parts(_BATCH_NANOSECONDS, threads)
        for number, part in enumerate(parts, 1):
            if cost + part.cost > _BATCH_NANOSECONDS:
                yield batch
                batch, cost = [], 0
            batch.append((part, len(parts) - number))
            cost += part.cost
    yield batch


class _Arguments:
    """The arguments of all calls, with each pointer turned into a slot and an offset."""

    def __init__(self) -> None:
        self.words: list[int] = []
        self.slots: list[int] = []
        self.tables = bytearray()
        self.memories: list[Array] = []
        self._table_starts: dict[bytes, int] = {}
        # These are keyed by id, which is safe while the tasks hold their calls and arrays.
        self._first_words: dict[int, int] = {}
        self._places: dict[int, tuple[int, int]] = {}
        self._slots: dict[int, int] = {}

    def add(self, call: Call) -> int:
        """The number of the call's first argument."""
        if id(call) not in self._first_words:
            self._first_words[id(call)] = len(self.words)
            for word in call.arguments:
                slot = NUMBER
                if isinstance(word, Pointer):
                    slot, start = self._places.get(id(word.array)) or self._place(word)
                    word = start + word.offset
                self.words.append(word)
                self.slots.append(slot)
        return self._first_words[id(call)]

    def _place(self, pointer: Pointer) -> tuple[int, int]:
        if pointer.is_table:
            table = pointer.array.tobytes()
            if table not in self._table_starts:
                self._table_starts[table] = len(self.tables)
                self.tables += table + bytes(-len(table) % 8)
            place = TABLES, self._table_starts[table]
        else:
            memory = owner(pointer.array)
            if id(memory) not in self._slots:
                self._slots[id(memory)] = FIRST_MEMORY + len(self.memories)
                self.memories.append(memory)
            place = self._slots[id(memory)], address_of(pointer.array) - address_of(memory)
        self._places[id(pointer.array)] = place
        return place
