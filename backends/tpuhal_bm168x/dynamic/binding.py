"""Pairs each layer of a dynamic subnet with its implementation, and checks what that gives."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from types import SimpleNamespace

import attrs
import numpy as np

from tpuhal import CommandError, Error, FormatError, UnsupportedError, limits
from tpuhal.hal import Chip, DynamicCall, DynamicLayer, Release
from tpuhal.numerics import Array, DType
from tpuhal.sim import View
from tpuhal_bm168x.dynamic.ir import Graph, Kind, Layer, read_graph
from tpuhal_bm168x.dynamic.layers.define import BuiltInLayer, Lower
from tpuhal_bm168x.dynamic.lookup import look_up, name_of
from tpuhal_layers.catalog import described, running

Tensor = Array | View

_CONVOLUTION, _MATRIX_PRODUCTS, _RESHAPE, _CHANGES_OF_TYPE = 0, (3, 65), 18, (74, 132, 133, 134)
_TAKE_4_BITS = (_CONVOLUTION, *_MATRIX_PRODUCTS, *_CHANGES_OF_TYPE)

_read_graph = lru_cache(maxsize=256)(read_graph)


@attrs.frozen
class BoundLayer:
    """A layer of a subnet, with its implementation and its decoded parameters.

    `retypes` has the declared type of each operand that another local group made. Leaving local memory
    gives a tensor that signedness again. `expiring` are the tensors that no later layer reads.
    """

    index: int
    layer: Layer
    implementation: DynamicLayer
    parameters: SimpleNamespace
    retypes: tuple[DType | None, ...]
    expiring: frozenset[int]

    @property
    def types(self) -> tuple[DType, ...]:
        return tuple(_held_as(result.dtype) for result in self.layer.outputs)

    @property
    def lower(self) -> Lower | None:
        return self.implementation.lower if isinstance(self.implementation, BuiltInLayer) else None

    @property
    def works_on_shapes(self) -> bool:
        """Whether it only turns shape tensors into others, so that it can run while its subnet is lowered."""
        kinds = {operand.kind for operand in self.layer.inputs} - {Kind.WEIGHT}
        kinds |= {result.kind for result in self.layer.outputs}
        return isinstance(self.implementation, BuiltInLayer) and kinds == {Kind.SHAPE}

    @property
    def _label(self) -> str:
        return f"dynamic layer {self.index} ({self.implementation.name})"

    @contextmanager
    def taking(self, inputs: Sequence[Tensor]) -> Iterator[None]:
        """Errors in the block name this layer and its inputs."""
        with running(self._label, inputs):
            try:
                yield
            except CommandError as error:  # How views say that they do not fit each other.
                raise ValueError(error) from error
            except Error as error:
                error.args = (f"{self._label} on {described(inputs)}: {error}",)
                raise

    def check(self, results: Sequence[Tensor]) -> None:
        """Refuse results that are not of the types that the IR declares."""
        given = [_storage(_array_type(result)) for result in results]
        declared = [_storage(dtype.numpy) for dtype in self.types]
        if given != declared:
            expected = ", ".join(map(str, self.types))
            raise FormatError(f"{self._label} gives {described(results)}, but the IR expects {expected}")
        for result in results:
            limits.check(f"the rank of a result of {self._label}", len(result.shape), limits.TENSOR_RANK)

    def compute(self, chip: Chip, inputs: Sequence[Array]) -> list[Array]:
        """Run the layer now, on arrays."""
        call = DynamicCall(
            chip=chip,
            inputs=tuple(
                x.view(dtype.numpy) if dtype else x for x, dtype in zip(inputs, self.retypes, strict=True)
            ),
            outputs=self.types,
            parameters=self.parameters,
            local=self.layer.local,
        )
        with self.taking(inputs):
            results = [np.asarray(result) for result in self.implementation.run(call)]
            if self.works_on_shapes:  # The compiler may misdeclare their type, and firmware believes it.
                results = [x.view(dtype.numpy) for x, dtype in zip(results, self.types, strict=True)]
        self.check(results)
        return results


def _held_as(dtype: DType) -> DType:
    """Between layers, a 4-bit element takes a byte."""
    return DType.integer(8, signed=dtype.is_signed) if dtype.bits == 4 else dtype


def _array_type(tensor: Tensor) -> np.dtype[np.generic]:
    return tensor.dtype.numpy if isinstance(tensor, View) else tensor.dtype


def _storage(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """Firmware does not always keep to the IR on whether bytes are signed."""
    return np.dtype(np.int8) if dtype == np.uint8 else dtype


def _declared_shape(layers: Sequence[Layer]) -> tuple[int, ...]:
    """The largest shape of the first layer's result, if a later global layer declares it."""
    same = {result.id for result in layers[0].outputs}
    for layer in layers[1:]:
        for operand in layer.inputs:
            if operand.kind is Kind.NEURON and operand.id in same:
                if not layer.local:
                    return operand.shape
                if layer.type in _CHANGES_OF_TYPE:
                    same.update(result.id for result in layer.outputs)
    return ()


def bind(
    ir: bytes, inputs: int, outputs: int, release: Release | None = None
) -> tuple[Graph, list[BoundLayer]]:
    """A subnet's graph and its bound layers. One error names all the layers that cannot run."""
    graph = _read_graph(bytes(ir), inputs, outputs)
    last_use = {key: index for index, layer in enumerate(graph.layers) for key in layer.tensors}
    made_locally: dict[int, tuple[int, DType]] = {}
    bound: list[BoundLayer] = []
    problems: dict[str, None] = {}
    for index, layer in enumerate(graph.layers):
        sources = [None if o.kind is Kind.WEIGHT else made_locally.get(o.id) for o in layer.inputs]
        retypes = tuple(source[1] if source and source[0] != layer.group else None for source in sources)
        expiring = frozenset(
            key for key in layer.tensors if last_use[key] == index and key not in graph.outputs
        )
        for result in layer.outputs:
            made_locally.pop(result.id, None)
            if layer.local:
                made_locally[result.id] = layer.group, _held_as(result.dtype)
        try:
            implementation, parameters = look_up(layer, release)
            if layer.type == _RESHAPE and layer.local and not parameters.rank:
                parameters.largest = _declared_shape(graph.layers[index:])
            bound.append(BoundLayer(index, layer, implementation, parameters, retypes, expiring))
        except UnsupportedError as error:
            problems[str(error)] = None
        if layer.type not in _TAKE_4_BITS and any(x.dtype and x.dtype.bits == 4 for x in layer.ends):
            problems[f"4-bit tensors are not supported in the dynamic layer {name_of(layer)}"] = None
    if problems:
        raise UnsupportedError("; ".join(problems))
    return graph, bound
