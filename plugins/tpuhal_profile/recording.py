"""Finds what a net does, subnet by subnet. It runs the net only if that depends on data."""

import math
from collections.abc import Sequence

import attrs
import numpy as np

import tpuhal
from tpuhal import InputError, Model, UnsupportedError, registry
from tpuhal.collector import collector_paused
from tpuhal.files import PathLike
from tpuhal.formats import CpuSubnet, ModelFile, Net, Region, Stage, StaticSubnet
from tpuhal.formats.layers import Layers
from tpuhal.formats.layers.naming import stage_layers, static_programs
from tpuhal.formats.model import END
from tpuhal.hal import DynamicLaunch, InstructionSet, LayerWork, Observer, StageRun, Step, SubnetRun
from tpuhal.numerics import Array
from tpuhal.runtime.model import Inputs, NetKey
from tpuhal_profile.records import CPU, DYNAMIC

STATIC = "static"


@attrs.define(kw_only=True)
class Visit:
    """One execution of a subnet: a static one's `steps`, a dynamic one's `work`, or a CPU layer's `elements`.

    `regions` gives the address at which each of the stage's regions lies for the steps.
    """

    net: Net
    stage: int
    subnet: int
    kind: str
    layers: Layers
    regions: Sequence[tuple[int, Region]]
    steps: list[Step] = attrs.field(factory=list)
    work: Sequence[LayerWork] = ()
    elements: int = 0


@attrs.frozen
class Recording:
    """The subnets that one launch goes through, in order. It is the same on every board."""

    file: ModelFile
    instruction_set: InstructionSet
    visits: Sequence[Visit]


def record(
    model: Model | ModelFile,
    inputs: Inputs | None = None,
    *,
    net: NetKey = None,
    stage: int | None = None,
    locations: PathLike | None = None,
) -> Recording:
    """What a net does on `inputs`, or else on zeros of the shapes of `stage`."""
    file = model if isinstance(model, ModelFile) else model.file
    if inputs is not None and stage is not None:
        raise InputError("the inputs' shapes choose the stage, so give either inputs or a stage")
    if stage is not None and net is None and file.numbered_stages:
        net, stage = stage, None
    recorder = _Recorder(file, _instruction_set(model), locations)
    if inputs is None and (place := _fixed_stage(file, net, stage or 0)) and recorder.walk(*place):
        return recorder.recording
    if isinstance(model, Model):
        return recorder.run(model, inputs, net, stage or 0)
    with tpuhal.load(file) as loaded:
        return recorder.run(loaded, inputs, net, stage or 0)


def _instruction_set(model: Model | ModelFile) -> InstructionSet:
    if isinstance(model, ModelFile):
        return registry.find_instruction_set(model.chip)
    device = model.devices[0]
    return registry.offered_instruction_set(device.chip.name) or device.instruction_set


def _fixed_stage(file: ModelFile, key: NetKey, index: int) -> tuple[Net, int] | None:
    """The chosen net and stage, if it is a plain row of static subnets and CPU layers."""
    if any(net.cascade for net in file.nets):
        return None
    if file.numbered_stages and isinstance(key, int):
        key, index = 0, key
    net = file.net(key or 0)
    subnets = net.stage(index).subnets
    successors = [(position,) for position in (*range(1, len(subnets)), END)]
    plain = all(isinstance(subnet, StaticSubnet | CpuSubnet) for subnet in subnets)
    return (net, index) if plain and successors == [subnet.successors for subnet in subnets] else None


def _zeros(stages: Sequence[Stage], index: int) -> list[Array]:
    if not 0 <= index < len(stages):
        raise InputError(f"the net has no stage {index}; it has 0 to {len(stages) - 1}")
    return [np.zeros(tensor.shape, tensor.dtype.numpy) for tensor in stages[index].inputs]


class _Recorder(Observer):
    def __init__(self, file: ModelFile, instruction_set: InstructionSet, locations: PathLike | None) -> None:
        self._file, self._instruction_set, self._locations = file, instruction_set, locations
        self._layers: dict[tuple[str, int], Layers] = {}
        self._visits: list[Visit] = []
        self.recording = Recording(file, instruction_set, self._visits)

    @collector_paused()
    def walk(self, net: Net, index: int) -> bool:
        """Record a stage without running it. Return whether the instruction set told enough for that."""
        stage = net.stages[index]
        programs = static_programs(stage, self._instruction_set)
        self._layers[net.name, index] = stage_layers(stage, self._instruction_set, self._locations, programs)
        self._enter(net, index, [(at, r) for r in stage.regions for at in (r.address, *r.aliases)])
        for position, subnet in enumerate(stage.subnets):
            if position in programs:
                try:
                    self._visit(position, STATIC).steps = self._instruction_set.describe(programs[position])
                except UnsupportedError:
                    return False
            else:
                shapes = (tensor.shape for tensor in (*subnet.inputs, *subnet.outputs))
                self._visit(position, CPU).elements = sum(map(math.prod, shapes))
        return all(step.knows_accesses for visit in self._visits for step in visit.steps)

    def run(self, model: Model, inputs: Inputs | None, net: NetKey, stage: int) -> Recording:
        self._visits.clear()
        given = _zeros(model.stages(net), stage) if inputs is None else inputs
        try:
            model.run(given, net=net, observers=[self])
        except InputError as error:
            if inputs is None and self._visits:
                raise InputError(f"{error}; the inputs were zeros, so try real ones") from error
            raise
        return self.recording

    def before_stage(self, run: StageRun) -> None:
        net = self._file.net(run.net)
        regions = net.stages[run.stage].regions
        self._enter(net, run.stage, [(run.regions.resolve(region.address), region) for region in regions])

    def before_subnet(self, run: SubnetRun) -> None:
        if run.kind in (STATIC, DYNAMIC, CPU):
            visit = self._visit(run.subnet, run.kind)
            if isinstance(run.arguments, DynamicLaunch):
                visit.work = self._instruction_set.dynamic_work(run.arguments, self._file.release)

    def after_command(self, step: Step) -> None:
        self._visits[-1].steps.append(step)

    def after_subnet(self, run: SubnetRun) -> None:
        if run.kind == CPU:
            tensors = (*run.inputs.values(), *run.outputs.values())
            self._visits[-1].elements = sum(math.prod(tensor.shape) for tensor in tensors)

    def _enter(self, net: Net, stage: int, regions: Sequence[tuple[int, Region]]) -> None:
        if (net.name, stage) not in self._layers:
            named = stage_layers(net.stages[stage], self._instruction_set, self._locations)
            self._layers[net.name, stage] = named
        self._net, self._stage, self._regions = net, stage, regions

    def _visit(self, subnet: int, kind: str) -> Visit:
        layers = self._layers[self._net.name, self._stage]
        self._visits.append(
            Visit(
                net=self._net,
                stage=self._stage,
                subnet=subnet,
                kind=kind,
                layers=layers,
                regions=self._regions,
            )
        )
        return self._visits[-1]
