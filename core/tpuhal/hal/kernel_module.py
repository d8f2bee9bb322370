"""The kernel module: the functions that a chip's firmware offers to the runtime."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from tpuhal.errors import UnsupportedError
from tpuhal.hal.addresses import AddressMap
from tpuhal.hal.engine import Executable
from tpuhal.hal.memory import Buffer
from tpuhal.hal.observer import Observer
from tpuhal.numerics import Array, DType

if TYPE_CHECKING:
    from tpuhal.hal.device import Device


@attrs.frozen
class DeviceTensor:
    """A tensor at the start of a buffer, in row-major order."""

    buffer: Buffer
    dtype: DType
    shape: tuple[int, ...] = attrs.field(converter=tuple)

    @property
    def nbytes(self) -> int:
        return self.dtype.nbytes(math.prod(self.shape))

    def numpy(self) -> Array:
        """A copy on the host. 4-bit tensors come as flat packed bytes."""
        values = self.buffer.memory.read(self.buffer[: self.nbytes]).view(self.dtype.numpy)
        return values if self.dtype.bits < 8 else values.reshape(self.shape)


@attrs.frozen
class Transfer:
    """A tensor that the caller holds in `user` and the commands expect in `compiled`."""

    user: Buffer
    compiled: Buffer


@attrs.frozen(kw_only=True)
class StaticLaunch:
    """`code` holds the converted program's streams in device memory, in their order; None for an empty one."""

    executable: Executable
    code: tuple[Buffer | None, ...] = ()
    inputs: tuple[Transfer, ...] = ()
    outputs: tuple[Transfer, ...] = ()


@attrs.frozen(kw_only=True)
class DynamicLaunch:
    """Layer-level IR, and tensors in the subnet's order. Outputs have their largest shapes.

    A weight's address in the IR, plus `weight_offset`, is a compiled address.
    """

    ir: bytes = attrs.field(repr=False)
    inputs: tuple[DeviceTensor, ...]
    outputs: tuple[DeviceTensor, ...]
    regions: AddressMap
    cores: tuple[int, ...] = (0,)
    weight_offset: int = 0


class KernelModule:
    """These defaults suit a simulator, which never runs a model's embedded firmware. The caller holds the cores."""

    static_function = "launch_static"
    dynamic_function = "launch_dynamic"

    def __init__(self, device: "Device") -> None:
        self.device = device

    def launch_static(self, launch: StaticLaunch, *, observers: Sequence[Observer] = ()) -> None:
        for tensor in launch.inputs:
            self.move(tensor.compiled, tensor.user)
        self.device.engine.execute(launch.executable, observers=observers)
        for tensor in launch.outputs:
            self.move(tensor.user, tensor.compiled)

    def check_dynamic(self, ir: bytes, inputs: int, outputs: int) -> None:
        """Raise the error that names a part of the IR that cannot run, without running it."""
        raise UnsupportedError(f"this {self.device.chip.name} backend cannot run dynamic subnets")

    def describe_dynamic(self, ir: bytes, inputs: int, outputs: int) -> str:
        """The IR as readable text."""
        raise UnsupportedError(f"this {self.device.chip.name} backend cannot read dynamic subnets")

    def launch_dynamic(self, launch: DynamicLaunch) -> list[tuple[int, ...]]:
        """Run the IR, and return the real shapes of its outputs."""
        raise UnsupportedError(f"this {self.device.chip.name} backend cannot run dynamic subnets")

    def move(self, destination: Buffer, source: Buffer) -> None:
        if destination.address != source.address or destination.memory is not source.memory:
            self.device.memory.copy(destination, source)

    def close(self) -> None:
        """Unload the firmware."""
