"""What a Convolve's plan gains when its sums are estimated: the norms before, and the settling after."""

import math

import numpy as np

from tpuhal.numerics import Array, DType, round_up
from tpuhal.sim.convolve import Convolve
from tpuhal.sim.native.estimated_form import MOST_GROUPS, Estimated, only_rounding
from tpuhal.sim.native.grouped_form import Grouped
from tpuhal.sim.native.map_plan import plan_maps, shared_task
from tpuhal.sim.native.norm_kernels import ImageNorms, WeightNorms
from tpuhal.sim.native.settling_kernel import SettlingKernel
from tpuhal.sim.native.staging import Planes
from tpuhal.sim.native.target import Target
from tpuhal.sim.native.tasks import Call, KernelScratch, Task, place, table_pointer
from tpuhal.sim.ops import Map
from tpuhal.sim.sums import GroupedSum
from tpuhal.sim.view import View

_FEWEST_ROWS = _FEWEST_CHANNELS = 16
# An f16 leaves many sums in doubt, so each element of the image must serve more often to repay its norm.
_FEWEST_F16_USES = 128


def estimated_form(op: Convolve, rule: GroupedSum, target: Target) -> Estimated | None:
    """None unless the sums may be estimated, and that repays the norms."""
    if rule.group % target.lanes or (op.block % rule.group and op.block < op.channels):
        return None
    if op.result.shape[1] < _FEWEST_ROWS or op.channels < _FEWEST_CHANNELS:
        return None
    dtype = only_rounding(op)
    if dtype is DType.F16 and op.result.shape[1] * math.prod(op.window.kernel) < _FEWEST_F16_USES:
        return None
    return Estimated.of(rule, dtype) if dtype and op.terms.size <= MOST_GROUPS * rule.group else None


class Estimation:
    """The layouts and calls around one estimated product. `firsts` has each group's first term, and the end.

    Spare planes fill the last group of channels with zeros, and then hold a norm for each group. A row of
    weights has `row_length` elements, of which the product kernel reads those that have `taps`.
    """

    def __init__(
        self, op: Convolve, rule: GroupedSum, firsts: Array, target: Target, scratch: KernelScratch
    ) -> None:
        self._rule, self._target = rule, target
        self._firsts, self._groups = np.pad(firsts, (0, target.lanes), "edge"), firsts.size - 1
        blocks, self._zeros = -(-op.channels // rule.group), -op.channels % rule.group
        self.planes = Planes(op, 1, target.lanes, scratch, spare=self._zeros + blocks)
        down, across, _, positions = self.planes.view.axes
        self._copies = scratch.shared((down.size, across.size, blocks, positions.size, rule.group), DType.F32)

        def offsets(view: View) -> Array:
            """Of the planes of a view [down, across, block, ...], in that order."""
            return np.ravel(sum(np.ix_(*(axis.offsets for axis in view.axes[:3])), view.offset))

        views = self.planes.view[:, :, :: rule.group], self.planes.spare[:, :, self._zeros :], self._copies
        self._table = np.stack(list(map(offsets, views)), 1)
        taps = self.planes.taps(min(op.block, op.channels))
        # A group's first tap tells which planes it reads, and how far into them.
        own = self._table[np.searchsorted(self._table[:, 0], taps[firsts[:-1]], "right") - 1]
        shifts = taps[firsts[:-1]] - own[:, 0]
        self._offsets = own[:, 2] + shifts * rule.group
        self.taps = np.concatenate([taps, np.zeros(rule.group, np.int64), own[:, 1] + shifts])
        self.row_length = round_up(self.taps.size + target.lanes, target.lanes)

    def image_tasks(self, threads: int) -> list[Task]:
        """They follow those that fill the planes."""
        planes, target = self.planes.view, self._target
        words = place(planes)[0], planes.axes[2].at(1), place(self._copies)[0], len(self._table)
        call = Call(ImageNorms(self._rule), [*words, table_pointer(self._table)])
        zeros = plan_maps([Map(self.planes.spare[:, :, : self._zeros], 0)], 2, target, threads)
        return [*zeros, shared_task([call], planes.shape[3] // target.lanes, self._copies.size // 4, threads)]

    def weight_norms(self, weights: View) -> Call:
        words = 4 * self.row_length, self._groups, table_pointer(self._firsts)
        return Call(WeightNorms(self._rule.group), [*place(weights), *words])

    def settling(
        self, weights: View, totals: View, valid: Array, novel: View | None, *, by_rows: bool
    ) -> Call:
        pointers = place(self._copies)[0], *map(table_pointer, (valid, self._firsts, self._offsets))
        counts = self._groups, 4 * self.row_length, weights.shape[0], valid.size // self._target.lanes
        words = [
            *place(weights),
            *place(totals),
            *pointers,
            *counts,
            by_rows,
            place(novel)[0] if novel else 0,
        ]
        return Call(SettlingKernel(Grouped(self._rule), novel is not None), words)
