"""Looks inside a model without running it. Adds `tpuhal inspect` and `tpuhal disasm`.

Plugin discovery imports this module, so everything else is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import tpuhal

if TYPE_CHECKING:
    import typer

    from tpuhal_inspect.differences import Difference, diff_models
    from tpuhal_inspect.inspection import Inspection, inspect_model
    from tpuhal_inspect.listing import Listing, disassemble

__all__ = ["Difference", "Inspection", "Listing", "diff_models", "disassemble", "inspect_model"]

_HOMES = {
    **dict.fromkeys(("Difference", "diff_models"), "differences"),
    **dict.fromkeys(("Inspection", "inspect_model"), "inspection"),
    **dict.fromkeys(("Listing", "disassemble"), "listing"),
}


@tpuhal.hookimpl
def tpuhal_commands(app: "typer.Typer") -> None:
    from tpuhal_inspect.disasm_command import disasm
    from tpuhal_inspect.inspect_command import inspect

    app.command()(inspect)
    app.command()(disasm)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
