"""A stage on a device: its plan, its memory, and the placements that it keeps for later launches."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import attrs

from tpuhal.errors import DeviceError, Error
from tpuhal.formats import Stage
from tpuhal.hal import Buffer, DeviceTensor
from tpuhal.messages import name_place
from tpuhal.runtime.arguments import Request, Shape, conform, interleave
from tpuhal.runtime.buffers import holds
from tpuhal.runtime.execution import Execution
from tpuhal.runtime.placement import Placement, commands_by_slot
from tpuhal.runtime.plan import PreloadPlan, make_plan
from tpuhal.runtime.selection import choose_cores
from tpuhal.runtime.site import Site
from tpuhal.runtime.steps import Setting, StaticStep
from tpuhal.runtime.workspace import Workspace

_PLACEMENTS_KEPT = 8
_STAND_IN_ALIGNMENT = 64

_StandIns = tuple[Buffer | None, ...]
_PlacementKey = tuple[tuple[int, ...], Buffer | None, _StandIns]
"""The cores, the weights and the callers' buffers."""


@attrs.frozen
class Problem:
    """Why a stage cannot run: the type and message of the error that running it would raise."""

    net: str
    stage: int
    error: type[Error]
    reason: str

    def __str__(self) -> str:
        return f"net {self.net!r}, stage {self.stage}: {self.reason}"


@attrs.define
class _Home:
    """A workspace, and its placements from the least to the most recently used."""

    workspace: Workspace
    placements: dict[_PlacementKey, Placement] = attrs.field(factory=dict)

    def close(self) -> None:
        while self.placements:
            self.placements.popitem()[1].close()
        self.workspace.close()


class LoadedStage:
    def __init__(self, site: Site, net: str, number: int, stage: Stage) -> None:
        self.site, self.net, self.number, self.stage = site, net, number, stage
        self._weights: Buffer | None = None
        self._homes: dict[frozenset[int], _Home] = {}
        self._planned: PreloadPlan | Problem
        try:
            self._planned = make_plan(stage, site.device, resident_weights=site.resident_weights)
        except Error as error:
            self._planned = self._problem(error)
        else:
            self._commands = commands_by_slot(self._planned)

    @property
    def planned(self) -> bool:
        return not isinstance(self._planned, Problem)

    @property
    def plan(self) -> PreloadPlan:
        if isinstance(self._planned, Problem):
            raise self._planned.error(str(self._planned))
        return self._planned

    def load(self, resources: ExitStack) -> None:
        """Take the memory that the stage keeps between launches, until `resources` closes."""
        if self.site.resident_weights:
            self._weights = self._borrow_weights(resources)
        resources.callback(self._unload)
        if self.site.share_neurons:
            self._homes[frozenset()] = _Home(Workspace(self.site, self.plan))

    def execute(self, request: Request, shapes: Sequence[Shape]) -> list[Any]:
        request = conform(request, self.stage)
        with self._placed(request.cores, self._stand_ins(request)) as placement:
            return Execution(self.net, self.number, placement, request).run(shapes, self.site.max_iterations)

    def preallocate(self, cores: Sequence[int] | None) -> None:
        with self._placed(cores, (None,) * len(self.plan.movable)):
            pass

    def problems(self) -> list[Problem]:
        """Prepare every subnet in memory that is given back at once, and say which cannot run."""
        if isinstance(self._planned, Problem):
            return [self._planned]
        cores = tuple(range(self.plan.cores))
        with self.site.hold(cores), ExitStack() as resources:
            try:
                home = _Home(Workspace(self.site, self.plan))
                resources.callback(home.close)
                weights = self._weights or self._borrow_weights(resources)
                placement = self._place(home, cores, weights, (None,) * len(self.plan.movable))
            except Error as error:
                return [self._problem(error)]
            placement.close()
            return [self._problem(error) for error in placement.failures]

    def verify(self) -> None:
        with self.site.hold(tuple(range(self.site.device.chip.cores))):
            placements = [
                placement for home in self._homes.values() for placement in home.placements.values()
            ]
            steps = [step for placement in placements for step in placement.steps]
            if self._weights and self.stage.weights and not holds(self._weights, self.stage.weights.data):
                raise DeviceError(f"{self}: the weights in device memory have been overwritten")
            if not all(step.intact() for step in steps if isinstance(step, StaticStep)):
                raise DeviceError(f"{self}: the commands in device memory have been overwritten")

    def __str__(self) -> str:
        return f"net {self.net!r}, stage {self.number}"

    def _problem(self, error: Error) -> Problem:
        return Problem(self.net, self.number, type(error), str(error))

    def _borrow_weights(self, resources: ExitStack) -> Buffer | None:
        weights = self.stage.weights
        if weights is None or not weights.data:
            return None
        return resources.enter_context(self.site.shared.weights(weights))

    def _unload(self) -> None:
        while self._homes:
            self._homes.popitem()[1].close()

    def _stand_ins(self, request: Request) -> _StandIns:
        """For each movable tensor, the caller's buffer if the commands can use it in place."""
        values = [*request.inputs, *request.destinations]
        tensors = self.stage.inputs + self.stage.outputs
        stand_ins: list[Buffer | None] = []
        for position, entry in self.plan.movable.items():
            value = values[position]
            if (
                isinstance(value, DeviceTensor)
                and value.buffer.memory is self.site.device.memory
                and value.buffer.address % _STAND_IN_ALIGNMENT == 0
                and value.buffer.size >= entry.size
                and value.interleave == interleave(tensors[position])
                and (position < len(request.inputs) or not _overlaps_another(position, values))
            ):
                stand_ins.append(value.buffer[: entry.size])
            else:
                stand_ins.append(None)
        return tuple(stand_ins)

    @contextmanager
    def _placed(self, wanted: Sequence[int] | None, stand_ins: _StandIns) -> Iterator[Placement]:
        """Hold the cores and memory of a launch. If it fails, whatever it made is given back."""
        cores = choose_cores(wanted, self.plan.cores, self.site.device.chip)
        with self.site.hold(cores), ExitStack() as for_this_launch, ExitStack() as undo:
            try:
                weights = self._weights or self._borrow_weights(for_this_launch)
                home = self._home(frozenset(() if self.site.share_neurons else cores), undo)
                yield self._placement(home, (cores, weights, stand_ins), undo)
            except Error as error:
                name_place(error, self)
                raise
            undo.pop_all()

    def _home(self, key: frozenset[int], undo: ExitStack) -> _Home:
        if key not in self._homes:
            self._homes[key] = _Home(Workspace(self.site, self.plan))
            undo.callback(_discard, self._homes, key)
        return self._homes[key]

    def _placement(self, home: _Home, key: _PlacementKey, undo: ExitStack) -> Placement:
        placements = home.placements
        placement = placements.pop(key, None)
        if placement is None:
            placement = self._place(home, *key)
            if placement.failures:
                placement.close()
                raise placement.failures[0]
            for age, old in enumerate(reversed(list(placements)), start=1):
                if age >= _PLACEMENTS_KEPT or placements[old].stale:
                    placements.pop(old).close()
            undo.callback(_discard, placements, key)
        placements[key] = placement
        return placement

    def _place(
        self, home: _Home, cores: tuple[int, ...], weights: Buffer | None, stand_ins: _StandIns
    ) -> Placement:
        regions, slots = home.workspace.bind(weights, stand_ins)
        setting = Setting(
            stage=self.stage,
            module=self.site.module,
            workspace=home.workspace,
            regions=regions,
            weights=weights,
            cores=cores,
            resources=ExitStack(),
        )
        try:
            return Placement(setting, self._commands, slots, next(reversed(home.placements.values()), None))
        except BaseException:
            setting.resources.close()
            raise


def _discard(items: dict[Any, _Home] | dict[Any, Placement], key: object) -> None:
    if key in items:  # An observer may have closed the model.
        items.pop(key).close()


def _overlaps_another(position: int, values: Sequence[object]) -> bool:
    """Whether an output shares bytes with another tensor, which writing it in place could spoil."""
    buffers = {i: value.buffer for i, value in enumerate(values) if isinstance(value, DeviceTensor)}
    own = buffers.pop(position)
    return any(
        other.memory is own.memory
        and other.address < own.address + own.size
        and own.address < other.address + other.size
        for other in buffers.values()
    )
