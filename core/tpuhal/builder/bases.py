"""The global tensors of a kernel, and how much of each base register's buffer they reach."""

import itertools
from collections.abc import Sequence

from tpuhal.errors import InputError
from tpuhal.hal import CommandEngine, GlobalTensor
from tpuhal.hal.kernel_tensors import checked_shape
from tpuhal.numerics import Array, DType
from tpuhal.numerics.sizes import dense_strides

# These are the registers that compiled models keep their weights, and their inputs and outputs, on.
CONSTANTS_BASE = 1
_FIRST_OWN_BASE = 3
ALIGNMENT = 64


def checked_type(dtype: DType) -> DType:
    if not isinstance(dtype, DType) or dtype.bits < 8:
        raise InputError(f"a kernel's tensor has a tpuhal.numerics.DType of 8 bits or more, not {dtype!r}")
    return dtype


class Bases:
    def __init__(self, engine: CommandEngine) -> None:
        self._engine = engine
        self.sizes: dict[int, int] = {}
        self.constants = bytearray()

    def describe(
        self, dtype: DType, shape: Sequence[int], base: int | None, offset: int, strides: Sequence[int] | None
    ) -> GlobalTensor:
        if base is None:
            base = next(index for index in itertools.count(_FIRST_OWN_BASE) if index not in self.sizes)
        if not all(isinstance(number, int) and number >= 0 for number in (base, offset)):
            raise InputError(f"a base and an offset are integers from 0 up, not {base!r} and {offset!r}")
        if offset % checked_type(dtype).itemsize:
            raise InputError(f"offset {offset} is not on a boundary of {dtype}")
        if base == CONSTANTS_BASE and self.constants:
            raise InputError(f"base {base} holds this kernel's constants; use another")
        shape = checked_shape(shape)
        steps = dense_strides(shape) if strides is None else tuple(strides)
        if (
            len(steps) != len(shape)
            or steps[-1] != 1
            or not all(isinstance(s, int) and s >= 0 for s in steps)
        ):
            raise InputError(
                f"{list(shape)} needs {len(shape)} strides from 0 up that end in 1, not {strides!r}"
            )
        self._engine.region_address(base)  # Refuses a register that the chip lacks.
        return self._cover(GlobalTensor(dtype=dtype, shape=shape, strides=steps, base=base, offset=offset))

    def constant(self, values: Array) -> GlobalTensor:
        if CONSTANTS_BASE in self.sizes and not self.constants:
            raise InputError(f"constants lie on base {CONSTANTS_BASE}, which another tensor is using")
        dtype, shape = DType.of(values.dtype), checked_shape(values.shape)
        self.constants += bytes(-len(self.constants) % ALIGNMENT)
        offset = len(self.constants)
        self.constants += values.tobytes()
        return self._cover(
            GlobalTensor(
                dtype=dtype, shape=shape, strides=dense_strides(shape), base=CONSTANTS_BASE, offset=offset
            )
        )

    def check(self, tensor: GlobalTensor) -> GlobalTensor:
        if not isinstance(tensor, GlobalTensor):
            raise InputError(f"expected a global tensor, not {type(tensor).__name__}")
        if tensor.end > self.sizes.get(tensor.base, 0):
            raise InputError(f"the global tensor {tensor} is not part of one that this builder described")
        return tensor

    def _cover(self, tensor: GlobalTensor) -> GlobalTensor:
        self.sizes[tensor.base] = max(self.sizes.get(tensor.base, 0), tensor.end)
        return tensor
