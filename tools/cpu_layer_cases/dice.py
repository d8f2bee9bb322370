"""Random shapes and values. Many are coarse, so that ties occur as they do after a TPU routine."""

from typing import Any, TypeVar

import numpy as np
from graphs import Array, Shape

T = TypeVar("T")


class Dice:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices: T) -> T:
        return choices[self.rng.integers(len(choices))]

    def number(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def shape(self, rank: int = 4, high: int = 5) -> list[int]:
        return [self.number(1, 2), *(self.number(2, high) for _ in range(rank - 1))]

    def normal(self, *shape: int, spread: float = 1) -> Array:
        return (self.rng.standard_normal(shape) * spread).astype(np.float32)

    def coarse(self, *shape: int, spread: float = 1) -> Array:
        return np.round(self.normal(*shape, spread=spread) * 8) / np.float32(8)

    def scores(self, *shape: int) -> Array:
        return self.integers(shape, 0, 32, np.float32) / np.float32(32)

    def integers(self, shape: Shape, low: int, high: Any, dtype: type = np.int32) -> Array:
        return self.rng.integers(low, high, shape).astype(dtype)

    def boxes(self, count: int, extent: float) -> Array:
        corner = self.rng.uniform(-0.1, 0.7, (count, 2))
        size = self.rng.uniform(0.1, 0.6, (count, 2))
        return (np.hstack([corner, corner + size]) * extent).astype(np.float32)

    def rois(self, count: int, images: int, extent: float) -> Array:
        return np.hstack([self.integers((count, 1), 0, images, np.float32), self.boxes(count, extent)])
