"""`tpuhal test`. Every option also has `bmrt_test`'s spelling."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import attrs
import typer

from tpuhal import InputError, files
from tpuhal_cli.output import JsonOption, print_json, say
from tpuhal_run import arguments

if TYPE_CHECKING:
    from tpuhal_run import Replay


def _option(name: str, text: str, *aliases: str, **settings: Any) -> Any:
    spellings = dict.fromkeys([f"--{name}", f"--{name.replace('-', '_')}", *aliases])
    return typer.Option(*spellings, help=text, **settings)


def replay(
    contexts: Annotated[list[Path] | None, typer.Argument(help="Context directories.")] = None,
    context_dir: Annotated[Path | None, _option("context-dir", "A context directory.", "--context")] = None,
    bmodel: Annotated[Path | None, _option("bmodel", "A model to run on zeros, comparing nothing.")] = None,
    bmodel_list: Annotated[Path | None, _option("bmodel-list", "A file of context directories.")] = None,
    backend: arguments.Backend = None,
    devid: Annotated[int, _option("devid", "Only device 0 exists.", "--dev", min=0, max=0)] = 0,
    compare: Annotated[int, _option("compare", "With 0, run on zeros and compare nothing.")] = 1,
    accuracy_f: Annotated[float, _option("accuracy-f", "For floats; relative above 1.")] = 1e-2,
    accuracy_i: Annotated[int, _option("accuracy-i", "For integers.")] = 0,
    loopnum: Annotated[int, _option("loopnum", "Times to run everything.", min=1)] = 1,
    calculate_times: Annotated[int, _option("calculate-times", "Multiplies --loopnum.", min=1)] = 1,
    thread_num: Annotated[int, _option("thread-num", "Threads that each do the run.", min=1, max=64)] = 1,
    net_idx: Annotated[int | None, _option("net-idx", "Run this net only.")] = None,
    stage_idx: Annotated[int | None, _option("stage-idx", "Run this stage only.")] = None,
    shapes: Annotated[str, _option("shapes", "The stored inputs' shapes, as [1,3,8,8],[1,4].")] = "",
    output_shapes: Annotated[str, _option("output-shapes", "The stored outputs' shapes.")] = "",
    core_list: Annotated[str, _option("core-list", "0,1 is one run on two cores; 0:1 is two runs.")] = "",
    export_output: Annotated[bool, _option("export-output", "Write output.dat beside the model.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Replay context directories, and compare with their recorded outputs."""
    from tpuhal_run import replay_context

    folders = [*(contexts or []), *([context_dir] if context_dir else [])]
    if bmodel_list:
        folders += [Path(line.strip()) for line in files.read_text(bmodel_list).split("\n") if line.strip()]
    targets = [(folder, bool(compare)) for folder in folders] + ([(bmodel, False)] if bmodel else [])
    if not targets:
        raise InputError("name a context directory: tpuhal test DIR")
    cores = [_integers("--core-list", run) or None for run in core_list.split(":")] * thread_num
    rows = []
    for path, compared in targets:
        replays = replay_context(
            path,
            backend=backend,
            compare=compared,
            float_tolerance=accuracy_f,
            int_tolerance=accuracy_i,
            net=net_idx,
            stage=stage_idx,
            shapes=_shapes("--shapes", shapes),
            output_shapes=_shapes("--output-shapes", output_shapes),
            cores=cores,
            loops=loopnum * calculate_times,
        )
        if export_output:
            _export(replays, (path if path.is_dir() else path.parent) / "output.dat")
        rows += [_row(path, compared, run) for run in replays]
    passed = not any(row["differences"] for row in rows)
    if as_json:
        print_json({"passed": passed, "runs": rows})
    else:
        _print(rows)
    raise typer.Exit(0 if passed else 1)


def _integers(option: str, text: str) -> list[int]:
    if not re.fullmatch(r"(\d{1,9}(,\d{1,9})*)?", text := text.replace(" ", "")):
        raise InputError(f"{option} needs whole numbers between commas, not {text!r}")
    return [int(number) for number in text.split(",") if number]


def _shapes(option: str, text: str) -> list[list[int]]:
    return [_integers(option, shape) for shape in re.split(r"\][ ,]*\[", text.strip("[] ")) if shape]


def _export(replays: list["Replay"], path: Path) -> None:
    latest = {(run.net, run.stage): run for run in replays}
    arrays = [array for run in latest.values() for array in run.outputs.values()]
    files.write_bytes(path, b"".join(array.tobytes() for array in arrays))


def _row(path: Path, compared: bool, run: "Replay") -> dict[str, Any]:
    facts = attrs.asdict(run, filter=attrs.filters.exclude("outputs"))
    return {"context": path, "compared": compared, **facts}


def _print(rows: list[dict[str, Any]]) -> None:
    for row in rows:
        verdict = "FAILED" if row["differences"] else "passed" if row["compared"] else "ran"
        say(f"{row['context']}: net {row['net']!r} stage {row['stage']} {verdict} in {row['seconds']:.3f} s")
        for wrong in row["differences"]:
            say(
                f"  {wrong['output']!r}: {wrong['count']:,} out of tolerance, first at "
                f"{list(wrong['index'])}: expected {wrong['expected']:.9g}, got {wrong['got']:.9g}"
            )
