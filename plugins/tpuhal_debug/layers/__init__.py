"""Names a stage's layers: from the file where it can, else from tensor_location.json, else by command."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tpuhal import FormatError, InputError, LimitError, files
from tpuhal.formats import CpuSubnet, DynamicSubnet, Stage, StaticSubnet
from tpuhal.hal import Device
from tpuhal.isa import Command
from tpuhal_debug.layers import location_file
from tpuhal_debug.layers.labelled import labelled_layers
from tpuhal_debug.layers.located import located_layers
from tpuhal_debug.layers.logged import logged_layers
from tpuhal_debug.layers.records import Layer, Layers, Piece, describe_commands, key

__all__ = ["Layer", "Layers", "Piece", "describe_commands", "find_locations", "name_layers"]

_Programs = Mapping[int, Sequence[Command]]


def name_layers(stage: Stage, device: Device, *, locations: files.PathLike | None = None) -> Layers:
    """The layers of a stage, found without running it. `device` is any of the stage's chip.

    `locations` is the compiler's tensor_location.json. A bmodel's own copy of that lacks the last layers.
    """
    programs = {
        index: device.engine.decode(subnet.program)
        for index, subnet in enumerate(stage.subnets)
        if isinstance(subnet, StaticSubnet)
    }
    layers = list(_host_layers(stage))
    if stage.tensors:
        layers += labelled_layers(stage, programs, device)
    elif programs:
        layers += _from_locations(stage, programs, device, locations)
    if stage.cores == 1:  # The log does not say reliably which core a command is for.
        log = str(stage.profile, "utf-8", "replace")
        layers += logged_layers(log, _left_over(programs, layers), device.chip.engines)
    for subnet, commands in _left_over(programs, layers).items():
        layers += [
            Layer(name=str(c), kind=c.name, subnet=subnet, source="command", commands=(c,)) for c in commands
        ]
    return Layers(layers)


def find_locations(model: files.PathLike) -> Path | None:
    """The tensor_location.json that the compiler left with a model file or in a context directory, if any."""
    path = Path(model)
    folder = path.parent if path.name == "compilation.bmodel" else path
    with files.reporting("read", path):
        return next((p for p in (folder / "tensor_location.json", Path(f"{path}.json")) if p.is_file()), None)


def _from_locations(
    stage: Stage, programs: _Programs, device: Device, path: files.PathLike | None
) -> list[Layer]:
    if path is None:
        # A model that was edited or combined may hold a copy that no longer describes it, and still runs.
        with suppress(FormatError, LimitError):
            entries = location_file.parse(str(stage.tensor_locations, "utf-8", "replace"))
            return located_layers(entries, programs, device)
        return []
    try:
        return located_layers(location_file.parse(files.read_text(path)), programs, device)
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
