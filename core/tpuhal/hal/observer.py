"""Watching a run: the interface that debuggers and profilers implement."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal

import attrs

from tpuhal.hal.addresses import AddressMap
from tpuhal.isa import Command
from tpuhal.numerics import Array, DType

if TYPE_CHECKING:
    from tpuhal.hal.device import Device
    from tpuhal.hal.kernel_module import DeviceTensor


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

    `waits` are the commands of other engines and cores that must have finished; an engine runs its own in order.
    """

    command: Command
    core: int
    waits: tuple[Command, ...] = ()
    accesses: tuple[Access, ...] = ()
    macs: int = 0


@attrs.frozen(kw_only=True)
class SubnetRun:
    """One subnet of a launch. `kind` is "static", "dynamic", "cpu", "switch" or "merge"."""

    device: "Device"
    net: str
    stage: int
    subnet: int
    kind: str
    regions: AddressMap
    inputs: Mapping[str, "DeviceTensor"]
    outputs: Mapping[str, "DeviceTensor"]


class Observer:
    """Override what you need. Calls come from the thread that runs the model, and an exception ends the run."""

    def before_subnet(self, run: SubnetRun) -> None: ...

    def after_subnet(self, run: SubnetRun) -> None: ...

    def before_command(self, step: Step) -> None: ...

    def after_command(self, step: Step) -> None: ...
