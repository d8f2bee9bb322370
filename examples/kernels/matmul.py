"""Multiply two int8 matrices, a tile of the result at a time: python matmul.py cv181x"""

import sys

import numpy as np

import tpuhal
from tpuhal.builder import Builder, Kernel, grid
from tpuhal.hal import Device
from tpuhal.numerics import DType

SHIFT = 10


def build(device: Device, rows: int, depth: int, columns: int) -> Kernel:
    builder = Builder(device)
    left = builder.input("left", DType.I8, (rows, depth))
    right = builder.input("right", DType.I8, (depth, columns))
    product = builder.output("product", DType.I8, (rows, columns))
    # A tile's columns fill one vector in every lane. Each strip of `right` is loaded only once.
    tile_columns = device.chip.lanes * device.chip.vector_bytes
    for (across,) in grid([columns], [min(tile_columns, 256)]):
        with builder.scope():
            strip = builder.matrix(DType.I8, *right[:, across].shape)
            builder.load(strip, right[:, across])
            for (down,) in grid([rows], [32]):
                with builder.scope():
                    band = builder.matrix(DType.I8, *left[down].shape)
                    tile = builder.matrix(DType.I8, band.rows, strip.columns)
                    builder.load(band, left[down])
                    builder.matmul(tile, band, strip, shift=SHIFT)
                    builder.store(product[down, across], tile)
    return builder.build()


def reference(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    exact = left.astype(np.int32) @ right.astype(np.int32)
    return np.asarray(np.clip(exact + (1 << SHIFT - 1) >> SHIFT, -128, 127), np.int8)


def main(chip: str = "cv183x") -> None:
    generator = np.random.default_rng(0)
    left, right = (generator.integers(-128, 128, shape, np.int8) for shape in ((200, 500), (500, 600)))
    with tpuhal.open_device(f"{chip}-sim") as device, build(device, 200, 500, 600).load(device) as kernel:
        product = kernel.run({"left": left, "right": right})["product"]
    wrong = np.count_nonzero(product != reference(left, right))
    print(f"{wrong} of {product.size:,} results differ from numpy's")


if __name__ == "__main__":
    main(*sys.argv[1:])
