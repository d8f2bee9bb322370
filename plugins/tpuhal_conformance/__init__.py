"""The tests that every backend must pass, and `tpuhal conformance`, which runs them.

Plugin discovery imports this module, so it imports pytest only to run.
"""

from typing import TYPE_CHECKING

import tpuhal

if TYPE_CHECKING:
    import typer


@tpuhal.hookimpl
def tpuhal_commands(app: "typer.Typer") -> None:
    from tpuhal_conformance.command import conformance

    app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(conformance)
