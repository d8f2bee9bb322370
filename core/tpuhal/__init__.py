"""A hardware abstraction framework for AI chips, with fast bit-exact simulators of Sophgo TPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tpuhal.errors import (
    AccessError,
    BackendError,
    CommandError,
    DeadlockError,
    DeviceError,
    Error,
    FileError,
    FormatError,
    InputError,
    LimitError,
    OutOfMemoryError,
    UnsupportedError,
)
from tpuhal.hookspecs import hookimpl
from tpuhal.registry import list_backends, open_device, plugin_problems, register_plugin, unregister_plugin

if TYPE_CHECKING:
    from tpuhal.formats import ModelFile, read
    from tpuhal.runtime import Model, load

__all__ = [
    "AccessError",
    "BackendError",
    "CommandError",
    "DeadlockError",
    "DeviceError",
    "Error",
    "FileError",
    "FormatError",
    "InputError",
    "LimitError",
    "Model",
    "ModelFile",
    "OutOfMemoryError",
    "UnsupportedError",
    "hookimpl",
    "list_backends",
    "load",
    "open_device",
    "plugin_problems",
    "read",
    "register_plugin",
    "unregister_plugin",
]

# These need numpy, which `tpuhal --help` should not wait for.
_LAZY = {"ModelFile": "formats", "read": "formats", "Model": "runtime", "load": "runtime"}
_PACKAGES = ("builder", "formats", "hal", "isa", "numerics")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _PACKAGES:
            return import_module(f"tpuhal.{name}")
        if name not in _LAZY:
            raise AttributeError(f"module 'tpuhal' has no attribute {name!r}")
        return getattr(import_module(f"tpuhal.{_LAZY[name]}"), name)
