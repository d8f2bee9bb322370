"""Offers the built-in layers through the dynamic-layer hook."""

from collections.abc import Mapping

from tpuhal.hal import DynamicLayer
from tpuhal.hookspecs import hookimpl


@hookimpl
def tpuhal_dynamic_layers() -> Mapping[int, DynamicLayer]:
    from tpuhal_bm168x.dynamic.layers import LAYERS

    return LAYERS
