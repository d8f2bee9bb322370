"""`tpuhal profile` and `tpuhal boards`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tpuhal
from tpuhal.collector import collector_paused
from tpuhal_cli.arguments import LocationsOption, ModelArgument, NetOption, StageOption, net_key
from tpuhal_cli.output import JsonOption, note, print_json, print_table, say, warn

if TYPE_CHECKING:
    from tpuhal.formats import ModelFile
    from tpuhal.hal import Board
    from tpuhal_profile import Estimate, LanguageEstimate, Profile


@collector_paused()
def profile(
    model: ModelArgument,
    inputs: Annotated[
        list[Path] | None, typer.Option("--input", "-i", help="As for `tpuhal run`. By default, zeros.")
    ] = None,
    board: Annotated[
        str | None, typer.Option(help="One of `tpuhal boards`. By default, the vendor's evaluation board.")
    ] = None,
    all_boards: Annotated[
        bool, typer.Option("--all-boards", help="Compare the boards that can run it.")
    ] = False,
    clock: Annotated[
        float | None, typer.Option(metavar="MHZ", help="The TPU's clock, in place of the board's.")
    ] = None,
    bandwidth: Annotated[
        float | None,
        typer.Option(metavar="GB/S", help="The memory's peak bandwidth, in place of the board's."),
    ] = None,
    net: NetOption = None,
    stage: StageOption = None,
    locations: LocationsOption = None,
    top: Annotated[
        int | None, typer.Option(min=1, help="Print only this many layers, dearest first.")
    ] = None,
    trace: Annotated[Path | None, typer.Option(help="Write a Perfetto trace (JSON).")] = None,
    html: Annotated[Path | None, typer.Option(help="Write a page with a timeline and a memory map.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the table of layers.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate a model's time on a board, and count each layer's and engine's work."""
    from tpuhal import formats
    from tpuhal_debug import find_locations
    from tpuhal_profile import write_csv, write_html, write_trace
    from tpuhal_profile.language_models import estimate_on_boards, is_language_model
    from tpuhal_profile.profiler import lay_out
    from tpuhal_profile.recording import record

    if all_boards and (board or trace or html or csv):
        raise tpuhal.InputError("--all-boards goes with none of --board, --trace, --html and --csv")
    if model.suffix.lower() == ".mud":
        from tpuhal_run import read_mud

        model = read_mud(model).model
    file = formats.read(model)
    chosen, key = _choose_boards(file, board, all_boards, clock, bandwidth), net_key(file, net)
    if locations is None and sum(len(each.stages) for each in file.nets) == 1:
        locations = find_locations(model)
    if inputs:
        from tpuhal_run import read_inputs

        with tpuhal.load(file) as loaded:
            arrays = read_inputs(loaded, inputs, net=key, stage=stage).arrays
            recording = record(loaded, arrays, net=key, locations=locations)
    else:
        recording = record(file, net=key, stage=stage, locations=locations)
    whole = chosen and net is None and is_language_model(file)
    spoken = estimate_on_boards(file, chosen) if whole else []
    if all_boards:
        _compare([lay_out(recording, each).estimate for each in chosen], spoken, as_json)
        return
    asked = any(option is not None for option in (board, clock, bandwidth))
    found = lay_out(recording, next(iter(chosen), None), real_time=asked)
    if as_json:
        print_json(found.as_json() | (spoken[0].as_json() if spoken else {}))
    else:
        _print(found, top, spoken)
    for path, write in ((trace, write_trace), (html, write_html), (csv, write_csv)):
        if path:
            write(found, path)
            warn(f"wrote {path}")


def boards(
    name: Annotated[
        str | None, typer.Argument(help="Show only this board, with its figures' sources.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the boards for which `tpuhal profile` estimates."""
    import attrs

    from tpuhal_profile import find_board, list_boards, tables

    shown = list_boards() if name is None else [find_board(name)]
    if as_json:
        print_json({"version": 1, "boards": [attrs.asdict(board) for board in shown]})
        return
    print_table(tables.BOARD_COLUMNS, map(tables.board_row, shown))
    if name is not None:
        say("")
        print_table(("figure", "source"), shown[0].sources.items())


def _choose_boards(
    file: "ModelFile", name: str | None, every: bool, clock: float | None, bandwidth: float | None
) -> "list[Board]":
    from tpuhal_profile.boards import boards_for, changed_board, reference_board, suitable_board

    one = reference_board(file) if name is None else suitable_board(name, file)
    if one is None:
        if every or clock is not None or bandwidth is not None:
            raise tpuhal.InputError(f"no installed plugin has a board for {file.chip}")
        return []
    chosen = boards_for(file) if every else [one]
    return [changed_board(board, clock_mhz=clock, bandwidth_gbs=bandwidth) for board in chosen]


def _compare(estimates: "list[Estimate | None]", spoken: "list[LanguageEstimate]", as_json: bool) -> None:
    from tpuhal_profile import tables

    known = sorted(filter(None, estimates), key=lambda estimate: estimate.ms)
    if not known:
        raise tpuhal.UnsupportedError("this backend has no model of the chip's speed")
    if as_json:
        extras = {each.next_token.board.name: each.as_json() for each in spoken}
        print_json({"version": 1, "boards": [e.as_json() | extras.get(e.board.name, {}) for e in known]})
        return
    if spoken:
        rows = ([*tables.comparison_row(e.next_token), tables.figure(e.first_token.ms)] for e in spoken)
        print_table(tables.LANGUAGE_COLUMNS, rows)
    else:
        print_table(tables.COMPARISON_COLUMNS, map(tables.comparison_row, known))
    note("times are an estimate from a model of the chip, not a measurement")


def _print(found: "Profile", top: int | None, spoken: "list[LanguageEstimate]") -> None:
    from tpuhal_profile import tables

    columns, rows = tables.layer_table(found)
    shown = sorted(rows, key=lambda layer: -(layer.total.estimated_cycles or 0))[:top] if top else rows
    print_table(columns, (rows[layer] for layer in shown))
    say("")
    print_table(tables.ENGINE_COLUMNS, tables.engine_rows(found))
    say("")
    lines = [*tables.headline(found), *(line for each in spoken for line in tables.language_lines(each))]
    for line in (*lines, *(f"note: {text}" for text in found.notes)):
        say(line)
