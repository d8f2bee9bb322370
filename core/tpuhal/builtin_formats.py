"""Registers bmodel and cvimodel. It lies outside `tpuhal.formats`, so that discovery imports none of that."""

from typing import TYPE_CHECKING

from tpuhal.hookspecs import hookimpl

if TYPE_CHECKING:
    from tpuhal.formats import ModelFormat


@hookimpl
def tpuhal_model_formats() -> "list[ModelFormat]":
    from tpuhal.formats import bmodel, cvimodel

    return [bmodel.FORMAT, cvimodel.FORMAT]
