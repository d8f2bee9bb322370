"""Looks inside a run: layer names, intermediate tensors, a debugger, hazards. Adds `tpuhal check`.

Plugin discovery imports this module, so everything else is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tpuhal_debug.capture import dump_all
    from tpuhal_debug.layers import Layer, Layers, Piece, describe_commands, find_locations, name_layers

_MODULES = {
    "capture": ("dump_all",),
    "layers": ("Layer", "Layers", "Piece", "describe_commands", "find_locations", "name_layers"),
}

__all__ = ["Layer", "Layers", "Piece", "describe_commands", "dump_all", "find_locations", "name_layers"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
