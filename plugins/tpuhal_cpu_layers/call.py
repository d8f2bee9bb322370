"""Checked access to a layer's untrusted parameters and tensors."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from tpuhal import FormatError, UnsupportedError, limits
from tpuhal.hal import CpuCall, TensorType
from tpuhal.numerics import Array, DType

T = TypeVar("T")
INT_MAX = (1 << 31) - 1


def _extent(shape: Sequence[int]) -> int:
    """The element count, were no axis empty: working arrays may lack the empty one."""
    return math.prod(max(size, 1) for size in shape)


@attrs.frozen
class Call:
    """One call of the layer `name`. Whatever it hands out has been checked, and its errors name the layer."""

    name: str
    given: CpuCall
    parameters: Mapping[str, Any]

    def __attrs_post_init__(self) -> None:
        self.require(bool(self.given.outputs), "has no output")
        for shape in (*(x.shape for x in self.given.inputs), *(x.shape for x in self.given.outputs)):
            self.require(min(shape, default=0) >= 0, "has a tensor of negative size")
            limits.check("the rank of a CPU layer's tensor", len(shape), limits.TENSOR_RANK)
            self.bound(shape)

    def malformed(self, problem: str) -> FormatError:
        return FormatError(f"CPU layer {self.name} {problem}")

    def unsupported(self, what: str, known: Collection[object]) -> UnsupportedError:
        return UnsupportedError(f"CPU layer {self.name} has no {what}; it has {', '.join(map(str, known))}")

    def require(self, condition: bool, problem: str) -> None:
        if not condition:
            raise self.malformed(problem)

    def bound(self, shape: Sequence[int]) -> None:
        limits.check(f"the size of a tensor of {self.name}", _extent(shape), limits.CPU_LAYER_ELEMENTS)

    def _parameter(self, key: str, kind: type[T], default: T | None) -> T:
        value = self.parameters.get(key, default)
        if value is None:
            raise self.malformed(f"lacks its parameter {key}")
        if not isinstance(value, kind):
            raise self.malformed(f"needs {kind.__name__} for {key}, not {type(value).__name__}")
        return value

    def integer(self, key: str, low: int = 0, high: int = INT_MAX, *, default: int | None = None) -> int:
        value = int(self._parameter(key, int, default))
        self.require(low <= value <= high, f"needs {key} from {low} to {high}, not {value}")
        return value

    def signed(self, key: str) -> int:
        return self.integer(key, -INT_MAX - 1)

    def real(self, key: str, *, default: float | None = None) -> np.float32:
        return np.float32(self._parameter(key, float, default))

    def flag(self, key: str, *, default: bool | None = None) -> bool:
        return bool(self._parameter(key, int, default))

    def text(self, key: str, *, default: str | None = None) -> str:
        return self._parameter(key, str, default)

    def choice(self, key: str, choices: Mapping[Any, T]) -> T:
        value = self._parameter(key, type(next(iter(choices))), None)
        if value not in choices:
            raise self.unsupported(f"{key} {value!r:.60}", choices)
        return choices[value]

    def numbers(self, key: str, kind: type[T]) -> tuple[T, ...]:
        values = self._parameter(key, tuple, None)
        self.require(all(isinstance(value, kind) for value in values), f"needs {kind.__name__}s for {key}")
        return values

    @property
    def input_count(self) -> int:
        return len(self.given.inputs)

    @property
    def output(self) -> TensorType:
        return self.given.outputs[0]

    def tensor(self, index: int, *, rank: int | None = None, empty: bool = False) -> Array:
        """An input in its own type, with at least one axis."""
        self.require(index < self.input_count, f"needs more inputs than {self.input_count}")
        x = np.ascontiguousarray(self.given.inputs[index])
        self.require(rank in (None, x.ndim), f"needs {rank} axes in input {index}, not {x.ndim}")
        self.require(empty or x.size > 0, f"needs values in input {index}, which is empty")
        return x

    def typed(self, index: int, *dtypes: DType, rank: int | None = None) -> Array:
        x = self.tensor(index, rank=rank)
        if all(x.dtype != dtype.numpy for dtype in dtypes):
            raise self.unsupported(f"form with {x.dtype} as input {index}", dtypes)
        return x

    def words(self, index: int, dtype: DType, *, rank: int | None = None, empty: bool = False) -> Array:
        """An input's bits as a 32-bit type: the vendor's layers never look at the declared one."""
        x = self.tensor(index, rank=rank, empty=empty)
        if x.itemsize != dtype.itemsize:
            raise self.unsupported(f"form with {x.dtype} as input {index}", [dtype])
        return x.view(dtype.numpy)

    def floats(self, index: int, *, rank: int | None = None, empty: bool = False) -> Array:
        return self.words(index, DType.F32, rank=rank, empty=empty)

    def feature_maps(self, *counts: int) -> list[Array]:
        """All inputs, which must be one of `counts` in number, and f32 with four axes."""
        wanted = " or ".join(map(str, counts))
        self.require(self.input_count in counts, f"needs {wanted} inputs, not {self.input_count}")
        return [self.floats(index, rank=4) for index in range(self.input_count)]

    def leading(self, x: Array, *shape: int) -> Array:
        """The first elements of a tensor in another shape, as a C pointer to it would give them."""
        self.bound(shape)
        count = math.prod(shape)
        self.require(count <= x.size, f"needs {list(shape)} values from an input of shape {list(x.shape)}")
        return x.reshape(x.size)[:count].reshape(shape)

    def reserve(self, *shape: int, output: int = 0) -> None:
        """Refuse a result that the declared output cannot hold, before it is made."""
        declared = self.given.outputs[output].shape
        if math.prod(shape) > math.prod(declared):
            raise self.malformed(f"gives {list(shape)}, too much for its output of {list(declared)}")
        self.bound(shape)

    def blank(self, *shape: int) -> Array:
        self.reserve(*shape)
        return np.zeros(shape, np.float32)
