"""Runs lowered commands, by their definitions or as compiled code."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from tpuhal.hal import HostMemory
from tpuhal.hal.host_memory import zeros
from tpuhal.isa import Command
from tpuhal.messages import naming
from tpuhal.numerics import Array
from tpuhal.sim.convolve import Convolve
from tpuhal.sim.memories import ScratchArena
from tpuhal.sim.ops import Host, Op
from tpuhal.sim.settings import compile_policy, target_name, threads
from tpuhal.sim.view import Block, View

if TYPE_CHECKING:
    from tpuhal.sim.native.binding import BoundPlan, Tasks
    from tpuhal.sim.native.planner import Planner
    from tpuhal.sim.native.target import Target

# In nanoseconds, as micro-ops' costs are.
_WORTH_COMPILING = 600_000_000
_PLANNING_AN_OP = 400_000


class Executor:
    """What runs one core's commands: their scratch, and the choice between numpy and compiled code.

    Compiling starts once it would have saved more time than it takes, so a small model never waits for it.
    """

    def __init__(self) -> None:
        self.arena = ScratchArena()
        self.policy, self.target_name, self.threads = compile_policy(), target_name(), threads()
        self._kept_scratch: dict[int, Array] = {}
        self._spent = 0
        self._planner: Planner | None = None

    def compiles(self, replay: "Replay") -> bool:
        """Count a run of these commands, and say whether it should be compiled."""
        self._spent += replay.cost
        replay.spent += replay.cost
        if self.policy != "auto":
            return self.policy == "always"
        # One long run is worth it sooner, since later processes will find its plan.
        is_worthwhile = self._spent > _WORTH_COMPILING or replay.cost > _WORTH_COMPILING // 3
        return is_worthwhile and replay.spent > replay.planning

    @property
    def planner(self) -> "Planner":
        if self._planner is None:
            from tpuhal.sim.native.planner import Planner

            self._planner = Planner(self.target, self.threads)
        return self._planner

    @property
    def target(self) -> "Target":
        from tpuhal.sim.native.target import named  # LLVM takes a while to load.

        return named(self.target_name)

    def kept_scratch(self, number: int, size: int) -> Array:
        """One of the blocks of scratch that plans from disk share."""
        if number not in self._kept_scratch or self._kept_scratch[number].size < size:
            self._kept_scratch[number] = zeros(size)
        return self._kept_scratch[number]


def _allocations(views: Iterable[View]) -> dict[int, Array]:
    return {view.block.address: view.block.data for view in views if view.block.space == "global"}


class LoweredCommand:
    """One command's micro-ops, bound to their scratch."""

    def __init__(self, ops: Sequence[Op], executor: Executor) -> None:
        self.ops, self.executor = ops, executor
        writes = [view for op in ops for view in op.writes]
        views = [*(view for op in ops for view in op.reads), *writes]
        executor.arena.place(views)
        self.cost = sum(op.cost for op in ops)
        self.allocations, self.written = _allocations(views), _allocations(writes).keys()
        self.pure = [PureHostOp(op) for op in ops if isinstance(op, Host) and op.pure]
        self._tasks: dict[int, Tasks] = {}

    def own_blocks(self) -> list[Block]:
        """Its scratch and the arrays that it brings, in an order that only the command decides."""
        blocks = (view.block for op in self.ops for view in (*op.reads, *op.writes))
        return [block for block in dict.fromkeys(blocks) if block.space in ("scratch", "host")]

    @property
    def unplanned(self) -> int:
        return len(self.ops) - len(self._tasks)

    def tasks(self, index: int) -> "Tasks":
        """The tasks of one of its micro-ops."""
        if index not in self._tasks:
            self._tasks[index] = self.executor.planner.tasks(self.ops[index])
        return self._tasks[index]


class PureHostOp:
    """A pure function, and the state of its sources when it last ran."""

    def __init__(self, op: Host) -> None:
        self.op, self.sources = op, list(_allocations(op.reads))
        self._seen: list[int] | None = None

    def refresh(self, command: Command | None, memory: HostMemory) -> None:
        generations = [memory.generation(start) for start in self.sources]
        if generations != self._seen:
            self._seen = None
            evaluate_op(command, self.op)
            self._seen = generations


def evaluate_op(command: Command | None, op: Op) -> None:
    if command is None:
        op.evaluate()
        return
    with naming(command):
        op.evaluate()


def redo_sums(op: Op, sums: View) -> None:
    assert isinstance(op, Convolve)
    sums.write(op.totals())


class Replay:
    """Commands in the order that they run.

    Given the `previous` replay of the same commands at other addresses, it keeps that one's plan if it can.
    """

    def __init__(
        self,
        steps: Sequence[tuple[Command | None, LoweredCommand]],
        memory: HostMemory | None = None,
        previous: "Replay | None" = None,
    ) -> None:
        self.steps, self._memory = steps, memory
        self.cost = sum(lowered.cost for _, lowered in steps)
        self.planning = _PLANNING_AN_OP * sum(lowered.unplanned for lowered in {step[1] for step in steps})
        self.spent = 0
        self.written = {start for _, lowered in steps for start in lowered.written}
        # What depends only on memory that these commands leave alone is done first, and only after a change.
        self._hoisted = {
            id(pure.op): (command, pure)
            for command, lowered in steps
            for pure in lowered.pure
            if memory is not None and self.written.isdisjoint(pure.sources)
        }
        self.ops = [
            (command, lowered, index)
            for command, lowered in steps
            for index, op in enumerate(lowered.ops)
            if id(op) not in self._hoisted
        ]
        self._chains: dict[int, list[int]] = {}
        self._chained_tasks: dict[int, Tasks] = {}
        self.plan: BoundPlan | None = None if previous is None else self._moved_plan(previous)

    def run(self, compiled: bool) -> None:
        if compiled and self.ops and self.plan is None:
            self._compile()
        if self._memory is not None:
            for command, pure in self._hoisted.values():
                pure.refresh(command, self._memory)
            for start in self.written:
                self._memory.touch(start)
        if self.plan is not None:
            self.plan.run(self._evaluate, self._redo)
        else:
            for number in range(len(self.ops)):
                self._evaluate(number)

    def tasks(self, number: int) -> "Tasks":
        """The tasks that stand in the plan for one of `ops`."""
        _, lowered, index = self.ops[number]
        return self._chained_tasks[number] if number in self._chained_tasks else lowered.tasks(index)

    def _op(self, number: int) -> Op:
        _, lowered, index = self.ops[number]
        return lowered.ops[index]

    def _compile(self) -> None:
        from tpuhal.sim.native.chaining import find_chains

        numbers = range(len(self.ops))
        self._chains, self._chained_tasks = find_chains(list(map(self._op, numbers))), {}
        if not all(map(self._plan_chain, self._chains)):
            self._chains, self._chained_tasks = {}, {}
        self.plan = self.steps[0][1].executor.planner.bound_plan(list(map(self.tasks, numbers)))

    def _plan_chain(self, reader: int) -> bool:
        """Give the work of a whole chain to its last micro-op, if that has a compiled form."""
        from tpuhal.sim.native.chaining import chained

        writers = self._chains[reader]
        op = chained(self._op(reader), list(map(self._op, writers)))
        tasks = self.ops[reader][1].executor.planner.tasks(op) if op else None
        self._chained_tasks |= {reader: tasks, **dict.fromkeys(writers, ())}
        return tasks is not None

    def _evaluate(self, number: int) -> None:
        evaluate_op(self.ops[number][0], self._op(number))

    def _redo(self, number: int) -> None:
        for task in self.tasks(number) or ():
            if task.redo:
                redo_sums(self._op(number), task.redo)

    def _moved_plan(self, previous: "Replay") -> "BoundPlan | None":
        if previous.plan is None or len(previous.ops) != len(self.ops):
            return None
        olds, news = ([op[1:] for op in replay.ops] for replay in (previous, self))
        self._chains, self._chained_tasks = previous._chains, dict(previous._chained_tasks)
        changed = [
            reader
            for reader, writers in self._chains.items()
            if any(olds[number] != news[number] for number in (reader, *writers))
        ]
        alone = {(olds[n], news[n]): n for n in range(len(news)) if n not in self._chained_tasks}
        # Micro-ops that were one and the same share their arguments, so they must still be.
        if not len(alone) == len({old for old, _ in alone}) == len({new for _, new in alone}):
            return None
        if not all(map(self._plan_chain, changed)):
            return None
        changed += [number for (old, new), number in alone.items() if old != new]
        # The plan cannot see whether what runs in Python has moved onto a chain's operands.
        if self._chains and any(self.tasks(number) is None for number in changed):
            return None
        return previous.plan.moved((previous.tasks(number), self.tasks(number)) for number in changed)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.executor = Executor()


_own = _PerThread()


def prepare(groups: Iterable[Iterable[Op]]) -> Callable[[], None]:
    """A function that runs micro-ops outside any command, as often as this thread likes.

    Each group is like one command: its `scratch` lasts no longer. They are compiled once that pays.
    """
    executor = _own.executor
    replay = Replay([(None, LoweredCommand(list(ops), executor)) for ops in groups])
    return lambda: replay.run(executor.compiles(replay))


def run(ops: Iterable[Op]) -> None:
    """Run micro-ops once, outside any command."""
    prepare([ops])()
