"""The entry point. Nothing heavy is imported until a device is opened."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from tpuhal import hookimpl

if TYPE_CHECKING:
    from tpuhal.hal import Backend, Device

_ALIASES = {"bm1684x": ("bm1686",), "bm1688": ("cv186x", "bm1686")}


@hookimpl
def tpuhal_backends() -> "Iterator[Backend]":
    from tpuhal.hal import Backend

    for chip, aliases in _ALIASES.items():
        yield Backend(
            name=f"{chip}-sim",
            chip=chip,
            aliases=aliases,
            description=f"Simulator of Sophgo's {chip.upper()}",
            open=partial(_open_simulator, chip),
        )


def _open_simulator(chip: str, **options: Any) -> "Device":
    from tpuhal_bm168x.isa import CHIPS
    from tpuhal_bm168x.sim.device import Bm168xSimulator

    return Bm168xSimulator(CHIPS[chip], **options)
