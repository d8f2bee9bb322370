#!/usr/bin/env python3
"""Time tpuhal beside the vendor's simulator, its layer interpreter and ONNX Runtime. Use an idle machine.

What FOLDER lacks is exported and compiled into it. To time a trained network, put NET.onnx and NET_in.npz
there, and calibration inputs under NET_cal/. TPUC_ROOT names the tpu_mlir folder of the vendor's wheel.
Each contestant runs alone, in a process of its own, and gives the median of its runs.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from networks import NETWORKS, STARTED, compile_missing
from rich.console import Console
from rich.table import Table
from vendor import vendor_environment, vendor_python

HERE = Path(__file__).resolve().parent
ROUNDS = 3
TPUHAL = [sys.executable, "-m", "tpuhal_cli"]


def contest(name, model, inputs, runs, *, python=sys.executable, env=None):
    """One contestant's seconds, peak megabytes and outputs."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [python, HERE / "contestants.py", name, model, inputs, str(runs), "result.npz"]
        subprocess.run(command, cwd=scratch, env=env, check=True, capture_output=True)
        with np.load(Path(scratch, "result.npz")) as result:
            return float(result["seconds"]), float(result["megabytes"]), result["outputs"].tobytes()


def time_networks(folder, networks, targets, *, with_vendor):
    table = Table(
        "Network", "Chip", "Target", "tpuhal ms", "MB", "ORT", "With a NaN", "Simulator", "Interpreter"
    )
    for network in networks:
        compile_missing(folder, network)
        model, inputs = folder / network.model, folder / network.inputs
        simulator = interpreter = wanted = None
        with vendor_environment(network.chip) as env:
            vendor = {"python": vendor_python(), "env": env}
            if with_vendor:
                simulator, _, wanted = contest("simulator", model, inputs, 1, **vendor)
            if with_vendor and network.mode == "INT8":
                interpreter, _, _ = contest("interpreter", folder / network.mlir, inputs, 3, **vendor)
        for target in targets:
            env = os.environ | {"TPUHAL_TARGET": target}
            contest("tpuhal", model, inputs, 1, env=env)  # Fills the cache.
            # A shared machine slows down for seconds at a time, so the two take turns and keep their best.
            pair = ("tpuhal", model), ("onnxruntime", folder / network.onnx)
            rounds = [[contest(*each, inputs, 12, env=env) for each in pair] for _ in range(ROUNDS)]
            (ours, megabytes, got), (floats, _, _) = map(min, zip(*rounds, strict=True))
            if got != (wanted or got):
                sys.exit(f"{network.model}: tpuhal's outputs differ from the simulator's")
            takes_floats = network.mode != "INT8" and network.name != "minilm"
            with_nan = contest("tpuhal_with_a_nan", model, inputs, 5, env=env)[0] if takes_floats else None
            ratios = (
                floats / ours,
                with_nan and ours / with_nan,
                *(t and t / ours for t in (simulator, interpreter)),
            )
            cells = f"{ours * 1e3:.1f}", f"{megabytes:.0f}", *(f"{r:.3g}" if r else "" for r in ratios)
            table.add_row(network.label, network.chip, target, *cells)
    table.caption = (
        "A peer's column is its time over tpuhal's. With a NaN: the usual time over that with one."
    )
    return table


def time_starts(folder, networks):
    table = Table("A new process loads and runs once", "Chip", "tpuhal s", "ORT s", "Ratio")
    for network in networks:
        compile_missing(folder, network)
        commands = [
            [sys.executable, HERE / "contestants.py", name, folder / model, folder / network.inputs]
            for name, model in (("tpuhal", network.model), ("onnxruntime", network.onnx))
        ]
        rounds = [[seconds_of(command, 1) for command in commands] for _ in range(16)]
        ours, theirs = np.median(rounds[1:], axis=0)
        table.add_row(network.label, network.chip, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}")
    return table


def seconds_of(command, runs=3, **options):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, **options)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_processes(folder):
    network = NETWORKS[0]
    compile_missing(folder, network)
    table = Table("A new process", "Seconds")
    with tempfile.TemporaryDirectory() as scratch, vendor_environment(network.chip) as env:
        # model_runner writes beside its model.
        job = ["--model", shutil.copy(folder / network.model, scratch), "--input", folder / network.inputs]
        job += ["--output", Path(scratch, "out.npz")]
        ours = os.environ | {"TPUHAL_CACHE": scratch}
        rows = {
            "import tpuhal": seconds_of([sys.executable, "-c", "import tpuhal"]),
            "tpuhal --help": seconds_of([*TPUHAL, "--help"]),
            "tpuhal run, empty cache": seconds_of([*TPUHAL, "run", *job], 1, env=ours),
            "tpuhal run, warm cache": seconds_of([*TPUHAL, "run", *job], env=ours),
            "model_runner": seconds_of(["model_runner", *job], env=env, cwd=scratch),
        }
    for label, seconds in rows.items():
        table.add_row(label, f"{seconds:.2f}")
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("-k", default="", help="only models whose file name contains this")
    parser.add_argument("--threads", default="2", help="for tpuhal, the interpreter and ONNX Runtime")
    parser.add_argument("--targets", nargs="+", default=["host"], choices=["host", "avx2", "generic"])
    parser.add_argument("--quick", action="store_true", help="leave out the vendor's slow contestants")
    arguments = parser.parse_args()
    # pip compiles what it installs, so a source tree must be allowed to keep its bytecode too.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["TPUHAL_THREADS"] = os.environ["OMP_NUM_THREADS"] = arguments.threads

    console = Console(width=120)
    networks = [network for network in NETWORKS if arguments.k in network.model]
    console.print(
        time_networks(arguments.folder, networks, arguments.targets, with_vendor=not arguments.quick)
    )
    console.print(time_starts(arguments.folder, [network for network in networks if network in STARTED]))
    if not (arguments.k or arguments.quick):
        console.print(time_processes(arguments.folder))


if __name__ == "__main__":
    main()
