"""Adds `tpuhal check`: `tpuhal_debug.check` for a model, a reference and inputs that are files.

Plugin discovery imports this module, so everything else is imported on first use.
"""

from typing import TYPE_CHECKING

from tpuhal import hookimpl, lazy

if TYPE_CHECKING:
    import typer

    from tpuhal_check.references import check_files

__all__ = ["check_files"]


@hookimpl
def tpuhal_commands(app: "typer.Typer") -> None:
    from tpuhal_check.command import check

    app.command()(check)


if not TYPE_CHECKING:
    __getattr__ = lazy.exports(__name__, references=["check_files"])
