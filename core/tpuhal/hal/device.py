"""An open chip."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from tpuhal.errors import DeviceError, InputError, UnsupportedError
from tpuhal.hal.addresses import AddressMap, Binding
from tpuhal.hal.chip import Chip
from tpuhal.hal.compatibility import EngineInstructionSet
from tpuhal.hal.engine import CommandEngine, Executable, InstructionSetEngine
from tpuhal.hal.instruction_set import InstructionSet
from tpuhal.hal.kernel_module import KernelModule
from tpuhal.hal.memory import Buffer, Memory
from tpuhal.hal.steps import CommandObserver
from tpuhal.isa import Program
from tpuhal.locks import holding, new_lock
from tpuhal.numerics import Array

if TYPE_CHECKING:
    from tpuhal.hal.emitter import Emitter

_Self = TypeVar("_Self", bound="Device")


class Device:
    """A chip's facts, its memory and its command engine. Backends extend it for firmware and inspection."""

    def __init__(self, chip: Chip, memory: Memory, engine: CommandEngine) -> None:
        self.chip = chip
        self.memory = memory
        self.engine = engine
        self._closed = False
        self._core_locks = [new_lock() for _ in range(chip.cores)]

    @property
    def closed(self) -> bool:
        return self._closed

    @cached_property
    def instruction_set(self) -> InstructionSet:
        """What the device's engine knows of the chip's commands."""
        if isinstance(self.engine, InstructionSetEngine):
            return self.engine.instruction_set
        return EngineInstructionSet(self.chip, self.engine, self.load_module)

    def load_module(self, firmware: bytes | memoryview = b"") -> KernelModule:
        """The kernel module for a model that embeds `firmware`."""
        return KernelModule(self)

    def emitter(self) -> "Emitter":
        """What `tpuhal.builder` needs to write kernels for this chip."""
        raise UnsupportedError(f"this {self.chip.name} backend has no emitter, so it cannot build kernels")

    @contextmanager
    def hold(self, cores: Iterable[int]) -> Iterator[None]:
        """Keep other threads off these cores. They lock in id order, so two holders cannot deadlock."""
        with holding([self._core_locks[self.chip.core(core)] for core in sorted(set(cores))]):
            if self._closed:
                raise DeviceError("the device is closed")
            yield

    def prepare(self, commands: Program | bytes, *, bases: Sequence[Buffer] = ()) -> Executable:
        """Bind region i of raw commands to `bases[i]`, for any number of calls to `submit`."""
        if isinstance(commands, bytes | bytearray | memoryview):
            commands = self.engine.frame(bytes(commands))
        if not isinstance(commands, Program):
            raise InputError(f"commands must be a Program or bytes, not {type(commands).__name__}")
        cores = tuple(range(commands.cores))
        with self.hold(cores):
            for buffer in bases:
                self.memory.check(buffer)
            regions = AddressMap(Binding(self.engine.region_address(i), base) for i, base in enumerate(bases))
            return self.engine.prepare(
                self.engine.convert(commands, self.engine.decode(commands), regions), cores
            )

    def submit(
        self,
        commands: Program | bytes | Executable,
        *,
        bases: Sequence[Buffer] = (),
        observers: Sequence[CommandObserver] = (),
    ) -> None:
        """Run raw commands with region i at `bases[i]`, and return when they have finished."""
        if not isinstance(commands, Executable):
            commands = self.prepare(commands, bases=bases)
        elif bases:
            raise InputError("prepared commands are already bound: pass bases to prepare, not to submit")
        with self.hold(commands.cores):
            self.engine.execute(commands, observers=observers)

    def local_memory(self, core: int = 0) -> Array:
        """A core's live local memory, as writable uint8 [lanes, lane_bytes]."""
        raise UnsupportedError(f"this {self.chip.name} backend does not show its local memory")

    def on_chip_memory(self, name: str, core: int = 0) -> Array:
        """The live bytes of one of `chip.memories`, as `core` sees it: writable uint8 [lanes or 1, bytes]."""
        if name == "local":
            return self.local_memory(core)
        raise UnsupportedError(f"this {self.chip.name} backend does not show its {name} memory")

    def close(self) -> None:
        """Wait for running launches, then free all memory. Closing again does nothing."""
        with holding(self._core_locks):
            if not self._closed:
                self._closed = True
                self.memory.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
