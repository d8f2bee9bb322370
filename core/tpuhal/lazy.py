"""Exports that are imported on first use, so that plugin discovery and `tpuhal --help` stay quick."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from tpuhal.argument_types import guarded
from tpuhal.collector import collector_paused


def exports(package: str, **modules: Sequence[str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`. It gives each of these modules, and the names listed with it."""

    def find(name: str) -> Any:
        for module, names in modules.items():
            if name == module or name in names:
                with collector_paused():
                    home = import_module(f"{package}.{module}")
                    return home if name == module else guarded(getattr(home, name))
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
