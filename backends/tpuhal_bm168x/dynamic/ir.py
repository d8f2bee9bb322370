"""Reads the layer-level IR (version 2) of a dynamic subnet.

The chip's firmware cuts a local group into slices that fit local memory. Slicing does not change results, so
reading flattens each group into layers that name their operands by tensor id or by global address.
"""

import enum
import math
import struct
from typing import Any

import attrs

from tpuhal import FormatError, UnsupportedError, limits
from tpuhal.numerics import DType
from tpuhal_bm168x.isa.launch_messages import ELEMENT_TYPES

_MAGIC = 0x0F00FFFF
_MAGIC_WITH_HEADER = 0x1F00FFFF
_H_SPLIT = 1
_FP8 = (12, 13)


class Kind(enum.IntEnum):
    NEURON = 0
    WEIGHT = 1
    SHAPE = 2


class _Dma(enum.IntEnum):
    LOAD_INPUT = 0
    STORE_OUTPUT = 1
    STORE = 3
    LOAD_WEIGHT = 4
    STORE_WIDE = 10
    STORE_OUTPUT_WIDE = 12
    LOAD = 13


@attrs.frozen
class Operand:
    """`shape` is the largest, and empty where the IR leaves it out. Only a weight's `address` is kept."""

    kind: Kind
    id: int
    dtype: DType | None = None
    shape: tuple[int, ...] = ()
    address: int = 0

    def __str__(self) -> str:
        name = f"{self.address:#x}" if self.kind is Kind.WEIGHT else f"%{self.id}"
        return name + (f":{self.dtype}" if self.dtype else "") + (str(list(self.shape)) if self.shape else "")

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@attrs.frozen
class Result:
    kind: Kind
    id: int
    dtype: DType

    def __str__(self) -> str:
        return f"%{self.id}:{self.dtype}"


@attrs.frozen
class Layer:
    type: int
    group: int
    local: bool
    inputs: tuple[Operand, ...]
    outputs: tuple[Result, ...]
    parameters: bytes

    @property
    def ends(self) -> list[Operand | Result]:
        """Its inputs and its outputs."""
        return [*self.inputs, *self.outputs]

    @property
    def tensors(self) -> list[int]:
        """The ids of the tensors that it reads or makes."""
        return [o.id for o in self.inputs if o.kind is not Kind.WEIGHT] + [
            result.id for result in self.outputs
        ]


@attrs.frozen
class Graph:
    """Tensor ids in the subnet's order, and layers in the order that they run."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    layers: tuple[Layer, ...]


class _Cursor:
    def __init__(self, data: bytes, start: int = 0, stop: int | None = None) -> None:
        self.data, self.position = data, start
        self.stop = len(data) if stop is None else stop

    def error(self, problem: str) -> FormatError:
        return FormatError(f"dynamic IR, byte {self.position}: {problem}")

    def take(self, size: int) -> "_Cursor":
        if size > self.stop - self.position:
            raise self.error(f"{size:,} bytes are needed, and {self.stop - self.position:,} are left")
        self.position += size
        return _Cursor(self.data, self.position - size, self.position)

    def read(self, fields: str) -> tuple[Any, ...]:
        return struct.unpack_from(f"<{fields}", self.data, self.take(struct.calcsize(f"<{fields}")).position)

    def word(self) -> int:
        return int(self.read("I")[0])

    def rest(self) -> bytes:
        return self.data[self.position : self.stop]

    def record(self) -> tuple[int, "_Cursor"]:
        """The type and body of a layer or a DMA."""
        code, magic, length = self.read("iII")
        if magic == _MAGIC_WITH_HEADER:
            self.take(16)  # Which cores run the layer, and whether they meet around it.
        elif magic != _MAGIC:
            raise self.error(f"a record starts with {magic:#x}, not {_MAGIC:#x} or {_MAGIC_WITH_HEADER:#x}")
        return code, self.take(length)

    def dtype(self) -> DType:
        code = self.word()
        if code in _FP8:
            raise UnsupportedError(
                "8-bit floats are not supported in dynamic subnets, where the vendor's simulator aborts on "
                "them; compile without --dynamic"
            )
        if code >= len(ELEMENT_TYPES):
            raise UnsupportedError(f"dynamic IR, byte {self.position}: element type {code} is not supported")
        return ELEMENT_TYPES[code]

    def shape(self) -> tuple[int, ...]:
        (rank,) = self.read("B")
        if rank > limits.TENSOR_RANK:
            raise self.error(f"a tensor has {rank} dimensions, over the limit of {limits.TENSOR_RANK}")
        shape = self.read(f"{rank}i")
        if any(extent < 0 for extent in shape):
            raise self.error(f"a tensor has the shape {list(shape)}")
        return shape

    def tensor(self) -> tuple[Kind, int]:
        kind, tensor = self.read("BI")
        if kind > max(Kind):
            raise self.error(f"a tensor is of kind {kind}, which is not neuron, weight or shape")
        return Kind(kind), tensor


def read_graph(ir: bytes, inputs: int, outputs: int) -> Graph:
    """The IR does not store how many inputs and outputs it has: the subnet's tensor lists tell."""
    cursor = _Cursor(ir)
    input_ids, output_ids = cursor.read(f"{inputs}I"), cursor.read(f"{outputs}I")
    layers = [layer for group in range(cursor.word()) for layer in _read_group(cursor, group)]
    if any(cursor.rest()):
        raise cursor.error(f"{len(cursor.rest()):,} bytes follow the last group")
    graph = Graph(input_ids, output_ids, tuple(layers))
    _check_flow(graph)
    return graph


def _read_group(cursor: _Cursor, group: int) -> list[Layer]:
    timesteps, inputs, outputs, flags, stages = cursor.read("2xHxBBBB7x")
    cursor.take(inputs * (16 if flags & _H_SPLIT else 4) + 4 * outputs)
    if timesteps == 1:
        return [_read_layer(*cursor.record(), group, local=False)]
    events: list[tuple[int, bool, int, _Cursor]] = []
    for _ in range(timesteps):
        for is_layer in (True, False):
            for _ in range(cursor.word()):
                stage = cursor.word() >> 16 if is_layer or stages > 1 else 0
                events.append((stage, is_layer, *cursor.record()))
    # Software pipelining puts a slice's loads and stores in the timesteps of its neighbours.
    events.sort(key=lambda event: event[0] if stages > 1 else 0)
    loads = _Loads()
    layers = []
    for _, is_layer, code, body in events:
        if is_layer:
            layer = _read_layer(code, body, group, local=True)
            layers.append(attrs.evolve(layer, inputs=tuple(loads.source(o, body) for o in layer.inputs)))
        else:
            loads.read(code, body)
    return layers


class _Loads:
    """What a group has loaded so far. A weight's load has no tensor id, so its local address stands in."""

    def __init__(self) -> None:
        self.tensors: dict[int, int] = {}
        self.weights: dict[int, int] = {}

    def read(self, code: int, body: _Cursor) -> None:
        if code == _Dma.LOAD_INPUT:
            tensor, source = body.read("4xH2xH")
            self.tensors[tensor] = source
        elif code == _Dma.LOAD:
            tensor, source = body.read("16xI4xI")
            self.tensors[tensor] = source
        elif code == _Dma.LOAD_WEIGHT:
            address, local_address = body.read("QI")
            self.weights[local_address] = address
        elif code not in list(_Dma):
            raise UnsupportedError(f"dynamic IR, byte {body.position}: DMA type {code} is not supported")

    def source(self, operand: Operand, body: _Cursor) -> Operand:
        if operand.kind is not Kind.WEIGHT:
            return attrs.evolve(operand, id=self.tensors.get(operand.id, operand.id), address=0)
        if operand.address not in self.weights:
            raise body.error(f"no weight has been loaded at local address {operand.address:#x}")
        return attrs.evolve(operand, address=self.weights[operand.address])


def _read_layer(code: int, body: _Cursor, group: int, *, local: bool) -> Layer:
    inputs = tuple(_read_local_input(body) if local else _read_input(body) for _ in range(body.word()))
    outputs = tuple(_read_output(body, local=local) for _ in range(body.word()))
    return Layer(code, group, local, inputs, outputs, body.rest())


def _read_input(body: _Cursor) -> Operand:
    operand = Operand(*body.tensor(), body.dtype(), body.shape())
    if operand.kind is Kind.WEIGHT:
        return attrs.evolve(operand, address=body.read("Q")[0])
    body.take(operand.kind is Kind.NEURON)
    return operand


def _read_local_input(body: _Cursor) -> Operand:
    kind, tensor = body.tensor()
    address = body.word()
    if kind is Kind.NEURON:
        return Operand(kind, tensor)
    return Operand(kind, tensor, body.dtype(), body.shape(), address)


def _read_output(body: _Cursor, *, local: bool) -> Result:
    kind, tensor = body.tensor()
    body.take(4 if local else 0)
    dtype = body.dtype()
    body.take(1 if local else 8 + (kind is Kind.NEURON))
    return Result(kind, tensor, dtype)


def _check_flow(graph: Graph) -> None:
    known = set(graph.inputs)
    for index, layer in enumerate(graph.layers):
        for operand in layer.inputs:
            if operand.kind is not Kind.WEIGHT and operand.id not in known:
                raise FormatError(f"dynamic IR: layer {index} reads tensor {operand.id} before it is made")
        known.update(result.id for result in layer.outputs)
    for tensor in graph.outputs:
        if tensor not in known:
            raise FormatError(f"dynamic IR: no layer makes the output tensor {tensor}")
