#!/usr/bin/env python3
"""Classify a handwritten digit on a simulated TPU."""

import argparse
from pathlib import Path

import numpy as np

import tpuhal

HERE = Path(__file__).resolve().parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, default=HERE / "digits.bmodel")
    parser.add_argument("sample", nargs="?", type=Path, default=HERE / "sample.npz")
    arguments = parser.parse_args()

    with tpuhal.load(arguments.model) as model:
        (scores,) = model.run(dict(np.load(arguments.sample)), dequantize=True).values()
    print(scores.argmax())


if __name__ == "__main__":
    main()
