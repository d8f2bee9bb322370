"""Finds plugins, and gathers what their hooks offer. A broken plugin is reported, and the rest work."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

import attrs
import pluggy

from tpuhal import hookspecs
from tpuhal.argument_types import guarded
from tpuhal.errors import BackendError, InputError
from tpuhal.locks import new_lock

if TYPE_CHECKING:
    from tpuhal.hal import Backend, Device, DynamicLayer, InstructionSet

Entries = Callable[[Any], Iterable[tuple[Any, Any]]]


@attrs.frozen
class PluginProblem:
    """Why a plugin, or something that it offers, was left out."""

    plugin: str
    reason: str

    def __str__(self) -> str:
        return f"plugin {self.plugin}: {self.reason}"


class _Registry:
    """The installed plugins, their problems, and the tables gathered from their hooks so far."""

    def __init__(self) -> None:
        self.manager = pluggy.PluginManager("tpuhal")
        self.manager.add_hookspecs(hookspecs)
        self.problems: dict[PluginProblem, None] = {}
        self.tables: dict[str, dict[Any, Any]] = {}
        # Built-in plugins go first, so that installing a package cannot take over their names.
        is_foreign = cache(lambda package: getattr(package, "name", "") != "tpuhal")
        points = sorted(entry_points(group="tpuhal"), key=lambda point: (is_foreign(point.dist), point.name))
        for point in points:
            try:
                self.manager.register(point.load(), point.name)
            except Exception as error:
                self.report(point.name, f"failed to load: {type(error).__name__}: {error}")

    def report(self, plugin: str, reason: str) -> None:
        self.problems[PluginProblem(plugin, reason)] = None

    def each(self, hook: str, use: Callable[[str, Any], None], arguments: Mapping[str, Any]) -> None:
        for implementation in getattr(self.manager.hook, hook).get_hookimpls():
            try:
                result = implementation.function(*(arguments[name] for name in implementation.argnames))
                use(implementation.plugin_name, result)
            except Exception as error:
                self.report(implementation.plugin_name, f"{hook} failed: {type(error).__name__}: {error}")


_lock = new_lock()
_registry = cache(_Registry)


def call(hook: str, **arguments: Any) -> None:
    """Call a hook on every plugin, for its effects."""
    with _lock:
        _registry().each(hook, lambda plugin, result: None, arguments)


def table(hook: str, entries: Entries = lambda mapping: mapping.items()) -> Mapping[Any, Any]:
    """All that plugins offer through a hook, by key. The first plugin to claim a key keeps it."""
    with _lock:
        registry = _registry()
        if hook in registry.tables:
            return registry.tables[hook]
        found: dict[Any, Any] = {}
        owners: dict[Any, str] = {}

        def add(plugin: str, result: Any) -> None:
            for key, value in entries(result):
                if key in found:
                    registry.report(plugin, f"{hook} claims {key!r}, which plugin {owners[key]} has taken")
                else:
                    found[key], owners[key] = value, plugin

        registry.each(hook, add, {})
        registry.tables[hook] = found
        return found


def by_name(records: Iterable[Any]) -> Iterable[tuple[str, Any]]:
    return ((record.name, record) for record in records)


def register_plugin(plugin: object, *, name: str | None = None) -> None:
    """Add a plugin that has no entry point: any module or object with `@tpuhal.hookimpl` functions."""
    with _lock:
        try:
            _registry().manager.register(plugin, name)
        except (ValueError, pluggy.PluginValidationError) as error:
            raise InputError(f"cannot register the plugin: {str(error).splitlines()[0]}") from error
        _registry().tables.clear()


def unregister_plugin(plugin: object) -> None:
    with _lock:
        registry = _registry()
        name = registry.manager.get_name(plugin)
        if name is None:
            raise InputError("that plugin is not registered")
        registry.manager.unregister(plugin)
        registry.tables.clear()
        registry.problems = {problem: None for problem in registry.problems if problem.plugin != name}


def plugin_problems() -> list[PluginProblem]:
    """The plugins that failed or claimed a taken name, among the hooks called so far."""
    list_backends()
    return list(_registry().problems)


def list_backends() -> "list[Backend]":
    """Every installed backend, by name, including those that are unavailable here."""
    return [backend for _, backend in sorted(table("tpuhal_backends", by_name).items())]


def find_backend(name: str) -> "Backend":
    backends = list_backends()
    for backend in backends:
        if backend.name == name:
            return backend
    names = ", ".join(backend.name for backend in backends)
    problems = "".join(f"; {problem}" for problem in plugin_problems())
    raise BackendError(f"unknown backend {name!r}; choose from {names}{problems}")


def find_simulator(chip: str) -> "Backend":
    """The simulator that runs a chip's models."""
    simulators = [backend for backend in list_backends() if backend.simulated]
    for backend in simulators:
        if backend.runs(chip):
            return backend
    chips = ", ".join(sorted({backend.chip for backend in simulators}))
    raise BackendError(f"no installed simulator runs chip {chip!r}; there are simulators for {chips}")


def offered_instruction_set(chip: str) -> "InstructionSet | None":
    """The instruction set that an installed backend offers for a chip, whether or not it can run here."""
    offers = (backend.instruction_set for backend in list_backends() if backend.runs(chip))
    return next((offer() for offer in offers if offer), None)


def find_instruction_set(chip: str) -> "InstructionSet":
    """A chip's instruction set, or as much of one as its simulator's engine can tell."""
    return offered_instruction_set(chip) or open_device(find_simulator(chip).name).instruction_set


def find_dynamic_layer(layer_type: int) -> "DynamicLayer | None":
    """The layer that a plugin offers for this type number of dynamic subnets, if any does."""
    return table("tpuhal_dynamic_layers").get(layer_type)


def open_device(name: str, **options: Any) -> "Device":
    """Open a device by its backend's name. `options` are the backend's own."""
    backend = find_backend(name)
    if reason := backend.unavailable():
        raise BackendError(f"backend {name} is unavailable: {reason}")
    try:
        inspect.signature(backend.open).bind(**options)
    except TypeError as error:
        raise InputError(f"wrong option for backend {name}: {error}") from error
    device = backend.open(**options)
    for part in (device, device.engine):
        guarded(type(part))
    return device
