"""A stage on a device: its plan, its memory, and the placements that it keeps for later launches."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import attrs

from tpuhal.collector import collector_paused
from tpuhal.errors import DeviceError, Error, InputError, UnsupportedError
from tpuhal.formats import Net, RegionKind, StaticSubnet, Tensor, Weights
from tpuhal.hal import Buffer, DeviceTensor, LaunchRecord
from tpuhal.messages import name_place, naming
from tpuhal.runtime.arguments import LaunchRequest, Shape, conform, interleave
from tpuhal.runtime.buffers import holds, overlap
from tpuhal.runtime.device_context import DeviceContext
from tpuhal.runtime.execution import Execution
from tpuhal.runtime.placement import Placement, commands_by_slot
from tpuhal.runtime.plan import PreloadPlan, make_plan
from tpuhal.runtime.plan_file import StoredPlans
from tpuhal.runtime.selection import choose_cores
from tpuhal.runtime.stage_buffers import IoBlock, StageBuffers, inputs_updated_in_place
from tpuhal.runtime.subnets import BoundStaticSubnet, StageBinding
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
class _PlacementCache:
    """A workspace, and its placements from the least to the most recently used."""

    workspace: Workspace
    placements: dict[_PlacementKey, Placement] = attrs.field(factory=dict)

    def close(self) -> None:
        while self.placements:
            self.placements.popitem()[1].close()
        self.workspace.close()


class LoadedStage:
    """A stage on a device. One that cannot be planned still loads, and raises its problem when it is used."""

    def __init__(
        self,
        context: DeviceContext,
        net: Net,
        number: int,
        io_block: IoBlock | None,
        stored: StoredPlans | None,
    ) -> None:
        stage, device, resident = net.stages[number], context.device, context.resident_weights
        self.context, self.net, self.number, self.stage = context, net.name, number, stage
        self.address_mode = net.address_mode
        self._io_block = None
        self._weights: Buffer | None = None
        self._caches: dict[frozenset[int], _PlacementCache] = {}
        self._held_weights = ExitStack()
        self._recorded: dict[tuple[int, ...], Placement] = {}
        self._planned: PreloadPlan | Problem
        restored = stored and stored.restore((net.name, number), stage, device, resident_weights=resident)
        try:
            self._planned = restored or make_plan(stage, device, context.decoded, resident_weights=resident)
        except Error as error:
            self._planned = self._problem(error)
        else:
            self._commands = commands_by_slot(self._planned)
            io_sizes = [region.size for region in self._planned.regions if region.kind is RegionKind.IO]
            if io_block and len(io_sizes) == 1:
                self._io_block = io_block
                io_block.size = max(io_block.size, *io_sizes)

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
        if self.context.resident_weights:
            self._weights = self._borrow_weights(self._held_weights)
        resources.callback(self._unload)
        if self.context.share_neurons:
            self._caches[frozenset()] = _PlacementCache(self._new_workspace())

    def execute(self, request: LaunchRequest, shapes: Sequence[Shape]) -> list[Any]:
        request = conform(request, self.stage)
        updated = self._updated_inputs if request.updates_inputs else ()
        with self._placed(request.cores, self._stand_ins(request)) as placement:
            return Execution(self.net, self.number, placement, request, updated).run(
                shapes, self.context.max_iterations
            )

    def buffers(self) -> StageBuffers:
        """The stage's own tensors on its default cores. No commands are converted, and no weights loaded."""
        cores = tuple(range(self.plan.cores))
        with self.context.hold(cores), naming(self), ExitStack() as undo:
            workspace = self._cache(frozenset(() if self.context.share_neurons else cores), undo).workspace
            regions, _ = workspace.bind(None, (None,) * len(self.plan.movable))
            inputs, outputs = (
                tuple(workspace.place(tensor, regions) for tensor in tensors)
                for tensors in (self.stage.inputs, self.stage.outputs)
            )
            undo.pop_all()
        if self._io_block:
            self._io_block.handed_out = True
        return StageBuffers(inputs, outputs, weights=self._weights, neurons=workspace.neurons)

    def preallocate(self, cores: Sequence[int] | None) -> None:
        with self._placed(cores, (None,) * len(self.plan.movable)):
            pass

    def launch_record(self, request: LaunchRequest) -> LaunchRecord:
        """The record of a launch on the request's device tensors. The stage keeps its commands."""
        if not self.context.resident_weights or [type(s) for s in self.stage.subnets] != [StaticSubnet]:
            raise UnsupportedError(
                f"{self} has no launch record: that takes a single static subnet, and resident weights"
            )
        request = conform(request, self.stage)
        inputs = _as_compiled(request.inputs, self.stage.inputs, self.context)
        outputs = _as_compiled(request.destinations, self.stage.outputs, self.context)
        cores = choose_cores(request.cores, self.plan.cores, self.context.device.chip)
        with self.context.hold(cores), naming(self), ExitStack() as undo:
            if cores not in self._recorded:
                cache = self._cache(frozenset(() if self.context.share_neurons else cores), undo)
                self._recorded[cores] = self._place(
                    cache, cores, self._weights, (None,) * len(self.plan.movable)
                )
                undo.callback(_discard, self._recorded, cores)
            placement = self._recorded[cores]
            if placement.failures:
                raise placement.failures[0]
            bound = placement.subnets[0]
            assert isinstance(bound, BoundStaticSubnet)
            launch = attrs.evolve(bound.launch, inputs=placement.inputs, outputs=placement.outputs)
            record = self.context.module.record_launch(launch, inputs, outputs)
            undo.pop_all()
        return record

    def take_weights(self, weights: Weights, undo: ExitStack, done: ExitStack) -> None:
        """Run on other weights of the same size. Close `done` to keep them, or `undo` to go back.

        They get a buffer of their own, since other models may share the old one. The caller holds all cores.
        """
        before = self.stage, self._weights, self._held_weights

        def go_back() -> None:
            self._held_weights.close()
            self.stage, self._weights, self._held_weights = before

        done.enter_context(self._held_weights)
        done.callback(self._forget_records)
        self.stage, self._held_weights = attrs.evolve(self.stage, weights=weights), ExitStack()
        undo.callback(go_back)
        if self._weights:
            self._weights = self._borrow_weights(self._held_weights)

    def problems(self) -> list[Problem]:
        """Prepare every subnet in memory that is given back at once, and say which cannot run."""
        if isinstance(self._planned, Problem):
            return [self._planned]
        cores = tuple(range(self.plan.cores))
        with self.context.hold(cores), ExitStack() as resources:
            try:
                cache = _PlacementCache(self._new_workspace())
                resources.callback(cache.close)
                weights = self._weights or self._borrow_weights(resources)
                placement = self._place(cache, cores, weights, (None,) * len(self.plan.movable))
            except Error as error:
                return [self._problem(error)]
            placement.close()
            return [self._problem(error) for error in placement.failures]

    def verify(self) -> None:
        with self.context.hold(tuple(range(self.context.device.chip.cores))):
            placements = [
                placement for cache in self._caches.values() for placement in cache.placements.values()
            ]
            subnets = [bound for placement in placements for bound in placement.subnets]
            if self._weights and self.stage.weights and not holds(self._weights, self.stage.weights.data):
                raise DeviceError(f"{self}: the weights in device memory have been overwritten")
            if not all(bound.intact() for bound in subnets if isinstance(bound, BoundStaticSubnet)):
                raise DeviceError(f"{self}: the commands in device memory have been overwritten")

    def __str__(self) -> str:
        return f"net {self.net!r}, stage {self.number}"

    @cached_property
    def _updated_inputs(self) -> tuple[int, ...]:
        return inputs_updated_in_place(self.stage, self.address_mode, self.plan)

    def _new_workspace(self) -> Workspace:
        return Workspace(self.context, self.plan, self._io_block)

    def _problem(self, error: Error) -> Problem:
        return Problem(self.net, self.number, type(error), str(error))

    def _borrow_weights(self, resources: ExitStack) -> Buffer | None:
        weights = self.stage.weights
        if weights is None or not weights.data:
            return None
        return resources.enter_context(self.context.shared.weights(weights, self.plan.weight_bytes))

    def _forget_records(self) -> None:
        while self._recorded:
            self._recorded.popitem()[1].close()

    def _unload(self) -> None:
        self._forget_records()
        while self._caches:
            self._caches.popitem()[1].close()
        self._held_weights.close()

    def _stand_ins(self, request: LaunchRequest) -> _StandIns:
        """For each movable tensor, the caller's buffer if the commands can use it in place."""
        if self._io_block and self._io_block.handed_out:
            return (None,) * len(self.plan.movable)
        values = [*request.inputs, *request.destinations]
        tensors = self.stage.inputs + self.stage.outputs
        stand_ins: list[Buffer | None] = []
        for position, entry in self.plan.movable.items():
            value = values[position]
            if (
                isinstance(value, DeviceTensor)
                and value.buffer.memory is self.context.device.memory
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
        cores = choose_cores(wanted, self.plan.cores, self.context.device.chip)
        io_lock = self._io_block.lock if self._io_block else nullcontext()
        with self.context.hold(cores), io_lock, ExitStack() as for_this_launch, ExitStack() as undo:
            try:
                weights = self._weights or self._borrow_weights(for_this_launch)
                cache = self._cache(frozenset(() if self.context.share_neurons else cores), undo)
                yield self._placement(cache, (cores, weights, stand_ins), undo)
            except Error as error:
                name_place(error, self)
                raise
            undo.pop_all()

    def _cache(self, key: frozenset[int], undo: ExitStack) -> _PlacementCache:
        if key not in self._caches:
            self._caches[key] = _PlacementCache(self._new_workspace())
            undo.callback(_discard, self._caches, key)
        return self._caches[key]

    def _placement(self, cache: _PlacementCache, key: _PlacementKey, undo: ExitStack) -> Placement:
        placements = cache.placements
        placement = placements.pop(key, None)
        if placement is None:
            with collector_paused():
                placement = self._place(cache, *key)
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
        self, cache: _PlacementCache, cores: tuple[int, ...], weights: Buffer | None, stand_ins: _StandIns
    ) -> Placement:
        regions, slots = cache.workspace.bind(weights, stand_ins)
        binding = StageBinding(
            stage=self.stage,
            module=self.context.module,
            workspace=cache.workspace,
            regions=regions,
            weights=weights,
            cores=cores,
            resources=ExitStack(),
        )
        try:
            return Placement(binding, self._commands, slots, next(reversed(cache.placements.values()), None))
        except BaseException:
            binding.resources.close()
            raise


def _as_compiled(
    values: Sequence[object], tensors: Sequence[Tensor], context: DeviceContext
) -> list[DeviceTensor]:
    """The values, which the firmware must be able to copy byte for byte."""
    fitting = []
    for value, tensor in zip(values, tensors, strict=True):
        if not (
            isinstance(value, DeviceTensor)
            and value.buffer.memory is context.device.memory
            and value.interleave == interleave(tensor)
        ):
            raise InputError(f"a launch record needs a tensor on the model's device for {tensor.name!r}")
        fitting.append(value)
    return fitting


def _discard(items: dict[Any, _PlacementCache] | dict[Any, Placement], key: object) -> None:
    if key in items:  # An observer may have closed the model.
        items.pop(key).close()


def _overlaps_another(position: int, values: Sequence[object]) -> bool:
    """Whether an output shares bytes with another tensor, which writing it in place could spoil."""
    buffers = {i: value.buffer for i, value in enumerate(values) if isinstance(value, DeviceTensor)}
    own = buffers.pop(position)
    return any(overlap(own, other) for other in buffers.values())
