"""Names a stage's layers: as its backend does, else from the compiler's records, else by command."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from tpuhal import files
from tpuhal.errors import FormatError, InputError, LimitError
from tpuhal.formats.layers.located import located_layers
from tpuhal.formats.layers.location_file import parse
from tpuhal.formats.layers.logged import logged_layers
from tpuhal.formats.layers.records import Layer, Layers, key
from tpuhal.formats.model import CpuSubnet, DynamicSubnet, Stage, StaticSubnet
from tpuhal.hal import InstructionSet
from tpuhal.isa import Command

_Programs = Mapping[int, Sequence[Command]]


class LayerNaming(ABC):
    """A second base for an instruction set that has its own way to find a model's layers."""

    @abstractmethod
    def name_layers(self, stage: Stage, programs: _Programs) -> Iterable[Layer]:
        """The layers of the static subnets, whose commands `programs` holds. Some may be left out."""


def static_programs(stage: Stage, instruction_set: InstructionSet) -> _Programs:
    """The commands of each static subnet."""
    return {
        index: instruction_set.decode(subnet.program)
        for index, subnet in enumerate(stage.subnets)
        if isinstance(subnet, StaticSubnet)
    }


def stage_layers(
    stage: Stage,
    instruction_set: InstructionSet,
    locations: files.PathLike | None,
    programs: _Programs | None = None,
) -> Layers:
    """Every layer of a stage, found without running it. `programs` spares decoding them again."""
    programs = programs or static_programs(stage, instruction_set)
    layers = list(_host_layers(stage))
    if isinstance(instruction_set, LayerNaming):
        layers += instruction_set.name_layers(stage, programs)
    elif programs:
        layers += _from_locations(stage, programs, instruction_set, locations)
    if stage.cores == 1:  # The log does not say reliably which core a command is for.
        log = str(stage.profile, "utf-8", "replace")
        layers += logged_layers(log, _left_over(programs, layers), instruction_set.chip.engines)
    for subnet, commands in _left_over(programs, layers).items():
        layers += [
            Layer(name=str(c), kind=c.name, subnet=subnet, source="command", commands=(c,)) for c in commands
        ]
    return Layers(layers)


def _from_locations(
    stage: Stage, programs: _Programs, instruction_set: InstructionSet, path: files.PathLike | None
) -> list[Layer]:
    if path is None:
        # A model that was edited or combined may hold a copy that no longer describes it, and still runs.
        with suppress(FormatError, LimitError):
            entries = parse(str(stage.tensor_locations, "utf-8", "replace"))
            return located_layers(entries, programs, instruction_set)
        return []
    try:
        return located_layers(parse(files.read_text(path)), programs, instruction_set)
    except FormatError as error:
        raise InputError(f"{path} is not the tensor_location.json of this stage: {error}") from error


def _host_layers(stage: Stage) -> Iterator[Layer]:
    for index, subnet in enumerate(stage.subnets):
        if isinstance(subnet, CpuSubnet | DynamicSubnet):
            kind = f"cpu.{subnet.layer}" if isinstance(subnet, CpuSubnet) else "dynamic"
            name = subnet.outputs[0].name if subnet.outputs else f"subnet {index}"
            yield Layer(name=name, kind=kind, subnet=index, source="subnet")


def _left_over(programs: _Programs, layers: Sequence[Layer]) -> _Programs:
    named = {(layer.subnet, key(command)) for layer in layers for command in layer.commands}
    return {
        subnet: [c for c in commands if (subnet, key(c)) not in named]
        for subnet, commands in programs.items()
    }
