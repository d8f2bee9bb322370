"""`tpuhal model combine | extract | weights`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tpuhal
from tpuhal import files
from tpuhal_cli.arguments import ModelArgument, NetOption, StageOption, name_or_number, net_key
from tpuhal_cli.output import JsonOption, print_json, print_table, say

if TYPE_CHECKING:
    from tpuhal.formats import ModelFile, Net

app = typer.Typer(help="Combine, split and edit model files.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def combine(
    models: Annotated[list[Path], typer.Argument(help="Models for one chip.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
) -> None:
    """Merge models into one file. Nets of one name become its stages."""
    _save(tpuhal.formats.combine(map(tpuhal.read, models)), output)


@app.command()
def extract(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A file, or a folder for all parts.")],
    net: NetOption = None,
    stage: StageOption = None,
) -> None:
    """Save one net or stage as a model. With neither chosen, save every stage into a folder."""
    file = tpuhal.read(model)
    if net is not None or stage is not None:
        _save(tpuhal.formats.extract(file, net=net_key(file, net) or 0, stage=stage), output)
        return
    with files.reporting("make the folder", output):
        output.mkdir(parents=True, exist_ok=True)
    for stem, part in _parts(file):
        _save(part, output / f"{stem}.{file.format}")


@app.command()
def weights(
    model: ModelArgument,
    net: NetOption = None,
    stage: StageOption = None,
    weight: Annotated[
        str | None, typer.Option(help="One weight's name or offset, to save or replace.")
    ] = None,
    replace: Annotated[Path | None, typer.Option(help="A file with that weight's new bytes.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where the weight, or the changed model, goes.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List a model's weights, save one's bytes, or replace them."""
    file = tpuhal.read(model)
    chosen = net_key(file, net) or 0
    if weight is None and replace is None and output is None:
        _list_weights(file.nets if net is None else (file.net(chosen),), stage, as_json)
        return
    if weight is None or output is None:
        raise tpuhal.InputError("saving or replacing a weight needs both --weight and --output")
    block = file.net(chosen).stage(stage or 0).weights
    if block is None:
        raise tpuhal.InputError(f"stage {stage or 0} of net {file.net(chosen).name!r} has no weights")
    key = name_or_number(weight, {entry.name for entry in block.entries})
    if replace is None:
        files.write_bytes(output, bytes(block.read(key)))
        say(f"wrote {output}")
        return
    with files.reporting("read", replace):
        data = replace.read_bytes()
    _save(tpuhal.formats.replace_weight(file, key, data, net=chosen, stage=stage or 0), output)


def _parts(file: "ModelFile") -> "Iterator[tuple[str, ModelFile]]":
    """Each stage and each whole cascade, named by number: a model's own names never become paths."""
    cascades = set()
    for index, net in enumerate(file.nets):
        if net.cascade is None:
            for stage in range(len(net.stages)):
                yield f"net{index}_stage{stage}", tpuhal.formats.extract(file, net=index, stage=stage)
        elif net.cascade.name not in cascades:
            cascades.add(net.cascade.name)
            yield f"net{index}_cascade", tpuhal.formats.extract(file, net=net.cascade.name)


def _save(file: "ModelFile", path: Path) -> None:
    tpuhal.formats.write(file, path)
    nets = (f"{net.name} ({len(net.stages)} stage{'s' * (len(net.stages) > 1)})" for net in file.nets)
    say(f"wrote {path}: {', '.join(nets)}")


def _list_weights(nets: "tuple[Net, ...]", stage: int | None, as_json: bool) -> None:
    columns = ("net", "stage", "name", "offset", "size", "dtype", "shape")
    rows = [
        (
            net.name,
            index,
            entry.name,
            entry.offset,
            entry.size,
            entry.dtype,
            entry.shape and list(entry.shape),
        )
        for net in nets
        for index in (range(len(net.stages)) if stage is None else [stage])
        if (block := net.stage(index).weights)
        for entry in sorted(block.parts, key=lambda entry: entry.offset)
    ]
    if as_json:
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
    else:
        print_table(columns, (["" if cell is None else cell for cell in row] for row in rows))
