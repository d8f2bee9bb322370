"""Layers of a cvimodel. Its commands carry a layer number; names come from the tensors and the weights."""

import bisect
import math
import re
from collections.abc import Mapping, Sequence

import attrs

from tpuhal.formats import Stage, Tensor
from tpuhal.formats.layers import LOAD, STORE, Layer, Piece, last_of
from tpuhal.hal import InstructionSet
from tpuhal.isa import Command
from tpuhal_cv18xx.isa.instructions import TIU
from tpuhal_cv18xx.layers.writers import Label, find_writers, label

# The compiler names most weights after the layer that uses them.
_WEIGHT_SUFFIX = re.compile(r"(_(filter|bias|slope|mantissa|pow|table|reordered|packed|bf16|i8|int32|f32))+$")


def labelled_layers(
    stage: Stage, programs: Mapping[int, Sequence[Command]], instruction_set: InstructionSet
) -> list[Layer]:
    groups: dict[Label, list[Command]] = {}
    for subnet, commands in programs.items():
        for command in commands:
            groups.setdefault((subnet, label(command)), []).append(command)
    results: dict[Label, list[Piece]] = {}
    views: dict[Label, list[Piece]] = {}
    by_tensor: dict[Label, str] = {}
    for made in find_writers(stage, programs, instruction_set):
        piece = _whole(made.tensor, [command for own in made.labels for command in groups.get(own, ())])
        (views if made.is_view else results).setdefault(max(made.labels), []).append(piece)
        if not made.is_view:
            by_tensor |= {own: by_tensor.get(own, made.tensor.name) for own in made.labels}
    by_weight: dict[Label, str] = {}
    weights = _WeightNames(stage, instruction_set)
    for subnet, commands in programs.items():
        _follow_local_memory(commands, subnet, weights, by_tensor, by_weight)

    layers: dict[tuple[int, str, str], Layer] = {}
    for own in sorted(groups.keys() | views.keys()):
        if own in groups:
            _add_slice(
                layers,
                Layer(
                    name=by_tensor.get(own) or by_weight.get(own) or f"layer {own[1]}",
                    kind=_kind(groups[own], instruction_set),
                    subnet=own[0],
                    source="tensors" if own in by_tensor else "weights" if own in by_weight else "labels",
                    commands=tuple(groups[own]),
                    results=tuple(results.get(own, ())),
                ),
            )
        for view in views.get(own, ()):
            name = view.tensor.name
            _add_slice(
                layers, Layer(name=name, kind="View", subnet=own[0], source="tensors", results=(view,))
            )
    return list(layers.values())


def _add_slice(layers: dict[tuple[int, str, str], Layer], part: Layer) -> None:
    identity = (part.subnet, part.name, part.kind)
    if earlier := layers.get(identity):
        part = attrs.evolve(
            part, commands=earlier.commands + part.commands, results=earlier.results + part.results
        )
    layers[identity] = part


def _whole(tensor: Tensor, commands: Sequence[Command]) -> Piece:
    frame = (math.prod(tensor.shape),)
    address, after = tensor.address or 0, last_of(commands)
    return Piece(
        tensor=tensor, layout="global", address=address, frame=frame, starts=(0,), sizes=frame, after=after
    )


def _kind(commands: Sequence[Command], instruction_set: InstructionSet) -> str:
    """The instructions that it computes with, or else which way it moves data."""
    compute = dict.fromkeys(command.name for command in commands if command.engine == TIU)
    if compute:
        return "+".join(compute)
    ways = {use.writes for command in commands for use in instruction_set.addresses(command)}
    return LOAD if ways == {False} else STORE if ways == {True} else "Copy"


class _WeightNames:
    def __init__(self, stage: Stage, instruction_set: InstructionSet) -> None:
        self._instruction_set = instruction_set
        self._base = stage.weights.address if stage.weights else 0
        self._parts = sorted(stage.weights.entries if stage.weights else (), key=lambda part: part.offset)

    def read_by(self, command: Command) -> str:
        for use in self._instruction_set.addresses(command):
            offset = use.address - self._base
            index = bisect.bisect_right(self._parts, offset, key=lambda part: part.offset) - 1
            if index >= 0 and offset < self._parts[index].offset + self._parts[index].size:
                return self._parts[index].name
        return ""


def _follow_local_memory(
    commands: Sequence[Command],
    subnet: int,
    weights: _WeightNames,
    by_tensor: dict[Label, str],
    by_weight: dict[Label, str],
) -> None:
    """Name the layers inside a fused group after the result that is stored, or the weight that was loaded."""
    stored = dict(by_tensor)
    loaded: dict[int, str] = {}
    computed: dict[int, Label] = {}
    for command in commands:
        own = subnet, label(command)
        if command.engine == TIU:
            if not command.get("operand1_constant") and (weight := loaded.get(command.get("operand1_addr"))):
                by_weight[own] = _WEIGHT_SUFFIX.sub("", weight)
            loaded.pop(command.get("result_addr"), None)
            computed[command.get("result_addr")] = own
        elif own in stored:
            if (maker := computed.get(command.get("src_addr"))) and "store" in command.name:
                by_tensor.setdefault(maker, stored[own])
        elif "store" not in command.name:
            computed.pop(command.get("dst_addr"), None)
            if command.name.startswith("local"):
                computed[command.get("dst_addr")] = own
            loaded[command.get("dst_addr")] = weight = weights.read_by(command)
            if weight:
                by_weight[own] = f"load_{weight}"
