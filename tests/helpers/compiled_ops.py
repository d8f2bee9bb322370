"""Holds compiled micro-ops to their definitions."""

import numpy as np

from tpuhal.sim.memories import ScratchArena
from tpuhal.sim.replay import redo_sums


def assert_same(planner, ops, *memories):
    """Run both forms from the same state of `memories`."""
    ScratchArena().place(view for op in ops for view in (*op.reads, *op.writes))
    before = [memory.copy() for memory in memories]
    for op in ops:
        op.evaluate()
    wanted = [memory.copy() for memory in memories]
    for memory, state in zip(memories, before, strict=True):
        memory[...] = state
    tasks = [planner.tasks(op) for op in ops]
    assert None not in tasks
    planner.bound_plan(tasks).run(None, lambda i: [redo_sums(ops[i], t.redo) for t in tasks[i] if t.redo])
    for memory, want in zip(memories, wanted, strict=True):
        np.testing.assert_array_equal(memory.view(f"u{memory.itemsize}"), want.view(f"u{memory.itemsize}"))


def kernels_of(planner, op):
    return [call.kernel for task in planner.tasks(op) for call in task.calls]
