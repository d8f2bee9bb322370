"""`tpuhal conformance`."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

import tpuhal


def conformance(
    context: typer.Context, backend: Annotated[str, typer.Argument(help="A name from `tpuhal backends`.")]
) -> None:
    """Check that a backend keeps tpuhal's contracts. Further arguments go to pytest."""
    if find_spec("pytest") is None:
        raise tpuhal.UnsupportedError("the conformance suite needs pytest: pip install 'tpuhal[test]'")
    import pytest

    suite = str(Path(__file__).parent)
    # The user's own pytest settings stay out of it, and nothing is written beside the installed package.
    isolated = ["-c", os.devnull, "--rootdir", suite, "--noconftest", "-p", "no:cacheprovider"]
    arguments = [
        suite,
        *isolated,
        "-p",
        "tpuhal_testing",
        "-q",
        "-rfEx",
        f"--backend={backend}",
        *context.args,
    ]
    raise typer.Exit(int(pytest.main(arguments)))
