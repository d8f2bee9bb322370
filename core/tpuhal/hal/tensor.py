"""Tensors that live in a device's memory."""

import math
import operator
from collections.abc import Sequence
from contextlib import suppress

import attrs
import numpy as np

from tpuhal.errors import InputError
from tpuhal.hal.memory import Buffer, Memory
from tpuhal.numerics import Array, DType
from tpuhal.numerics.conversions import unpack_nibbles
from tpuhal.numerics.sizes import round_up


def as_shape(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sizes)


@attrs.frozen
class DeviceTensor:
    """A tensor at the start of a buffer, in row-major order.

    With an `interleave` of 2 or 4, the 2N or 4N store mode, that many batch items lie together, element by
    element. They fill 32 bits, so 2N is for 16-bit types and 4N for 8-bit ones.
    """

    buffer: Buffer
    dtype: DType
    shape: tuple[int, ...] = attrs.field(converter=as_shape)
    interleave: int = attrs.field(default=1, kw_only=True)

    @classmethod
    def allocate(
        cls, memory: Memory, dtype: DType, shape: Sequence[int], *, interleave: int = 1
    ) -> "DeviceTensor":
        """A tensor in a new buffer, which is the caller's to free."""
        if not isinstance(dtype, DType):
            raise InputError(f"a device tensor's type is a tpuhal.numerics.DType, not {dtype!r}")
        size = cls.size_of(dtype, _checked_extents(shape), interleave=interleave)
        return cls(memory.allocate(size or 1), dtype, shape, interleave=interleave)

    @staticmethod
    def size_of(dtype: DType, shape: Sequence[int], *, interleave: int = 1) -> int:
        """The bytes that such a tensor takes."""
        if interleave == 1:
            return dtype.nbytes(math.prod(shape))
        if interleave not in (2, 4) or dtype.bits * interleave != 32 or not shape:
            raise InputError(
                f"{dtype}{list(shape)} cannot be stored as {interleave}N: "
                "use 1N, 2N for 16-bit batches, or 4N for 8-bit batches"
            )
        return dtype.nbytes(round_up(shape[0], interleave) * math.prod(shape[1:]))

    @property
    def nbytes(self) -> int:
        if self.interleave == 1:  # Every launch asks dozens of times.
            return (math.prod(self.shape) * self.dtype.bits + 7) // 8
        return self.size_of(self.dtype, self.shape, interleave=self.interleave)

    @property
    def _groups(self) -> int:
        return -(-self.shape[0] // self.interleave)

    def __getitem__(self, rows: int | slice) -> "DeviceTensor":
        """An item, or a plain slice, of the first axis. It shares this tensor's memory."""
        row_bits = math.prod(self.shape[1:]) * self.dtype.bits
        if not self.shape or self.interleave != 1 or row_bits % 8:
            raise InputError("only a 1N tensor whose rows are whole bytes can be cut")
        start, stop = _bounds(rows, self.shape[0])
        shape = (stop - start, *self.shape[1:]) if isinstance(rows, slice) else self.shape[1:]
        return DeviceTensor(self.buffer[start * row_bits // 8 : stop * row_bits // 8], self.dtype, shape)

    def reshape(self, shape: Sequence[int]) -> "DeviceTensor":
        """The start of the same buffer, under another shape."""
        tensor = DeviceTensor(self.buffer, self.dtype, _checked_extents(shape), interleave=self.interleave)
        if tensor.nbytes > self.buffer.size:
            raise InputError(f"{self.dtype}{list(shape)} does not fit a buffer of {self.buffer.size:,} bytes")
        return tensor

    def numpy(self) -> Array:
        """A copy on the host. Each 4-bit element takes a byte there."""
        values = self.buffer.memory.read(self.buffer[: self.nbytes]).view(self.dtype.numpy)
        if self.dtype.bits < 8:
            values = unpack_nibbles(values, math.prod(self.shape))
        elif self.interleave != 1:
            item = math.prod(self.shape[1:])
            values = values.reshape(self._groups, item, self.interleave).swapaxes(1, 2).ravel()
            values = values[: self.shape[0] * item]
        return values.reshape(self.shape)

    def write(self, values: Array) -> None:
        """Store an array of this type and element count. To write at an offset, cut the tensor first."""
        count = math.prod(self.shape)
        if not isinstance(values, np.ndarray):
            raise InputError(f"a device tensor is written from a numpy array, not {type(values).__name__}")
        if values.dtype.type is not self.dtype.numpy.type or values.size != count:
            raise InputError(
                f"cannot write {values.dtype}{list(values.shape)} to {self.dtype.numpy}{list(self.shape)}"
            )
        if self.dtype.bits < 8:
            halves = np.pad(values.ravel(), (0, count % 2)).view(np.uint8)
            values = halves[::2] & 15 | halves[1::2] << 4
        elif self.interleave != 1:
            padded = np.pad(values.ravel(), (0, self.nbytes // self.dtype.itemsize - count))
            values = padded.reshape(self._groups, self.interleave, math.prod(self.shape[1:])).swapaxes(1, 2)
        self.buffer.write(values)

    def free(self) -> None:
        self.buffer.free()


def _checked_extents(shape: Sequence[int]) -> tuple[int, ...]:
    with suppress(TypeError):
        extents = tuple(map(operator.index, shape))
        if min(extents, default=0) >= 0:
            return extents
    raise InputError(f"a shape is a list of integers from 0 up, not {shape!r}")


def _bounds(rows: int | slice, count: int) -> tuple[int, int]:
    """Unlike a list's, these bounds neither wrap nor shrink to fit, which would hide a cache's overflow."""
    with suppress(TypeError):
        cut = rows if isinstance(rows, slice) else slice(rows, rows + 1)
        start, stop = operator.index(cut.start or 0), operator.index(count if cut.stop is None else cut.stop)
        if cut.step in (None, 1) and 0 <= start <= stop <= count:
            return start, stop
    raise InputError(f"cannot take {rows!r} of {count} rows; count from 0, with no step")
