"""What a plugin tells tpuhal about a chip, and about a way to run on it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import attrs

if TYPE_CHECKING:
    from tpuhal.hal.device import Device


@attrs.frozen(kw_only=True)
class Chip:
    """A chip's facts. Each core has `lanes` lanes of local memory, whose units take `vector_bytes` at once.

    `engines` names the compute engine, then the DMA engine. A chip with `finite_floats` has no subnormals,
    negative zero, infinity or NaN.
    """

    name: str
    cores: int = 1
    lanes: int
    lane_bytes: int
    vector_bytes: int
    engines: tuple[str, ...]
    finite_floats: bool = False


@attrs.frozen(kw_only=True)
class Backend:
    """A named way to run a chip's models.

    `open` takes the options of `tpuhal.open_device`. `unavailable` returns why it would fail here, or None.
    `aliases` are other names that model files give the chip. `lacks` maps each conformance feature that
    the backend does not have to the reason.
    """

    name: str
    chip: str
    open: Callable[..., "Device"] = attrs.field(repr=False)
    description: str = ""
    simulated: bool = True
    aliases: tuple[str, ...] = ()
    unavailable: Callable[[], str | None] = attrs.field(default=lambda: None, repr=False)
    lacks: Mapping[str, str] = attrs.field(factory=dict, hash=False)

    def runs(self, chip: str) -> bool:
        return chip.lower() in (self.chip, *self.aliases)
