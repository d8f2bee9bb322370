"""The interfaces that a backend implements, and the records that pass through them."""

from typing import TYPE_CHECKING

from tpuhal import lazy
from tpuhal.argument_types import guard_exports
from tpuhal.hal.addresses import AddressMap, Binding
from tpuhal.hal.backend import Backend
from tpuhal.hal.chip import Chip, ChipEngine, ChipMemory
from tpuhal.hal.cpu_layer import CpuCall, CpuLayer, TensorType
from tpuhal.hal.device import Device
from tpuhal.hal.engine import CommandEngine, Executable, InstructionSetEngine
from tpuhal.hal.host_memory import HostMemory
from tpuhal.hal.instruction_set import InstructionSet
from tpuhal.hal.kernel_module import DynamicLaunch, KernelModule, LaunchRecord, StaticLaunch
from tpuhal.hal.memory import Buffer, Memory
from tpuhal.hal.observer import Observer, StageRun, SubnetRun
from tpuhal.hal.release import Release
from tpuhal.hal.steps import Access, CommandObserver, Step
from tpuhal.hal.tensor import DeviceTensor
from tpuhal.hal.timing import LayerWork, Timing
from tpuhal.messages import naming

if TYPE_CHECKING:
    from tpuhal.hal.board import Board, HostCpu
    from tpuhal.hal.dynamic_layer import DynamicCall, DynamicLayer
    from tpuhal.hal.emitter import Arithmetic, Commands, Emitter, Sliding, Temporary
    from tpuhal.hal.kernel_tensors import Filters, GlobalTensor, LocalMatrix, LocalTensor

__all__ = [
    "Access",
    "AddressMap",
    "Arithmetic",
    "Backend",
    "Binding",
    "Board",
    "Buffer",
    "Chip",
    "ChipEngine",
    "ChipMemory",
    "CommandEngine",
    "CommandObserver",
    "Commands",
    "CpuCall",
    "CpuLayer",
    "Device",
    "DeviceTensor",
    "DynamicCall",
    "DynamicLaunch",
    "DynamicLayer",
    "Emitter",
    "Executable",
    "Filters",
    "GlobalTensor",
    "HostCpu",
    "HostMemory",
    "InstructionSet",
    "InstructionSetEngine",
    "KernelModule",
    "LaunchRecord",
    "LayerWork",
    "LocalMatrix",
    "LocalTensor",
    "Memory",
    "Observer",
    "Release",
    "Sliding",
    "StageRun",
    "StaticLaunch",
    "Step",
    "SubnetRun",
    "Temporary",
    "TensorType",
    "Timing",
    "guard_exports",
    "naming",
]

if not TYPE_CHECKING:
    # Running a model needs none of these.
    __getattr__ = lazy.exports(
        __name__,
        board=["Board", "HostCpu"],
        dynamic_layer=["DynamicCall", "DynamicLayer"],
        emitter=["Arithmetic", "Commands", "Emitter", "Sliding", "Temporary"],
        kernel_tensors=["Filters", "GlobalTensor", "LocalMatrix", "LocalTensor"],
    )

guard_exports(globals())
