"""Gathers the plugins' commands, and reports their failures."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import tpuhal
from tpuhal import registry
from tpuhal_cli.output import warn


class _ReportingGroup(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except tpuhal.Error as error:
            warn(f"error: {error}")
            raise typer.Exit(1) from error


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"tpuhal {version('tpuhal')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Run, inspect and edit compiled models for Sophgo TPUs, with or without the chip."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_ReportingGroup,
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # styled help would double the start-up time
    )
    registry.call("tpuhal_commands", app=app)
    return app
