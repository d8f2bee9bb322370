"""An assertion that shows where two tensors differ."""

import numpy as np
from numpy.typing import ArrayLike

from tpuhal.hal import DeviceTensor
from tpuhal.numerics import Array

_SHOWN = 8


def assert_tensors_equal(
    actual: ArrayLike | DeviceTensor, expected: ArrayLike | DeviceTensor, *, atol: float = 0, rtol: float = 0
) -> None:
    """Require one shape, one type and the same bits. With a tolerance, the types may differ.

    A value may then be `atol + rtol * abs(expected)` off, and any NaN matches any other.
    """
    __tracebackhide__ = True
    got, want = (
        each.numpy() if isinstance(each, DeviceTensor) else np.asarray(each) for each in (actual, expected)
    )
    exact = not (atol or rtol)
    if got.shape != want.shape or (exact and got.dtype != want.dtype):
        raise AssertionError(f"got {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}")
    if exact:
        wrong = _bits(got) != _bits(want)
    else:
        wrong = ~np.isclose(got.astype(np.float64), want.astype(np.float64), rtol, atol, equal_nan=True)
    if wrong.any():
        raise AssertionError(_report(got, want, np.argwhere(wrong)))


def _report(got: Array, want: Array, places: Array) -> str:
    """The box around the differences often names the tile, lane or row that went wrong."""
    box = ", ".join(f"{low}:{high + 1}" for low, high in zip(places.min(0), places.max(0), strict=True))
    lines = [f"{len(places):,} of {got.size:,} elements differ, all within [{box}] of {list(got.shape)}"]
    for place in map(tuple, places[:_SHOWN].tolist()):
        lines.append(f"  {list(place)}: got {_element(got, place)}, expected {_element(want, place)}")
    return "\n".join(lines + ["  ..."] * (len(places) > _SHOWN))


def _element(values: Array, place: tuple[int, ...]) -> str:
    if values.dtype.kind in "iub":
        return str(values[place])
    return f"{float(values[place]):.9g} ({int(_bits(values)[place]):#0{2 + 2 * values.itemsize}x})"


def _bits(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")
