"""Runs a dynamic subnet on whole tensors of their real shapes: segments of micro-ops, and host layers."""

import math
from collections import defaultdict, deque

from tpuhal import FormatError, InputError
from tpuhal.hal import DeviceTensor, DynamicLaunch, HostMemory, LayerWork, Release
from tpuhal.numerics import Array
from tpuhal.sim import View
from tpuhal_bm168x.dynamic.binding import bind
from tpuhal_bm168x.dynamic.ir import Kind, Operand
from tpuhal_bm168x.dynamic.segment import Segment, SegmentBuilder
from tpuhal_bm168x.dynamic.work import Measure, layer_work, measure
from tpuhal_bm168x.isa.chips import Bm168xChip
from tpuhal_layers.catalog import described

_SHAPES_KEPT = 4


class Interpreter:
    """Runs one subnet on one set of regions, for one thread, and keeps the segments of recent input shapes.

    Their micro-ops read weights where the device holds them, and work in `chunks`, which subnets share.
    """

    def __init__(
        self, launch: DynamicLaunch, chip: Bm168xChip, release: Release | None, chunks: list[View]
    ) -> None:
        self._graph, self._layers = bind(launch.ir, len(launch.inputs), len(launch.outputs), release)
        self._chip, self._regions, self._chunks = chip, launch.regions, chunks
        self._segments: dict[int, deque[Segment]] = defaultdict(lambda: deque(maxlen=_SHAPES_KEPT))

    @property
    def is_stale(self) -> bool:
        """Whether the memory that its segments read may no longer be the weights'."""
        buffers = (binding.buffer for binding in self._regions.bindings)
        return any(buffer.freed or not isinstance(buffer.memory, HostMemory) for buffer in buffers)

    def run(self, launch: DynamicLaunch) -> list[tuple[int, ...]]:
        """Write the outputs, and any input that a layer updates. Return the outputs' real shapes."""
        tensors, updated = self._evaluate(launch, [])
        for key, tensor in zip(self._graph.inputs, launch.inputs, strict=True):
            if key in updated:
                _store(updated[key], tensor)
        for key, output in zip(self._graph.outputs, launch.outputs, strict=True):
            _store(tensors[key], output)
        return [tensors[key].shape for key in self._graph.outputs]

    def count(self, launch: DynamicLaunch) -> list[LayerWork]:
        """The work of each layer. It runs them to learn their shapes, but writes nothing to the device."""
        measures: list[Measure] = []
        self._evaluate(launch, measures)
        return layer_work(self._graph, measures)

    def _evaluate(
        self, launch: DynamicLaunch, measures: list[Measure]
    ) -> tuple[dict[int, Array], dict[int, Array]]:
        """The tensors that are left at the end, and the inputs that layers updated."""
        inputs = dict(zip(self._graph.inputs, launch.inputs, strict=True))
        tensors = {key: tensor.numpy() for key, tensor in inputs.items()}
        updated: dict[int, Array] = {}
        position = 0
        while position < len(self._layers):
            bound, start = self._layers[position], position
            if bound.lower or bound.works_on_shapes:
                segment = self._segment(position, tensors)
                tensors.update(segment.run(tensors))
                updated.update({key: tensors[key] for key in segment.overwritten if key in inputs})
                measures += segment.measures
                position = segment.stop
            else:
                operands = [
                    self._weight(o) if o.kind is Kind.WEIGHT else tensors[o.id] for o in bound.layer.inputs
                ]
                results = bound.compute(self._chip, operands)
                tensors.update(zip((result.id for result in bound.layer.outputs), results, strict=True))
                measures.append(measure(bound.layer, operands, results, 0))
                position += 1
            for done in self._layers[start:position]:
                for key in done.expiring:
                    tensors.pop(key, None)
        return tensors, updated

    def _segment(self, position: int, tensors: dict[int, Array]) -> Segment:
        known = self._segments[position]
        segment = next((segment for segment in known if segment.fits(tensors)), None)
        if segment is None:
            segment = SegmentBuilder(self._chip, tensors, self._weight, self._chunks).build(
                self._layers[position:]
            )
        else:
            known.remove(segment)
        known.appendleft(segment)
        return segment

    def _weight(self, operand: Operand) -> Array:
        """4-bit weights come as their bytes. Each of their rows starts a new one."""
        assert operand.dtype is not None
        shape = operand.shape
        if operand.dtype.bits == 4 and shape:
            shape = (*shape[:-1], operand.dtype.nbytes(shape[-1]))
        buffer = self._regions.buffer(operand.address, math.prod(shape) * operand.dtype.itemsize)
        buffer.memory.check(buffer)
        if buffer.size and isinstance(buffer.memory, HostMemory):
            start, whole = buffer.memory.locate(buffer.address, buffer.size)  # `view` would count as a write.
            data = whole[buffer.address - start :][: buffer.size]
            data.flags.writeable = False
        else:
            data = buffer.memory.read(buffer)
        return data.view(operand.dtype.numpy).reshape(shape)


def _store(values: Array, output: DeviceTensor) -> None:
    if values.itemsize != output.dtype.itemsize:
        raise FormatError(
            f"a dynamic subnet gives {described([values])} for an output of type {output.dtype}"
        )
    if output.dtype.nbytes(values.size) > output.buffer.size:
        raise InputError(
            f"these inputs make a dynamic subnet give {described([values])}, "
            f"but the output was compiled for at most {list(output.shape)}"
        )
    if output.dtype.bits == 4:
        output.reshape(values.shape).write(values.view(output.dtype.numpy))
    else:
        output.buffer.write(values)
