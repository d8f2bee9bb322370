"""Add two bf16 tensors that are far larger than local memory: python add.py cv183x"""

import sys
from collections.abc import Sequence

import numpy as np

import tpuhal
from tpuhal.builder import Builder, Kernel
from tpuhal.hal import Device
from tpuhal.numerics import DType, to_float

SHAPE = (1, 3, 1600, 2500)


def build(device: Device, shape: Sequence[int] = SHAPE) -> Kernel:
    builder = Builder(device)
    a, b = builder.input("a", DType.BF16, shape), builder.input("b", DType.BF16, shape)
    total = builder.output("sum", DType.BF16, shape)
    for a_part, b_part, total_part in builder.tiles(a, b, total):
        with builder.scope():
            left, right, result = (builder.tensor(DType.BF16, a_part.shape) for _ in range(3))
            builder.load(left, a_part)
            builder.load(right, b_part)
            builder.add(result, left, right)
            builder.store(total_part, result)
    return builder.build()


def main(chip: str = "cv183x") -> None:
    a, b = to_float(np.random.default_rng(0).standard_normal((2, *SHAPE), np.float32), DType.BF16)
    with tpuhal.open_device(f"{chip}-sim") as device, build(device).load(device) as kernel:
        total = kernel.run({"a": a, "b": b})["sum"]
    print(f"{np.count_nonzero(total != a + b)} of {total.size:,} sums differ from numpy's")


if __name__ == "__main__":
    main(*sys.argv[1:])
