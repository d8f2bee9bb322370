#!/usr/bin/env python3
"""Time tpuhal beside the vendor's simulator, its layer interpreter and ONNX Runtime. Use an idle machine.

FOLDER holds NET.onnx and NET_in.npz for each network, and calibration inputs under NET_cal/. Models that
are missing are compiled into it. TPUC_ROOT names the tpu_mlir folder of the vendor's wheel.
Each contestant runs alone, in a process of its own.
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
from networks import NETWORKS, compile_missing
from rich.console import Console
from rich.table import Table
from vendor import vendor_environment, vendor_python

HERE = Path(__file__).resolve().parent
TPUHAL = [sys.executable, "-m", "tpuhal_cli"]


def contest(name, model, inputs, runs, *, python=sys.executable, env=None):
    """One contestant's seconds, peak megabytes and outputs."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [python, HERE / "contestants.py", name, model, inputs, str(runs), "result.npz"]
        subprocess.run(command, cwd=scratch, env=env, check=True, capture_output=True)
        with np.load(Path(scratch, "result.npz")) as result:
            return float(result["seconds"]), float(result["megabytes"]), result["outputs"].tobytes()


def time_networks(folder, networks, targets):
    table = Table(
        "Network", "Chip", "Target", "tpuhal ms", "MB", "Simulator s", "Ratio", "Interpreter", "ORT"
    )
    for network in networks:
        compile_missing(folder, network)
        model, inputs = folder / network.model, folder / network.inputs
        with vendor_environment(network.chip) as env:
            vendor = {"python": vendor_python(), "env": env}
            simulator, _, wanted = contest("simulator", model, inputs, 1, **vendor)
            interpreter = None
            if network.mode == "INT8":
                interpreter, _, _ = contest("interpreter", folder / network.mlir, inputs, 3, **vendor)
        floats, _, _ = contest("onnxruntime", folder / network.onnx, inputs, 20)
        for target in targets:
            ours, megabytes, got = contest(
                "tpuhal", model, inputs, 20, env=os.environ | {"TPUHAL_TARGET": target}
            )
            if got != wanted:
                sys.exit(f"{network.model}: tpuhal's outputs differ from the simulator's")
            table.add_row(
                network.label,
                network.chip,
                target,
                f"{ours * 1e3:.1f}",
                f"{megabytes:.0f}",
                f"{simulator:.2f}",
                f"{simulator / ours:.0f}",
                f"{interpreter / ours:.1f}" if interpreter else "",
                f"{floats / ours:.2f}",
            )
    table.caption = "Ratio, Interpreter and ORT are that peer's time over tpuhal's."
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
    arguments = parser.parse_args()
    os.environ["TPUHAL_THREADS"] = os.environ["OMP_NUM_THREADS"] = arguments.threads

    console = Console(width=120)
    networks = [network for network in NETWORKS if arguments.k in network.model]
    console.print(time_networks(arguments.folder, networks, arguments.targets))
    if not arguments.k:
        console.print(time_processes(arguments.folder))


if __name__ == "__main__":
    main()
