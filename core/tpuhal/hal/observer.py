"""Watching a run: the interface that debuggers and profilers implement."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal

import attrs

from tpuhal.hal.addresses import AddressMap
from tpuhal.hal.memory import Buffer
from tpuhal.hal.tensor import DeviceTensor
from tpuhal.isa import Command
from tpuhal.numerics import Array, DType

if TYPE_CHECKING:
    from tpuhal.hal.device import Device
    from tpuhal.hal.kernel_module import DynamicLaunch, StaticLaunch


@attrs.frozen(kw_only=True)
class Access:
    """Memory that a command reads or writes, within `start` to `stop`.

    Global addresses are physical; local ones are lane * lane_bytes + offset. `addresses()` gives the address
    of each element. Where data decides which are touched, `exact` is false and it gives all that may be.
    """

    space: Literal["global", "local", "static"]
    core: int
    writes: bool
    start: int
    stop: int
    dtype: DType
    shape: tuple[int, ...]
    addresses: Callable[[], Array] = attrs.field(repr=False)
    exact: bool = True


@attrs.frozen(kw_only=True)
class Step:
    """A converted command as it runs on `core`.

    `waits` are the commands of other engines and cores that must have finished. Its own engine keeps order.
    """

    command: Command
    core: int
    waits: tuple[Command, ...] = ()
    accesses: tuple[Access, ...] = ()
    macs: int = 0


@attrs.frozen(kw_only=True)
class StageRun:
    """One launch of a stage. Each net of a cascade has its own.

    `regions` turns the compiled addresses of the model file into buffers. Tensors are valid during the call
    only, and outputs have their real shapes once they have been computed.
    """

    device: "Device"
    net: str
    stage: int
    cores: tuple[int, ...]
    regions: AddressMap
    weights: Buffer | None
    inputs: Mapping[str, DeviceTensor]
    outputs: Mapping[str, DeviceTensor]


@attrs.frozen(kw_only=True)
class SubnetRun(StageRun):
    """One subnet of a launch, with its own tensors.

    `function` names the kernel module's function, which gets `arguments`, or else the CPU layer.
    """

    subnet: int
    kind: Literal["static", "dynamic", "cpu", "switch", "merge"]
    function: str = ""
    arguments: "StaticLaunch | DynamicLaunch | None" = attrs.field(default=None, repr=False)


class Observer:
    """Override what you need. Calls come from the thread that runs the model, and an exception ends the run.

    Only an observer that overrides a command method makes the engine run command by command.
    """

    def before_stage(self, run: StageRun) -> None: ...

    def after_stage(self, run: StageRun) -> None: ...

    def before_subnet(self, run: SubnetRun) -> None: ...

    def after_subnet(self, run: SubnetRun) -> None: ...

    def before_command(self, step: Step) -> None: ...

    def after_command(self, step: Step) -> None: ...
