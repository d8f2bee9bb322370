"""A bf16 sigmoid from tables of values and slopes: python sigmoid.py bm1684x"""

import sys
from collections.abc import Sequence

import numpy as np

import tpuhal
from tpuhal.builder import Builder, Kernel
from tpuhal.hal import Device
from tpuhal.numerics import DType, to_float

STEPS_PER_UNIT = 16
LARGEST_ERROR = 0.004
"""For every finite input. It is about the distance between two bf16 values just below 1."""


def reference(x: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(x.astype(np.float64) / 2)) / 2)


def build(device: Device, shape: Sequence[int]) -> Kernel:
    builder = Builder(device)
    x, y = builder.input("x", DType.BF16, shape), builder.output("y", DType.BF16, shape)
    steps = np.arange(256).astype(np.int8)  # 0 to 127, then -128 to -1
    values = reference(steps / STEPS_PER_UNIT)
    slopes = values * (1 - values) / STEPS_PER_UNIT
    step_table, value_table, slope_table = (
        builder.table(to_float(t, DType.BF16)) for t in (steps, values, slopes)
    )
    for x_part, y_part in builder.tiles(x, y, spare=1):
        with builder.scope():
            place, rest, found = (builder.tensor(DType.BF16, x_part.shape) for _ in range(3))
            builder.load(place, x_part)
            builder.maximum(place, place, -128 / STEPS_PER_UNIT)
            builder.minimum(place, place, 127 / STEPS_PER_UNIT)
            builder.multiply(place, place, STEPS_PER_UNIT)
            builder.look_up(found, place, step_table)
            builder.subtract(rest, place, found)
            builder.look_up(found, place, slope_table)
            builder.multiply(rest, rest, found)
            builder.look_up(found, place, value_table)
            builder.add(found, found, rest)
            builder.store(y_part, found)
    return builder.build()


def every_finite_bf16() -> np.ndarray:
    words = np.arange(1 << 16, dtype=np.uint16)
    return np.asarray(words[words & 0x7F80 != 0x7F80]).view(DType.BF16.numpy)


def main(chip: str = "cv183x") -> None:
    x = every_finite_bf16()
    with tpuhal.open_device(f"{chip}-sim") as device, build(device, x.shape).load(device) as kernel:
        y = kernel.run({"x": x})["y"]
    print(
        f"the largest error over {x.size:,} inputs is {np.abs(y.astype(np.float64) - reference(x)).max():.5f}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
