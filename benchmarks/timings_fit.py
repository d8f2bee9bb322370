"""Fits the constants that no document gives to published timings."""

import math
from typing import NamedTuple

import attrs
import numpy as np
from scipy.optimize import least_squares

from tpuhal import registry
from tpuhal_profile import find_board
from tpuhal_profile.estimates import CPU_LAYERS
from tpuhal_profile.profiler import lay_out
from tpuhal_profile.records import CPU
from tpuhal_profile.scheduling import Task, dependencies, schedule


class Constant(NamedTuple):
    """A `field` of some boards, or of their chips' `Timing`. The search starts midway between the bounds."""

    field: str
    boards: tuple
    low: float
    high: float


_CV18XX = ("cv180x-evb", "duo", "cv181x-evb", "cv182x-evb", "cv183x-evb")
_BM1688 = ("se9", "se9-8")

CONSTANTS = (
    (
        Constant("efficiency", _CV18XX, 0.3, 1),
        Constant("run_cycles", _CV18XX, 0, 2),
        Constant("run_overhead", _CV18XX, 0, 64),
        Constant("launch_ms", _CV18XX, 0, 0.5),
    ),
    (
        Constant("efficiency", ("se7",), 0.3, 1),
        Constant("launch_ms", ("se7",), 0.02, 0.5),
        Constant("float_passes", ("se7",), 1, 3),
        Constant("matrix_passes", ("se7",), 1, 4),
    ),
    (
        Constant("efficiency", _BM1688, 0.3, 1),
        Constant("launch_ms", _BM1688, 0, 0.5),
        Constant("cube_drain", _BM1688, 0, 24),
        Constant("float_passes", _BM1688, 1, 3),
    ),
    (Constant("efficiency", ("se5",), 0.3, 1), Constant("start_cycles", ("se5",), 0, 600)),
    (Constant("launch_ms", ("sc11",), 0, 1),),
)
"""The sets of constants that are fitted together."""


def value_in_use(constant):
    board = find_board(constant.boards[0])
    owner = board if hasattr(board, constant.field) else registry.find_instruction_set(board.chip).timing
    return getattr(owner, constant.field)


class Workload:
    """A model's commands, kept so that they can be timed again quickly with other constants."""

    def __init__(self, recording, board):
        self.timing = recording.instruction_set.timing
        estimate = lay_out(recording, board).estimate
        self._host_ms = estimate.parts_ms[CPU_LAYERS] + estimate.dynamic_ms
        self._launches = sum(visit.kind != CPU for visit in recording.visits)
        self.kinds, self.subnets = [], []
        numbers = {}
        for steps in filter(None, (visit.steps for visit in recording.visits)):
            order = []
            for step in steps:
                order.append(numbers.setdefault(_kind(step), len(numbers)))
                if len(numbers) > len(self.kinds):
                    self.kinds.append(step)
            self.subnets.append((order, dependencies(steps)))

    def milliseconds(self, board, timing, timer):
        timing = board.timing(timing)
        costs = [(timing.cycles(step), math.ceil(timing.memory_cycles(step))) for step in self.kinds]
        cycles = 0
        for order, waits in self.subnets:
            tasks = [Task(earlier, *costs[kind]) for kind, earlier in zip(order, waits, strict=True)]
            cycles += max(end for _, end in schedule(tasks))
        around = self._host_ms + board.launch_ms * self._launches
        return board.milliseconds(cycles) + around * (timer == "launch")


def _kind(step):
    """Equal for commands that take equally long."""
    accesses = [(a.space, a.writes, a.dtype, a.shape, a.runs, a.stop - a.start) for a in step.accesses]
    return step.command.name, step.macs, *accesses


def changed(board, timing, values):
    """A board and its chip's timing, with the `values` of those constants that are theirs."""
    mine = {constant.field: value for constant, value in values.items() if board.name in constant.boards}
    boards_own = {field: mine.pop(field) for field in list(mine) if hasattr(board, field)}
    return attrs.evolve(board, **boards_own), attrs.evolve(timing, **mine)


def fit(constants, rows, workloads):
    """The values that make the logarithms of estimated over published times least. Outliers count less."""
    known = {}

    def error(row, values):
        workload = workloads[row.model]
        board, timing = changed(row.board, workload.timing, values)
        key = row.model, row.timer, board.name, *(v for c, v in values.items() if board.name in c.boards)
        if key not in known:
            known[key] = workload.milliseconds(board, timing, row.timer)
        return math.log(known[key] / row.ms)

    def values(places):
        """Each place runs from 1 to 2, so that the search takes like steps in all."""
        return {c: c.low + (c.high - c.low) * (at - 1) for c, at in zip(constants, places, strict=True)}

    def errors(places):
        return [error(row, values(places)) for row in rows]

    start = np.full(len(constants), 1.5)
    found = least_squares(
        errors, start, bounds=(1, 2), loss="soft_l1", f_scale=0.1, diff_step=0.01, ftol=2e-3
    )
    return values(found.x)
