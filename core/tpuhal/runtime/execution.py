"""One launch of a placed stage: inputs in, subnets run under their observers, outputs out."""

from collections.abc import Sequence
from typing import Any

from tpuhal.errors import Error
from tpuhal.formats import Tensor
from tpuhal.hal import DeviceTensor, KernelModule, Observer, StageRun, SubnetRun
from tpuhal.messages import name_place
from tpuhal.runtime.arguments import Request, Shape, Value
from tpuhal.runtime.graph import walk
from tpuhal.runtime.placement import Placement
from tpuhal.runtime.steps import Progress


class Execution:
    """The caller holds the placement's cores and memory throughout."""

    def __init__(self, net: str, number: int, placement: Placement, request: Request) -> None:
        self._net = net
        self._number = number
        self._placement = placement
        self._stage = placement.setting.stage
        self._module = placement.setting.module
        self._request = request
        self._progress = Progress([observer for observer in request.observers if _watches_commands(observer)])

    def run(self, shapes: Sequence[Shape], max_iterations: int) -> list[Any]:
        stage, placement, progress = self._stage, self._placement, self._progress
        for tensor, place, value, shape in zip(
            stage.inputs, placement.inputs, self._request.inputs, shapes, strict=True
        ):
            progress.shapes[tensor.name] = shape
            store(self._module, place if shape == place.shape else place.reshape(shape), value)
        for observer in self._request.observers:
            observer.before_stage(self._stage_run())
        walk(stage.subnets, self._run_subnet, max_iterations)
        for observer in self._request.observers:
            observer.after_stage(self._stage_run())
        results = progress.shaped(stage.outputs, placement.outputs)
        return [
            deliver(self._module, result, destination, self._request)
            for result, destination in zip(results, self._request.destinations, strict=True)
        ]

    def _run_subnet(self, index: int) -> int:
        self._progress.clock += 1
        for observer in self._request.observers:
            observer.before_subnet(self._subnet_run(index))
        try:
            branch = self._placement.steps[index].run(self._progress)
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
        step = self._placement.steps[index]
        return SubnetRun(
            subnet=index,
            kind=step.kind,
            function=step.function,
            arguments=step.arguments(self._progress),
            inputs=self._by_name(step.subnet.inputs, step.inputs),
            outputs=self._by_name(step.subnet.outputs, step.outputs),
            **self._whereabouts(),
        )

    def _whereabouts(self) -> dict[str, Any]:
        setting = self._placement.setting
        return {
            "device": self._module.device,
            "net": self._net,
            "stage": self._number,
            "cores": setting.cores,
            "regions": setting.regions,
            "weights": setting.weights,
        }

    def _by_name(self, tensors: Sequence[Tensor], places: Sequence[DeviceTensor]) -> dict[str, DeviceTensor]:
        shaped = self._progress.shaped(tensors, places)
        return {tensor.name: place for tensor, place in zip(tensors, shaped, strict=True)}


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


def deliver(
    module: KernelModule, result: DeviceTensor, destination: DeviceTensor | None, request: Request
) -> Value:
    """Hand an output to the caller."""
    if destination is None:
        if request.allocate is None:
            return result.numpy()
        destination = request.allocate(module.device.memory, result)
    destination = destination.reshape(result.shape)
    store(module, destination, result)
    return destination


def _watches_commands(observer: Observer) -> bool:
    return any(
        getattr(getattr(observer, name), "__func__", None) is not getattr(Observer, name)
        for name in ("before_command", "after_command")
    )
