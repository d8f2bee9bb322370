"""Layers that a model leaves to the host."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from tpuhal.hal.tensor import as_shape
from tpuhal.numerics import Array, DType


@attrs.frozen
class TensorType:
    """What a model declares for a tensor. A dynamic tensor's `shape` is its largest."""

    dtype: DType
    shape: tuple[int, ...] = attrs.field(converter=as_shape)
    scale: float = 1.0
    zero_point: int = 0


@attrs.frozen(kw_only=True)
class CpuCall:
    """One call of a CPU layer. `inputs` are in the layer's order, constants among them.

    A cvimodel names its `parameters`; a bmodel holds a C struct, `raw_parameters`. Both are untrusted.
    """

    inputs: tuple[Array, ...]
    outputs: tuple[TensorType, ...]
    input_names: tuple[str, ...] = ()
    parameters: Mapping[str, Any] = attrs.field(factory=dict)
    raw_parameters: bytes = b""


CpuLayer = Callable[[CpuCall], Sequence[Array]]
"""Returns an array per output, of the declared type and no more than the declared size."""
