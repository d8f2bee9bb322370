"""The compiled form of a sequence of micro-ops: batches of tasks, with what must run in Python in between."""

from collections.abc import Iterable, Iterator, Sequence

import attrs

from tpuhal.errors import LimitError
from tpuhal.sim.convolve import Convolve
from tpuhal.sim.native.convolve_plan import plan_convolve
from tpuhal.sim.native.dispatch import Batch
from tpuhal.sim.native.fusion import fused
from tpuhal.sim.native.map_plan import plan_map
from tpuhal.sim.native.target import Target
from tpuhal.sim.native.tasks import Task, Unfit, Workspace
from tpuhal.sim.ops import Action, Map, Op

_BATCH_NANOSECONDS = 50_000_000


@attrs.frozen
class Planner:
    """Tasks that share a planner share its workspace, so they must not run at the same time."""

    target: Target
    threads: int
    _workspace: Workspace = attrs.field(factory=Workspace)

    def tasks(self, op: Op) -> Sequence[Task] | None:
        """None if the micro-op has no compiled form."""
        self._workspace.reset()
        try:
            if isinstance(op, Map):
                return plan_map(op, self.target, self._workspace, self.threads)
            if isinstance(op, Convolve):
                return plan_convolve(op, self.target, self._workspace, self.threads)
        except (Unfit, LimitError):
            pass
        return None

    def actions(self, work: Iterable[Task | Action]) -> Iterator[Action]:
        """Each takes a small part of a second, so that Python can see a Ctrl-C."""
        batch: list[Task] = []
        cost = 0
        for piece in fused(work):
            parts = piece.parts(_BATCH_NANOSECONDS, self.threads) if isinstance(piece, Task) else [piece]
            for part in parts:
                if batch and (not isinstance(part, Task) or cost + part.cost > _BATCH_NANOSECONDS):
                    yield Batch(batch, self.target, self.threads).run
                    batch, cost = [], 0
                if isinstance(part, Task):
                    batch.append(part)
                    cost += part.cost
                else:
                    yield part
        if batch:
            yield Batch(batch, self.target, self.threads).run
