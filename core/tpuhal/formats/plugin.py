"""Registers the built-in model formats."""

from tpuhal import hookimpl
from tpuhal.formats.storage import ModelFormat


@hookimpl
def tpuhal_model_formats() -> list[ModelFormat]:
    from tpuhal.formats import bmodel, cvimodel

    return [bmodel.FORMAT, cvimodel.FORMAT]
