"""What the tests share."""

from collections.abc import Sequence

import numpy as np

from tpuhal.builder import Builder, Kernel
from tpuhal.hal import Device
from tpuhal.numerics import Array, DType

FEATURES = (
    "kernels",
    "arithmetic",
    "matmul",
    "convolution",
    "pooling",
    "look_up",
    "local_memory",
    "observers",
    "models",
)
"""What `Backend.lacks` may name."""

SHAPE = (1, 3, 2, 5)


def noise(dtype: DType, shape: Sequence[int], seed: int = 0) -> Array:
    """Any bits at all."""
    size = (*shape[:-1], shape[-1] * dtype.itemsize)
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8).view(dtype.numpy)


def small(dtype: DType, shape: Sequence[int], seed: int = 0) -> Array:
    """Whole numbers from 1 to 3, whose short sums and products every type holds exactly."""
    return np.random.default_rng(seed).integers(1, 4, shape).astype(dtype.numpy)


def copying(device: Device) -> Kernel:
    """The bytes of `x` go to `y` by way of local memory."""
    builder = Builder(device)
    local = builder.tensor(DType.U8, SHAPE)
    builder.load(local, builder.input("x", DType.U8, SHAPE))
    builder.store(builder.output("y", DType.U8, SHAPE), local)
    return builder.build()
