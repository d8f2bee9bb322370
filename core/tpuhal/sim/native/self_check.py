"""Tries a target's product kernels against their definitions, before it is trusted with a model.

It is for instructions that a machine which tests tpuhal may lack. The verdict is kept beside the kernels.
"""

import logging
from collections.abc import Iterator
from functools import cache

import numpy as np

from tpuhal import disk_cache
from tpuhal.numerics import Array, DType
from tpuhal.sim.convolve import Convolve
from tpuhal.sim.expr import load
from tpuhal.sim.memories import host_view
from tpuhal.sim.native import compiler
from tpuhal.sim.native.target import Target
from tpuhal.sim.sums import AlternatingSum, GroupedSum, IntegerSum, Sum
from tpuhal.sim.window import Window

_log = logging.getLogger("tpuhal")
_FILTERS, _CHANNELS = 37, 96
_PASSED = b"passed"


@cache
def trusted(target: Target, fallback: Target) -> Target:
    """`target` if its kernels give the right bits, and else `fallback`."""
    name = "checked-" + compiler.digest(target, None)
    if disk_cache.read(disk_cache.KERNELS, name) == _PASSED:
        return target
    if not all(_agrees(op, result, target) for op, result in _samples()):
        _log.warning(
            "tpuhal: kernels for %s give wrong results, so slower ones are used; please report this",
            target.cpu,
        )
        return fallback
    disk_cache.write(disk_cache.KERNELS, name, _PASSED)
    return target


def _agrees(op: Convolve, result: Array, target: Target) -> bool:
    from tpuhal.sim.native.planner import Planner

    op.evaluate()
    wanted, planner = result.tobytes(), Planner(target, 1)
    result[...] = 0
    planner.bound_plan([planner.tasks(op)]).run(lambda number: op.evaluate(), lambda number: None)
    return result.tobytes() == wanted


def _samples() -> Iterator[tuple[Convolve, Array]]:
    """One product for each form of kernel. Integers span their type, where saturation would show."""
    random = np.random.default_rng(0)

    def draw(dtype: DType, *shape: int) -> Array:
        values = random.standard_normal(shape) if dtype.is_float else random.integers(0, 1 << 16, shape)
        return values.astype(dtype.numpy)

    forms: list[tuple[Sum, DType, DType, DType, int]] = [
        (IntegerSum(), DType.U8, DType.I8, DType.I32, 7),
        (IntegerSum(), DType.I8, DType.I8, DType.I32, 7),
        (IntegerSum(), DType.I16, DType.I16, DType.I32, 7),
        (AlternatingSum(), DType.F32, DType.F32, DType.F32, 7),
        (GroupedSum(), DType.BF16, DType.BF16, DType.F32, 7),
        (GroupedSum(), DType.BF16, DType.BF16, DType.F32, 1),
        (GroupedSum(), DType.BF16, DType.BF16, DType.BF16, 7),
    ]
    for rule, image, weights, stored, size in forms:
        result = np.zeros((1, _FILTERS, size, size), stored.numpy)
        product = Convolve(
            result=host_view(result),
            image=load(host_view(draw(image, 1, _CHANNELS, size, size))),
            weights=load(host_view(draw(weights, _FILTERS, _CHANNELS, 1, 1))),
            channels=_CHANNELS,
            window=Window(size=(size, size)),
            rule=rule,
            block=_CHANNELS,
        )
        yield product, result
