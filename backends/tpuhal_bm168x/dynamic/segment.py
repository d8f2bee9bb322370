"""Segments: neighbouring dynamic layers as one run of micro-ops, made once for given input shapes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from tpuhal.numerics import Array, DType
from tpuhal.sim import Host, Op, View, clamp, host_view, prepare, wrap
from tpuhal_bm168x.dynamic.binding import BoundLayer, Tensor
from tpuhal_bm168x.dynamic.ir import Kind, Operand
from tpuhal_bm168x.dynamic.layers.define import Lower, firmware_fault, listed
from tpuhal_bm168x.dynamic.lowering import Lowering
from tpuhal_bm168x.dynamic.work import Measure, measure
from tpuhal_bm168x.dynamic.workspace import Workspace
from tpuhal_bm168x.isa.chips import Bm168xChip


class Segment:
    """Lowered layers, and what they took for granted: their inputs' forms, and the numbers that gave shapes.

    `stop` is the index of the first layer after them. `overwritten` are the tensors that they update.
    `measures` has the work of each layer.
    """

    def __init__(self) -> None:
        self.stop = 0
        self.forms: dict[int, tuple[tuple[int, ...], np.dtype[np.generic]]] = {}
        self.values: dict[int, bytes] = {}
        self.weight_values: list[tuple[Array, bytes]] = []
        self.given: dict[int, Array] = {}
        self.results: dict[int, Tensor] = {}
        self.overwritten: set[int] = set()
        self.measures: list[Measure] = []
        self.replay: Callable[[], None] = lambda: None

    def fits(self, tensors: Mapping[int, Array]) -> bool:
        return (
            all((tensors[key].shape, tensors[key].dtype) == form for key, form in self.forms.items())
            and all(tensors[key].tobytes() == data for key, data in self.values.items())
            and all(weight.tobytes() == data for weight, data in self.weight_values)
        )

    def run(self, tensors: Mapping[int, Array]) -> dict[int, Array]:
        """The tensors that later layers, or the caller, need from these."""
        self.given.update(tensors)
        try:
            self.replay()
        finally:
            self.given.clear()
        return {key: x.read() if isinstance(x, View) else x for key, x in self.results.items()}


class _ValueNotKnown(Exception):
    """A layer needs the numbers in a tensor that its own segment computes, so it must start the next one."""


class SegmentBuilder:
    """Lowers layers on `given` tensors until it meets one that has to wait for their results."""

    def __init__(
        self,
        chip: Bm168xChip,
        given: Mapping[int, Array],
        weight: Callable[[Operand], Array],
        chunks: list[View],
    ) -> None:
        self._chip, self._given, self._weight = chip, given, weight
        self._workspace = Workspace(chunks)
        self._segment = Segment()
        self._loaded: dict[int, View] = {}
        self._group_batches: dict[int, int | None] = {}
        self._groups: list[list[Op]] = []

    def build(self, layers: Iterable[BoundLayer]) -> Segment:
        segment = self._segment
        for bound in layers:
            segment.stop = bound.index
            try:
                if bound.works_on_shapes:
                    results: Sequence[Tensor] = bound.compute(
                        self._chip, [*map(self._value, bound.layer.inputs)]
                    )
                elif bound.lower:
                    results = self._lowered(bound, bound.lower)
                else:
                    break
            except _ValueNotKnown:
                break
            segment.stop += 1
            segment.results.update(zip((result.id for result in bound.layer.outputs), results, strict=True))
            for key in bound.expiring - segment.overwritten:
                segment.results.pop(key, None)
                self._loaded.pop(key, None)
            live = (*segment.results.values(), *self._loaded.values())
            self._workspace.release(tensor for tensor in live if isinstance(tensor, View))
        segment.replay = prepare(self._groups)
        return segment

    def _lowered(self, bound: BoundLayer, lower: Lower) -> list[Tensor]:
        operands = bound.layer.inputs
        ops: list[Op] = []
        views = [self._view(operand, ops) for operand in operands]
        leading = (
            x.shape[0] for x, o in zip(views, operands, strict=True) if x.shape and o.kind is Kind.NEURON
        )
        call = Lowering(
            chip=self._chip,
            inputs=tuple(
                x.astype(dtype) if dtype else x for x, dtype in zip(views, bound.retypes, strict=True)
            ),
            outputs=bound.types,
            local=bound.layer.local,
            value=lambda position: self._value(operands[position]),
            is_weight=tuple(operand.kind is Kind.WEIGHT for operand in operands),
            workspace=self._workspace,
            group_batch=self._group_batches.setdefault(bound.layer.group, next(leading, None)),
            packed={
                position: o.shape[-1]
                for position, o in enumerate(operands)
                if o.kind is Kind.WEIGHT and o.dtype and o.dtype.bits == 4 and o.shape
            },
            has_4_bit_activations=any(
                x.dtype and x.dtype.bits == 4 and x.kind is not Kind.WEIGHT for x in bound.layer.ends
            ),
            ops=ops,
        )
        with bound.taking(views):
            results = [
                call.dense(x) if isinstance(x, View) else x for x in listed(lower(call, bound.parameters))
            ]
            for position, result in enumerate(bound.layer.outputs):
                if result.dtype.bits == 4 and isinstance(x := results[position], View):
                    results[position] = _narrowed(call, x, result.dtype)
            for position, view in call.updates.items():
                self._overwrite(call, operands[position], views[position], view)
        bound.check(results)
        self._groups.append(call.ops)
        self._segment.measures.append(measure(bound.layer, views, results, sum(op.macs for op in call.ops)))
        return results

    def _overwrite(self, call: Lowering, operand: Operand, old: View, new: View) -> None:
        if operand.kind is Kind.WEIGHT:
            raise ValueError("it would overwrite a weight")
        self._segment.results[operand.id] = call.reshape(new, *old.shape)
        self._segment.overwritten.add(operand.id)

    def _view(self, operand: Operand, ops: list[Op]) -> View:
        if operand.kind is Kind.WEIGHT:
            return host_view(self._weight(operand))
        key, segment = operand.id, self._segment
        if key in segment.results:
            tensor = segment.results[key]
            return tensor if isinstance(tensor, View) else host_view(tensor)
        if key not in self._loaded:
            array = self._input(key)
            view = self._loaded[key] = self._workspace.take(array.shape, DType.of(array.dtype))
            ops.append(Host(partial(_load, view, segment.given, key), targets=[view]))
        return self._loaded[key]

    def _input(self, key: int) -> Array:
        array = self._given[key]
        self._segment.forms[key] = array.shape, array.dtype
        return array

    def _value(self, operand: Operand) -> Array:
        segment = self._segment
        if operand.kind is Kind.WEIGHT:
            weight = self._weight(operand)
            segment.weight_values.append((weight, weight.tobytes()))
            return weight
        if operand.id not in segment.results:
            array = self._input(operand.id)
            segment.values[operand.id] = array.tobytes()
            return array
        tensor = segment.results[operand.id]
        if isinstance(tensor, View):
            raise _ValueNotKnown
        return tensor


def _narrowed(call: Lowering, x: View, dtype: DType) -> View:
    """A layer's 8-bit results, kept within 4 bits. They may be read with another signedness than theirs."""
    if call.local:
        firmware_fault(call, "aborts on 4-bit tensors")
    held = x.astype(DType.integer(8, signed=dtype.is_signed))
    read_as = DType.integer(4, signed=x.dtype.is_signed)
    return call.compute(x.dtype, lambda value: wrap(clamp(value, *dtype.range), read_as), held)


def _load(view: View, given: Mapping[int, Array], key: int) -> None:
    view.write(given[key])
