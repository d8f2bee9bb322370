"""Counts a run's work by layer and engine, and estimates its cycles. Adds `tpuhal profile`.

Plugin discovery imports this module, so everything else is imported on first use.
"""

from typing import TYPE_CHECKING

from tpuhal import hookimpl, lazy

if TYPE_CHECKING:
    import typer

    from tpuhal_profile.exports import write_csv, write_trace
    from tpuhal_profile.page import write_html
    from tpuhal_profile.profiler import profile_model
    from tpuhal_profile.records import Profile

__all__ = ["Profile", "profile_model", "write_csv", "write_html", "write_trace"]


@hookimpl
def tpuhal_commands(app: "typer.Typer") -> None:
    from tpuhal_profile.command import profile

    app.command()(profile)


if not TYPE_CHECKING:
    __getattr__ = lazy.exports(
        __name__,
        exports=["write_csv", "write_trace"],
        page=["write_html"],
        profiler=["profile_model"],
        records=["Profile"],
    )
