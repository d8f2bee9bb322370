"""How alike two tensors are, by the measures of the vendor's `npz_tool compare`."""

import attrs
import numpy as np

from tpuhal.numerics import Array


@attrs.frozen
class Similarity:
    """Both measures are 1 for equal tensors. `euclidean` is 1 - |a - b| / |(a + b) / 2|, and at least -1."""

    cosine: float
    euclidean: float
    max_error: float

    def reaches(self, tolerance: tuple[float, float]) -> bool:
        if min(tolerance) == 1:  # A tiny difference may round away in the measures.
            return self.max_error == 0
        return self.cosine >= tolerance[0] and self.euclidean >= tolerance[1]

    def __str__(self) -> str:
        return f"cosine {self.cosine:.6f}, Euclidean {self.euclidean:.6f}"


def as_floats(values: Array) -> Array:
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN.
        return values.astype(np.float64).ravel()


def similarity(actual: Array, expected: Array) -> Similarity:
    """Of two arrays of one size. Infinities and NaNs that the other array lacks make them unlike."""
    first, second = as_floats(actual), as_floats(expected)
    if np.array_equal(first, second, equal_nan=True):
        return Similarity(1.0, 1.0, 0.0)
    finite = np.isfinite(first) & np.isfinite(second)
    if not np.array_equal(first[~finite], second[~finite], equal_nan=True):
        return Similarity(0.0, 0.0, float("inf"))
    largest = max(np.abs(first[finite]).max(), np.abs(second[finite]).max())
    first, second = first[finite] / largest, second[finite] / largest
    lengths = float(np.linalg.norm(first) * np.linalg.norm(second))
    distance, middle = float(np.linalg.norm(first - second)), float(np.linalg.norm(first + second)) / 2
    return Similarity(
        cosine=min(float(first @ second) / lengths, 1.0) if lengths else 0.0,
        euclidean=max(1 - distance / middle, -1.0) if middle else -1.0,
        max_error=float(np.abs(first - second).max()) * float(largest),
    )
