"""Counts a net's work, and lays it out in time on a board."""

import math
import re
from collections import Counter
from functools import cache

from tpuhal import InputError, Model
from tpuhal.collector import collector_paused
from tpuhal.files import PathLike
from tpuhal.formats import ModelFile, memory_summary
from tpuhal.formats.layers import Layer
from tpuhal.hal import Board
from tpuhal.runtime.model import Inputs, NetKey
from tpuhal_profile import costs
from tpuhal_profile.boards import boards_for, reference_board, suitable_board
from tpuhal_profile.estimates import COMPUTE, CPU_LAYERS, LAUNCHES, MEMORY_TRAFFIC, Estimate
from tpuhal_profile.memory_map import MemoryMap
from tpuhal_profile.recording import STATIC, Recording, Visit, record
from tpuhal_profile.records import CPU, DYNAMIC, Event, LayerProfile, Profile, Work
from tpuhal_profile.scheduling import Task, dependencies, schedule

_COMPILER_TOTAL = re.compile(rb"TCYC : (\d{1,18})")


@collector_paused()
def profile_model(
    model: Model | ModelFile,
    inputs: Inputs | None = None,
    *,
    net: NetKey = None,
    stage: int | None = None,
    locations: PathLike | None = None,
    board: Board | str | None = None,
) -> Profile:
    """Profile a launch of a net on `inputs`, or else on zeros of the shapes of `stage`, the first by default.

    `locations` is the compiler's tensor_location.json, which names layers. `board` is a record or its name,
    by default the vendor's evaluation board. The net only runs if there are inputs, or data decides its work.
    """
    file = model if isinstance(model, ModelFile) else model.file
    chosen = reference_board(file) if board is None else suitable_board(board, file)
    recording = record(model, inputs, net=net, stage=stage, locations=locations)
    return lay_out(recording, chosen, real_time=board is not None)


@collector_paused()
def compare_boards(
    model: Model | ModelFile, inputs: Inputs | None = None, *, net: NetKey = None, stage: int | None = None
) -> list[Estimate]:
    """The estimate for each board that can run a net, the fastest first."""
    recording = record(model, inputs, net=net, stage=stage)
    estimates = (lay_out(recording, board).estimate for board in boards_for(recording.file))
    if found := sorted(filter(None, estimates), key=lambda estimate: estimate.ms):
        return found
    raise InputError(f"no installed plugin has both a board and a model of speed for {recording.file.chip}")


@collector_paused()
def lay_out(recording: Recording, board: Board | None, *, real_time: bool = False) -> Profile:
    """The profile of a recording on a board, or in the chip's own rates if there is none."""
    if not recording.visits:
        raise InputError("the net has no subnet that does any work")
    timeline = _Timeline(recording, board)
    for visit in recording.visits:
        timeline.add(visit)
    return timeline.profile(real_time)


class _Timeline:
    """A command starts once its engine is free and its waits are over. Subnets run one after another."""

    def __init__(self, recording: Recording, board: Board | None) -> None:
        self._recording, self._board = recording, board
        self._chip, timing = recording.instruction_set.chip, recording.instruction_set.timing
        self._timing = board.timing(timing) if board and timing else timing
        self._memory = MemoryMap(self._chip)
        self._profiles: dict[Layer, LayerProfile] = {}
        self._events: list[Event] = []
        self._tracks: dict[str, Work] = {}
        self._spent: Counter[str] = Counter()
        self._end = 0

    def add(self, visit: Visit) -> None:
        self._visit, self._stage = visit, visit.net.stages[visit.stage]
        if visit.kind == STATIC:
            self._add_commands(visit)
            return
        layer = next(layer for layer in visit.layers if layer.subnet == visit.subnet)
        if visit.kind == CPU:
            work = costs.cpu_layer_work(layer.kind, visit.elements, self._board)
            self._spent[CPU_LAYERS] += work.estimated_cycles or 0
        else:
            work = costs.dynamic_subnet_work(visit.work, self._timing, self._stage.cores)
            for each in visit.work:
                if self._timing:
                    computing, moving = costs.dynamic_layer_cycles(each, self._timing, self._stage.cores)
                    self._spent[COMPUTE if computing > moving else MEMORY_TRAFFIC] += max(computing, moving)
        self._add_event(layer.kind, layer, visit.kind, visit.kind, self._end, work)

    def profile(self, real_time: bool) -> Profile:
        visits = self._recording.visits
        stages = dict.fromkeys(visit.layers for visit in visits)
        layers = tuple(self._profiles[each] for layers in stages for each in layers if each in self._profiles)
        for layer in layers:
            layer.local_bytes = None if layer.total.macs is None else self._memory.local_bytes(layer)
        net = visits[0].net
        order = [*self._chip.engines, DYNAMIC, CPU]
        tracks = sorted(
            self._tracks, key=lambda t: (t in (DYNAMIC, CPU), t.split()[:-1], order.index(t.split()[-1]))
        )
        timed = all(work.estimated_cycles is not None for work in self._tracks.values())
        return Profile(
            chip=self._chip.name,
            net=net.cascade.name if net.cascade else net.name,
            stage=visits[0].stage,
            estimated_cycles=self._end if timed else None,
            compiler_cycles=self._compiler_cycles(),
            lane_bytes=self._chip.lane_bytes,
            engines={track: self._tracks[track] for track in tracks},
            layers=layers,
            events=tuple(self._events),
            areas=tuple(sorted(self._memory.areas.values(), key=lambda area: not area.is_local)),
            estimate=self._estimate(self._board) if timed and self._board else None,
            real_time=real_time,
        )

    def _add_commands(self, visit: Visit) -> None:
        self._memory.enter(visit.regions, prefix=f"{visit.net.name}: " if visit.net.cascade else "")
        track_of, computes = cache(self._track), cache(lambda name: self._chip.engine(name).computes)
        origin, computing = self._end, Counter[str]()
        alone = costs.command_costs(visit.steps, self._timing)
        tasks = [
            Task(waits, work.estimated_cycles or 0, memory)
            for waits, (work, memory) in zip(dependencies(visit.steps), alone, strict=True)
        ]
        timed = zip(schedule(tasks), visit.steps, alone, strict=True)
        for (start, end), step, (usual, _) in sorted(timed, key=lambda each: each[0][0]):
            command = step.command
            track = track_of(command.core, command.engine)
            work = costs.lasting(usual, end - start)
            layer = visit.layers.owner(command, subnet=visit.subnet)
            name = f"{command.index} {command.name}"
            self._memory.add(
                self._add_event(name, layer, command.engine, track, origin + start, work), step.accesses
            )
            if computes(command.engine):
                computing[track] += end - start
        busiest = max(computing.values(), default=0)
        self._spent.update({COMPUTE: busiest, MEMORY_TRAFFIC: self._end - origin - busiest})

    def _track(self, core: int, engine: str) -> str:
        cascade = self._visit.net.cascade
        device = f"device {cascade.device} " if cascade else ""
        return device + f"core {core} " * (self._stage.cores > 1) + engine

    def _add_event(self, name: str, layer: Layer, engine: str, track: str, start: int, work: Work) -> Event:
        if layer not in self._profiles:
            self._profiles[layer] = LayerProfile(
                name=layer.name, kind=layer.kind, net=self._visit.net.name, subnet=layer.subnet
            )
        event = Event(name=name, layer=self._profiles[layer], track=track, start=start, work=work)
        for totals, key in ((event.layer.engines, engine), (self._tracks, track)):
            if key not in totals:
                totals[key] = Work()
            totals[key].add(work)
        self._events.append(event)
        self._end = max(self._end, event.end)
        return event

    def _estimate(self, board: Board) -> Estimate:
        file, visits = self._recording.file, self._recording.visits
        parts = {
            cause: board.milliseconds(self._spent[cause]) for cause in (COMPUTE, MEMORY_TRAFFIC, CPU_LAYERS)
        }
        parts[LAUNCHES] = board.launch_ms * sum(visit.kind != CPU for visit in visits)
        return Estimate(
            board=board,
            parts_ms=parts,
            dynamic_ms=board.milliseconds(self._tracks.get(DYNAMIC, Work()).estimated_cycles or 0),
            memory_bytes=math.ceil(memory_summary(file).total / max(file.devices, 1)),
        )

    def _compiler_cycles(self) -> int | None:
        first, *others = self._recording.visits
        totals = _COMPILER_TOTAL.findall(self._stage.statistics)
        whole = not others and first.kind == STATIC and len(totals) == len(self._stage.subnets) == 1
        return int(totals[0]) if whole else None
