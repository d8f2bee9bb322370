"""One launch of a placed stage: inputs in, subnets run under their observers, outputs out."""

from collections.abc import Sequence
from typing import Any

from tpuhal.errors import Error
from tpuhal.formats import Tensor
from tpuhal.hal import Buffer, DeviceTensor, KernelModule, Observer, StageRun, SubnetRun
from tpuhal.messages import name_place
from tpuhal.runtime.arguments import LaunchRequest, Shape, Value
from tpuhal.runtime.buffers import overlap
from tpuhal.runtime.graph import walk
from tpuhal.runtime.placement import Placement
from tpuhal.runtime.subnets import LaunchState


class Execution:
    """One launch of a placed stage. The caller holds the placement's cores and memory throughout.

    The caller's device tensors for the inputs at the positions `updated` get what the launch leaves of them.
    """

    def __init__(
        self, net: str, number: int, placement: Placement, request: LaunchRequest, updated: Sequence[int]
    ) -> None:
        self._updated = updated
        self._net = net
        self._number = number
        self._placement = placement
        self._stage = placement.binding.stage
        self._module = placement.binding.module
        self._request = request
        self._state = LaunchState([observer for observer in request.observers if _watches_commands(observer)])

    def run(self, shapes: Sequence[Shape], max_iterations: int) -> list[Any]:
        stage, placement, state = self._stage, self._placement, self._state
        values = _out_of_harms_way(self._request.inputs, placement.inputs)
        for tensor, place, value, shape in zip(stage.inputs, placement.inputs, values, shapes, strict=True):
            state.shapes[tensor.name] = shape
            store(self._module, place if shape == place.shape else place.reshape(shape), value)
        for observer in self._request.observers:
            observer.before_stage(self._stage_run())
        walk(stage.subnets, self._run_subnet, max_iterations)
        for observer in self._request.observers:
            observer.after_stage(self._stage_run())
        self._update_inputs(shapes)
        return deliver(self._module, state.shaped(stage.outputs, placement.outputs), self._request)

    def _update_inputs(self, shapes: Sequence[Shape]) -> None:
        bindings = self._placement.binding.regions.bindings
        for position in self._updated:
            given = self._request.inputs[position]
            # A tensor in the stage's own memory is up to date, or has made way for this launch's results.
            if isinstance(given, DeviceTensor) and not any(
                overlap(_bytes_of(given), b.buffer) for b in bindings
            ):
                store(self._module, given, self._placement.inputs[position].reshape(shapes[position]))

    def _run_subnet(self, index: int) -> int:
        self._state.clock += 1
        for observer in self._request.observers:
            observer.before_subnet(self._subnet_run(index))
        try:
            branch = self._placement.subnets[index].run(self._state)
        except Error as error:
            if len(self._stage.subnets) > 1:
                name_place(error, f"subnet {index}")
            raise
        for observer in self._request.observers:
            observer.after_subnet(self._subnet_run(index))
        return branch

    def _stage_run(self) -> StageRun:
        return StageRun(
            inputs=self._by_name(self._stage.inputs, self._placement.inputs),
            outputs=self._by_name(self._stage.outputs, self._placement.outputs),
            **self._whereabouts(),
        )

    def _subnet_run(self, index: int) -> SubnetRun:
        bound = self._placement.subnets[index]
        return SubnetRun(
            subnet=index,
            kind=bound.kind,
            function=bound.function,
            arguments=bound.arguments(self._state),
            inputs=self._by_name(bound.subnet.inputs, bound.inputs),
            outputs=self._by_name(bound.subnet.outputs, bound.outputs),
            **self._whereabouts(),
        )

    def _whereabouts(self) -> dict[str, Any]:
        binding = self._placement.binding
        return {
            "device": self._module.device,
            "net": self._net,
            "stage": self._number,
            "cores": binding.cores,
            "regions": binding.regions,
            "weights": binding.weights,
        }

    def _by_name(self, tensors: Sequence[Tensor], places: Sequence[DeviceTensor]) -> dict[str, DeviceTensor]:
        shaped = self._state.shaped(tensors, places)
        return {tensor.name: place for tensor, place in zip(tensors, shaped, strict=True)}


def _bytes_of(tensor: DeviceTensor) -> Buffer:
    return tensor.buffer[: tensor.nbytes]


def _out_of_harms_way(sources: Sequence[Value], targets: Sequence[DeviceTensor | None]) -> list[Value]:
    """The sources, with a host copy of each that storing an earlier one in its target would overwrite.

    That happens when callers pass stages' own buffers, since those lie in one pool.
    """
    values, overwritten = list(sources), list[Buffer]()
    for position, (source, target) in enumerate(zip(sources, targets, strict=True)):
        if isinstance(source, DeviceTensor) and overwritten:
            own = _bytes_of(source)
            if any(overlap(own, place) for place in overwritten):
                values[position] = source.numpy()
        if target is not None and target is not values[position]:
            overwritten.append(_bytes_of(target))
    return values


def store(module: KernelModule, place: DeviceTensor, value: Value) -> None:
    """Put a value with the same type and element count in `place`, unless it is there already."""
    if not isinstance(value, DeviceTensor):
        place.write(value)
    elif value.interleave == place.interleave == 1 or (value.interleave, value.shape) == (
        place.interleave,
        place.shape,
    ):
        module.move(place.buffer, value.buffer[: place.nbytes])
    else:
        place.write(value.numpy())


def deliver(module: KernelModule, results: Sequence[DeviceTensor], request: LaunchRequest) -> list[Value]:
    """Hand outputs to the caller: in the request's destinations, in new tensors, or as arrays."""
    targets: list[DeviceTensor | None] = []
    for result, destination in zip(results, request.destinations, strict=True):
        if destination is None and request.allocate:
            destination = request.allocate(module.device.memory, result)
        if destination is not None and destination.shape != result.shape:
            destination = destination.reshape(result.shape)
        targets.append(destination)
    delivered: list[Value] = []
    for value, target in zip(_out_of_harms_way(results, targets), targets, strict=True):
        if target is None:
            delivered.append(value.numpy() if isinstance(value, DeviceTensor) else value)
        else:
            store(module, target, value)
            delivered.append(target)
    return delivered


def _watches_commands(observer: Observer) -> bool:
    return any(
        getattr(getattr(observer, name), "__func__", None) is not getattr(Observer, name)
        for name in ("before_command", "after_command")
    )
