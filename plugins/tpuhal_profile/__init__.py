"""Counts a run's work by layer and engine, and estimates its cycles. Adds `tpuhal profile`.

Plugin discovery imports this module, so everything else is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import tpuhal

if TYPE_CHECKING:
    import typer

    from tpuhal_profile.exports import write_csv, write_trace
    from tpuhal_profile.page import write_html
    from tpuhal_profile.profiler import profile_model
    from tpuhal_profile.records import Profile

__all__ = ["Profile", "profile_model", "write_csv", "write_html", "write_trace"]

_HOMES = {
    "Profile": "records",
    "profile_model": "profiler",
    "write_csv": "exports",
    "write_html": "page",
    "write_trace": "exports",
}


@tpuhal.hookimpl
def tpuhal_commands(app: "typer.Typer") -> None:
    from tpuhal_profile.command import profile

    app.command()(profile)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(f"tpuhal_profile.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'tpuhal_profile' has no attribute {name!r}")
