"""One net of a loaded model, as both of sail's engines see it."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import attrs

import tpuhal
from tpuhal import InputError, formats
from tpuhal.numerics import Array
from tpuhal_compat.sail.enums import Dtype, sail_type
from tpuhal_compat.sail.handle import Handle
from tpuhal_compat.sail.tensor import DEVICE, Tensor, values

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


@attrs.define
class Port:
    """An input or an output, over all of a net's stages."""

    stages: Sequence[formats.Tensor]
    latest_shape: Sequence[int] = ()

    def __attrs_post_init__(self) -> None:
        self.latest_shape = self.max_shape

    @property
    def name(self) -> str:
        return self.stages[0].name

    @property
    def scale(self) -> float:
        return self.stages[0].scale

    @property
    def dtype(self) -> Dtype:
        return sail_type(self.stages[0].dtype)

    @property
    def max_shape(self) -> list[int]:
        return [max(sizes) for sizes in zip(*(tensor.shape for tensor in self.stages), strict=False)]

    def shape(self, stage: int) -> list[int]:
        return list(pick("stage", dict(enumerate(self.stages)), stage).shape)

    def new_tensor(self, handle: Handle, *, system: bool = False, device: bool = True) -> Tensor:
        return Tensor(handle, self.max_shape, self.dtype, system, device)


class Graph:
    def __init__(self, model: tpuhal.Model, net: formats.Net) -> None:
        self._model, self.net = model, net
        self.inputs = [Port(tensors) for tensors in zip(*(s.inputs for s in net.stages), strict=False)]
        self.outputs = [Port(tensors) for tensors in zip(*(s.outputs for s in net.stages), strict=False)]

    @property
    def dynamic(self) -> bool:
        return any(stage.dynamic for stage in self.net.stages)

    def run(self, arrays: Sequence[Array], cores: Sequence[int]) -> list[Array]:
        results = list(self._model.run(arrays, net=self.net.name, cores=list(cores) or None).values())
        for port, array in zip(self.inputs + self.outputs, [*arrays, *results], strict=True):
            port.latest_shape = array.shape
        return results

    def launch(
        self,
        inputs: Sequence[Tensor],
        shapes: Sequence[Sequence[int] | None],
        outputs: Sequence[Tensor],
        cores: Sequence[int],
    ) -> None:
        """Run from the inputs' device data to the start of the outputs'."""
        for port, tensor in zip(self.inputs + self.outputs, [*inputs, *outputs], strict=True):
            if tensor.dtype() != port.dtype:
                raise InputError(f"{port.name!r} is {port.dtype.name}, but its tensor {tensor.dtype().name}")
        arrays = [values(tensor, DEVICE, shape) for tensor, shape in zip(inputs, shapes, strict=True)]
        for tensor, result in zip(outputs, self.run(arrays, cores), strict=True):
            values(tensor, DEVICE, result.shape)[...] = result


def graphs_of(model: tpuhal.Model) -> dict[str, Graph]:
    return {net.name: Graph(model, net) for net in model.nets}


def pick(what: str, items: Mapping[_Key, _Value], key: _Key) -> _Value:
    if key not in items:
        raise InputError(f"{what} {key!r} is not among {', '.join(map(repr, items)) or 'an empty set'}")
    return items[key]
