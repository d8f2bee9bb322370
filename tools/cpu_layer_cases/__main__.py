"""Compile random CPU layers with the vendor's compiler, and record what its simulator makes of them.

Run it with the Python and the environment of tpu-mlir. It writes OUT/CHIP/CASE, as in tests/data.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from dice import Dice
from graphs import Graph, Layer
from layers import GROUPS

SECONDS = 120


def run(command: list[str], folder: Path) -> None:
    environment = os.environ | {"LD_LIBRARY_PATH": f"{folder}:{os.environ['LD_LIBRARY_PATH']}"}
    done = subprocess.run(
        command, cwd=folder, env=environment, timeout=SECONDS, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-4000:]}")


def compile_model(layers: list[Layer], chip: str, model: Path, folder: Path) -> None:
    graph = Graph(layers)
    mode = "BF16" if model.suffix == ".cvimodel" else "F32"
    module = {"platform": "ONNX", "top_run_mode": "STATIC", "FLOPs": 0, "weight_file": "weights.npz"}
    passes = []
    if layers[0].name.startswith("top."):
        module |= {"chip": "ALL", "state": "TOP_F32"}
        passes += [f"--processor-assign=chip={chip} mode={mode}", "--processor-top-optimize"]
        passes += ["--convert-top-to-tpu=weightFileName=lowered.npz", "--canonicalize"]
        passes += ["--strip-io-quant", "--processor-tpu-optimize"]
    else:
        module |= {"chip": chip, "state": "TPU_LOWERED", "mode": mode, "addr_mode": "basic"}
        module |= {"asymmetric": False, "cores": 1, "devices": 1}
    # With reuse, the outputs of a cvimodel's CPU routines would share one address.
    passes += ["--dev-parallel", "--weight-reorder", "--subnet-divide", "--address-assign=reuse_addr=false"]
    passes += [f"--codegen=model_file={model.name} model_version=latest"]
    (folder / "graph.mlir").write_text(graph.mlir(module))
    np.savez(folder / "weights.npz", **graph.weights)
    np.savez(folder / "inputs.npz", **graph.inputs)
    command = ["tpuc-opt", "graph.mlir", *passes, "-o", os.devnull]
    run(command, folder)
    model.write_bytes(without_firmware((folder / model.name).read_bytes(), chip))


def without_firmware(model: bytes, chip: str) -> bytes:
    path = Path(os.environ["TPUC_ROOT"], "lib", f"lib{chip}_kernel_module.so")
    if not path.exists():
        return model
    return model.replace(path.read_bytes(), bytes(path.stat().st_size))


def record(model: Path, chip: str, folder: Path) -> None:
    """Run in a process of its own: the vendor's runtimes abort on what they dislike."""
    simulator = Path(os.environ["TPUC_ROOT"], "lib", f"libcmodel_{chip}.so")
    if simulator.exists():
        (folder / "libcmodel.so").symlink_to(simulator)
    run([sys.executable, str(Path(__file__).resolve().with_name("record.py")), str(model)], folder)
    runs = [json.loads((folder / "run.json").read_text())]
    case = {"chip": chip, "model": model.name, "origin": "tools/cpu_layer_cases", "runs": runs}
    model.with_name("case.json").write_text(json.dumps(case) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("groups", nargs="*", help=f"some of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--variants", type=int, default=2, help="how many random settings of each layer")
    arguments = parser.parse_args()
    for name in arguments.groups or GROUPS:
        chip, make = GROUPS[name]
        dice = Dice(arguments.seed)
        layers = [layer for _ in range(arguments.variants) for layer in make(dice)]
        case = arguments.out.resolve() / chip / name
        case.mkdir(parents=True, exist_ok=True)
        model = case / ("model.cvimodel" if chip.startswith("cv") else "model.bmodel")
        with tempfile.TemporaryDirectory() as folder:
            compile_model(layers, chip, model, Path(folder))
            record(model, chip, Path(folder))
        print(f"{case}: {len(layers)} layers")


main()
