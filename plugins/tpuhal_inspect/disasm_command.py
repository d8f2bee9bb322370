"""`tpuhal disasm`."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import attrs
import typer

import tpuhal
from tpuhal_cli.arguments import LocationsOption, ModelArgument, NetOption, StageOption, net_key
from tpuhal_cli.output import JsonOption, print_json, say

if TYPE_CHECKING:
    from tpuhal_inspect import Difference


def disasm(
    model: ModelArgument,
    other: Annotated[Path | None, typer.Argument(help="A second model: show only what differs.")] = None,
    net: NetOption = None,
    stage: StageOption = None,
    locations: LocationsOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a model's commands and dynamic IR, or how two models differ."""
    from tpuhal_debug import find_locations
    from tpuhal_inspect import diff_models, disassemble

    file = tpuhal.read(model)
    key = net_key(file, net)
    if other is not None:
        differences = diff_models(file, other, net=key, stage=stage)
        if as_json:
            print_json([attrs.asdict(difference) for difference in differences])
        else:
            _print_differences(differences)
        raise typer.Exit(1 if differences else 0)
    if locations is None and sum(len(each.stages) for each in file.nets) == 1:
        locations = find_locations(model)
    listings = disassemble(file, net=key, stage=stage, locations=locations)
    if as_json:
        print_json([attrs.asdict(listing) for listing in listings])
    else:
        for line in itertools.chain.from_iterable(listing.lines() for listing in listings):
            say(line)
    raise typer.Exit(1 if any(listing.error for listing in listings) else 0)


def _print_differences(differences: "list[Difference]") -> None:
    for place, group in itertools.groupby(differences, lambda difference: difference.place):
        say(f"@@ {place}")
        for difference in group:
            for sign, text in (("-", difference.first), ("+", difference.second)):
                if text is not None:
                    say(f"{sign} {text}")
    say(f"differences: {len(differences):,}" if differences else "no differences")
