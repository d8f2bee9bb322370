"""What all stages of one model have in common on one device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import attrs

from tpuhal.errors import DeviceError
from tpuhal.hal import Device, KernelModule
from tpuhal.isa import Program
from tpuhal.runtime.plan import Decoded
from tpuhal.runtime.shared_memory import SharedMemory


@attrs.frozen(kw_only=True, eq=False)
class DeviceContext:
    """One model's share of one device: its kernel module, its load options, and whether it is still open."""

    device: Device
    module: KernelModule
    shared: SharedMemory
    share_neurons: bool
    pool: object
    """What tells the model's own pool of neurons from others, or None for the device's."""
    resident_weights: bool
    max_iterations: int
    closed: threading.Event = attrs.field(factory=threading.Event)
    decoded: dict[Program, Decoded] = attrs.field(factory=dict)

    def check_open(self) -> None:
        if self.closed.is_set():
            raise DeviceError("the model is closed")
        if self.device.closed:
            raise DeviceError("the model's device is closed")

    @contextmanager
    def hold(self, cores: tuple[int, ...]) -> Iterator[None]:
        """Keep other threads off these cores, and off the neuron pool if the model uses it."""
        self.check_open()
        with self.device.hold(cores):
            self.check_open()
            if self.share_neurons:
                with self.shared.pool_lock:
                    yield
            else:
                yield

    def close(self) -> None:
        """Refuse new launches, and wait for those that are running."""
        self.closed.set()
        if not self.device.closed:
            with self.device.hold(range(self.device.chip.cores)):
                pass
