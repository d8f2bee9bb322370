"""The entry point: one simulator for each chip of the family."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

import tpuhal
from tpuhal.hal import Backend, Device
from tpuhal_cv18xx.isa.chips import DRAM_BYTES, VARIANTS, Variant

if TYPE_CHECKING:
    from tpuhal.sim import Order


def _open(
    variant: Variant, *, order: "Order" = "alternate", seed: int = 0, memory: int = DRAM_BYTES
) -> Device:
    from tpuhal_cv18xx.sim.device import Cv18xxSimulator

    return Cv18xxSimulator(variant, order=order, seed=seed, memory=memory)


@tpuhal.hookimpl
def tpuhal_backends() -> Iterable[Backend]:
    return [
        Backend(
            name=f"{variant.name}-sim",
            chip=variant.name,
            open=partial(_open, variant),
            description=f"Simulates the TPU of {variant.name}: {variant.lanes} lanes, int8 and bf16",
            aliases=variant.aliases,
        )
        for variant in VARIANTS.values()
    ]
