"""The CPU routines of cvimodels and the CPU layers of bmodels, in numpy."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import tpuhal

if TYPE_CHECKING:
    from tpuhal.hal import CpuLayer

__all__: list[str] = []


@tpuhal.hookimpl
def tpuhal_cpu_layers() -> "Mapping[str | int, CpuLayer]":
    from tpuhal_cpu_layers.catalog import LAYERS

    return LAYERS
