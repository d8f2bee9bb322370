"""Puts a model file on devices."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Literal

from tpuhal import formats, limits, registry
from tpuhal.collector import collector_paused
from tpuhal.errors import BackendError, DeviceError, InputError
from tpuhal.files import PathLike
from tpuhal.formats import AddressMode, Cascade, ModelFile, RegionKind
from tpuhal.formats.checks import check_file
from tpuhal.formats.releases import chosen_release
from tpuhal.hal import Device, KernelModule, Release
from tpuhal.runtime.device_context import DeviceContext
from tpuhal.runtime.model import Model
from tpuhal.runtime.net import LoadedNet, PlainNet
from tpuhal.runtime.plan_file import StoredPlans
from tpuhal.runtime.shared_memory import shared_memory
from tpuhal.runtime.stage import LoadedStage
from tpuhal.runtime.stage_buffers import IoBlock


def load(
    source: PathLike | bytes | ModelFile,
    *,
    device: Device | str | Sequence[Device | str] | None = None,
    neurons: Literal["shared", "per-model", "per-stage"] | None = None,
    weights: Literal["resident", "per-launch"] = "resident",
    max_iterations: int = limits.LOOP_ITERATIONS,
    decrypt: Callable[[bytes], bytes] | None = None,
    release: str | None = None,
    plan: PathLike | None = None,
) -> Model:
    """Load a model from a file, a context directory, bytes or a ModelFile.

    `device` is an open device, a backend's name, or a list of them for a cascade; by default, the simulator
    of the model's chip. The model closes the devices that it opened.

    "shared" `neurons` come from one pool per device; "per-stage" ones are allocated at the first launch on
    each set of cores, so that cores can work side by side. Chips with one core default to the pool.
    "per-model" is a pool that no other model uses.
    "per-launch" `weights` stay on the device only during a launch, for models that do not fit together.
    No subnet of a loop may run more than `max_iterations` times in one launch.
    `release`, such as "1.28.1", names the compiler release that wrote the dynamic subnets, in place of the
    one that the file names. `plan` is a file that `Model.save_plan` wrote for the same commands.
    """
    if neurons not in (None, "shared", "per-model", "per-stage"):
        raise InputError(f"neurons must be 'shared' or 'per-stage' (or 'per-model'), not {neurons!r}")
    if weights not in ("resident", "per-launch"):
        raise InputError(f"weights must be 'resident' or 'per-launch', not {weights!r}")
    if not isinstance(max_iterations, int) or max_iterations < 1:
        raise InputError(f"max_iterations must be a positive integer, not {max_iterations!r}")
    with collector_paused(), ExitStack() as resources:
        file = check_file(source) if isinstance(source, ModelFile) else formats.read(source, decrypt=decrypt)
        written_by = chosen_release(file.release if file.has_dynamic_subnets else None, release)
        contexts = [
            DeviceContext(
                device=opened,
                module=_load_module(file, written_by, opened, resources),
                shared=shared_memory(opened),
                share_neurons=opened.chip.cores == 1 if neurons is None else neurons != "per-stage",
                pool=object() if neurons == "per-model" else None,
                resident_weights=weights == "resident",
                max_iterations=max_iterations,
            )
            for opened in _devices(file, device, resources)
        ]
        nets = _load_nets(file, contexts, None if plan is None else StoredPlans(plan), resources)
        return Model(file, contexts, nets, resources.pop_all())


def _devices(file: ModelFile, wanted: object, resources: ExitStack) -> list[Device]:
    if wanted is None:
        wanted = registry.find_simulator(file.chip).name
    if isinstance(wanted, str):
        wanted = [wanted] * max(file.devices, 1)
    elif isinstance(wanted, Device):
        wanted = [wanted]
    if (
        not isinstance(wanted, list | tuple)
        or not wanted
        or not all(isinstance(w, Device | str) for w in wanted)
    ):
        raise InputError(f"device must be an open device, a backend's name or a list of them, not {wanted!r}")
    devices = []
    for item in wanted:
        if isinstance(item, str):
            _check_chip(file, registry.find_backend(item).chip, f"backend {item}")
            devices.append(resources.enter_context(registry.open_device(item)))
        elif item.closed:
            raise DeviceError("the device is closed")
        else:
            _check_chip(file, item.chip.name, "the device")
            devices.append(item)
    return devices


def _check_chip(file: ModelFile, chip: str, what: str) -> None:
    if chip == file.chip:
        return
    fitting = [backend for backend in registry.list_backends() if backend.runs(file.chip)]
    if not any(backend.chip == chip for backend in fitting):
        advice = f"use {' or '.join(b.name for b in fitting)}" if fitting else "no installed backend runs it"
        raise BackendError(f"the model is for {file.chip!r}, but {what} is a {chip}; {advice}")


def _load_module(
    file: ModelFile, release: Release | None, device: Device, resources: ExitStack
) -> KernelModule:
    module = device.load_module(file.kernel_module.data if file.kernel_module else b"")
    module.release = release
    resources.callback(lambda: None if device.closed else module.close())
    return module


def _load_nets(
    file: ModelFile, contexts: Sequence[DeviceContext], plans: StoredPlans | None, resources: ExitStack
) -> list[LoadedNet]:
    """The nets in the file's order, with each cascade in the place of its first part."""
    entries: list[PlainNet | str] = []
    cascades: dict[str, list[tuple[PlainNet, Cascade, DeviceContext]]] = {}
    parts: list[LoadedStage] = []
    for net in file.nets:
        context = contexts[net.cascade.device % len(contexts) if net.cascade else 0]
        io_block = IoBlock() if net.address_mode is AddressMode.IO_ALONE else None
        plain = PlainNet(
            net, [LoadedStage(context, net, number, io_block, plans) for number in range(len(net.stages))]
        )
        parts += plain.parts
        if net.cascade is None:
            entries.append(plain)
        else:
            if net.cascade.name not in cascades:
                entries.append(net.cascade.name)
            cascades.setdefault(net.cascade.name, []).append((plain, net.cascade, context))
    _load_stages([part for part in parts if part.planned], resources)
    if not cascades:
        return [entry for entry in entries if isinstance(entry, PlainNet)]
    from tpuhal.runtime.cascade import CascadeMember, CascadeNet  # It loads the thread pools.

    members = {name: [CascadeMember(*each) for each in found] for name, found in cascades.items()}
    return [
        CascadeNet(entry, members[entry], resources) if isinstance(entry, str) else entry for entry in entries
    ]


def _load_stages(parts: Sequence[LoadedStage], resources: ExitStack) -> None:
    # Sizing the neuron pool for the largest stage first lets all the others share its blocks.
    largest: dict[tuple[DeviceContext, int], int] = {}
    for part in parts:
        blocks = [region.size for region in part.plan.regions if region.kind is RegionKind.NEURONS]
        for position, size in enumerate(blocks if part.context.share_neurons else ()):
            largest[part.context, position] = max(size, largest.get((part.context, position), 0))
    for (context, position), size in largest.items():
        resources.enter_context(context.shared.neurons(context.pool, position, size))
    for part in parts:
        part.load(resources)
