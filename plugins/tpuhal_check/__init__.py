"""Adds `tpuhal check`: `tpuhal_debug.check` for a model, a reference and inputs that are files.

Plugin discovery imports this module, so everything else is imported on first use.
"""

from typing import TYPE_CHECKING, Any

import tpuhal

if TYPE_CHECKING:
    import typer

    from tpuhal_check.references import check_files

__all__ = ["check_files"]


@tpuhal.hookimpl
def tpuhal_commands(app: "typer.Typer") -> None:
    from tpuhal_check.command import check

    app.command()(check)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from tpuhal_check import references

        return getattr(references, name)
