"""Runs lowered commands."""

from collections.abc import Iterable, Sequence

from tpuhal.hal.engine import naming
from tpuhal.isa import Command
from tpuhal.sim.memories import Arena
from tpuhal.sim.ops import Op


class Lowered:
    def __init__(self, ops: Sequence[Op], arena: Arena) -> None:
        self.ops = ops
        views = [view for op in ops for view in (*op.reads, *op.writes)]
        arena.place(views)
        self.cost = sum(op.cost for op in ops)
        self.allocations = {v.block.address: v.block.data for v in views if v.block.space == "global"}


class Tiering:
    def compiles(self, cost: int) -> bool:
        return False


class Replay:
    def __init__(self, steps: Sequence[tuple[Command, Lowered]]) -> None:
        self.steps = steps
        self.cost = sum(lowered.cost for _, lowered in steps)

    def run(self, compiled: bool) -> None:
        for command, lowered in self.steps:
            with naming(command):
                for op in lowered.ops:
                    op.evaluate()


def run(ops: Iterable[Op]) -> None:
    """Run micro-ops once, outside any command."""
    for op in Lowered(list(ops), Arena()).ops:
        op.evaluate()
