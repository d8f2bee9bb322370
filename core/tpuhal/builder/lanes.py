"""The allocator of local memory. Every tensor takes the same range of bytes in each lane."""

from collections.abc import Iterator

from tpuhal.errors import InputError, OutOfMemoryError
from tpuhal.hal import Chip, LocalTensor
from tpuhal.hal.kernel_tensors import Shape
from tpuhal.numerics import DType
from tpuhal.numerics.sizes import round_up


class Lanes:
    """First fit, so a kernel's addresses depend only on the order of its calls."""

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.live: set[LocalTensor] = set()

    @property
    def largest_gap(self) -> int:
        return max(size for _, size in self._gaps())

    def allocate(self, dtype: DType, shape: Shape, *, compact: bool = False) -> LocalTensor:
        chip, (n, c, h, w) = self.chip, shape
        channel = h * w if compact else round_up(h * w * dtype.itemsize, chip.vector_bytes) // dtype.itemsize
        batch = -(-c // chip.lanes) * channel
        size = round_up(n * batch * dtype.itemsize, chip.vector_bytes)
        address = next((start for start, room in self._gaps() if room >= size), None)
        if address is None:
            used = sum(tensor.size for tensor in self.live)
            raise OutOfMemoryError(
                f"out of local memory: {dtype}{list(shape)} needs {size:,} bytes in each lane, but the "
                f"largest free block has {self.largest_gap:,} ({used:,} of {chip.lane_bytes:,} are in use)"
            )
        tensor = LocalTensor(
            dtype=dtype, shape=shape, strides=(batch, channel, w, 1), address=address, size=size
        )
        self.live.add(tensor)
        return tensor

    def check(self, tensor: LocalTensor) -> None:
        if not isinstance(tensor, LocalTensor):
            raise InputError(f"expected a local tensor, not {type(tensor).__name__}")
        if tensor not in self.live:
            raise InputError(f"the local tensor {tensor} has been freed, or belongs to another builder")

    def free(self, tensor: LocalTensor) -> None:
        self.check(tensor)
        self.live.remove(tensor)

    def _gaps(self) -> Iterator[tuple[int, int]]:
        start = 0
        for tensor in sorted(self.live, key=lambda tensor: tensor.address):
            yield start, tensor.address - start
            start = tensor.address + tensor.size
        yield start, self.chip.lane_bytes - start
