#!/usr/bin/env python3
"""Time a hand-written kernel beside numpy, and see how the cost grows with its size. No vendor's tools."""

import runpy
import time
import tracemalloc
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

import tpuhal
from tpuhal.numerics import DType, to_float

ADD = runpy.run_path(str(Path(__file__).parents[1] / "examples/kernels/add.py"))


def seconds_of(function):
    """The best of three runs, after one to warm up."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def row(chip, batch):
    shape = (batch, *ADD["SHAPE"][1:])
    values = np.random.default_rng(0).standard_normal((2, *ADD["SHAPE"]), np.float32)
    a, b = np.repeat(to_float(values, DType.BF16), batch, axis=1)

    def build_and_run():
        with tpuhal.open_device(f"{chip}-sim") as device:
            kernel = ADD["build"](device, shape)
            with kernel.load(device) as loaded:
                return len(device.engine.decode(kernel.program)), loaded.run({"a": a, "b": b})["sum"]

    ours, numpys = seconds_of(build_and_run), seconds_of(lambda: a + b)
    tracemalloc.start()
    commands, total = build_and_run()
    megabytes = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    assert np.array_equal(total, a + b)
    return chip, str(batch), str(commands), f"{ours:.2f}", f"{ours / numpys:.1f}", f"{megabytes:.0f}"


def main():
    table = Table("Chip", "Batch", "Commands", "Build and run, s", "Over numpy's", "Heap MB")
    for batch in (1, 10):
        table.add_row(*row("cv183x", batch))
    Console().print(table)


if __name__ == "__main__":
    main()
