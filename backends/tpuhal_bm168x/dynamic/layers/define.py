"""The two kinds of built-in dynamic layer.

A `layer` asks for micro-ops on views, and so shares the rules and the speed of commands. A `host_layer`
computes on arrays: data decides what it reads or how large its result is, or it works on shapes.
"""

import warnings
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import attrs
import numpy as np

from tpuhal import limits
from tpuhal.hal import DynamicCall, DynamicLayer
from tpuhal.numerics import Array
from tpuhal.sim import View, host_view, run
from tpuhal_bm168x.dynamic.lowering import Lowering
from tpuhal_bm168x.dynamic.releases import newest_layouts
from tpuhal_bm168x.dynamic.workspace import Workspace
from tpuhal_bm168x.isa.chips import CHIPS
from tpuhal_layers.catalog import Catalog, Definition

Parameters = SimpleNamespace
Lower = Callable[[Lowering, Parameters], View | Array | list[View]]
Compute = Callable[[DynamicCall, Parameters], Array | list[Array]]

layer = Catalog[Lower]()
host_layer = Catalog[Compute]()


@attrs.frozen(kw_only=True)
class BuiltInLayer(DynamicLayer):
    """A layer whose layouts are known for each release. `lower` is None for a host layer."""

    definition: Definition[Any]
    lower: Lower | None


def built_in_layers() -> dict[int, DynamicLayer]:
    """The layers that have been defined so far, as the hook offers them."""
    catalogs: list[Catalog[Any]] = [layer, host_layer]
    return {
        int(code): _built_in(definition, definition.function if catalog is layer else None)
        for catalog in catalogs
        for code, definition in catalog.definitions.items()
    }


def _built_in(definition: Definition[Any], lower: Lower | None) -> BuiltInLayer:
    def compute(call: DynamicCall) -> Sequence[Array]:
        if lower is None:
            return listed(definition.function(call, call.parameters))
        return evaluated(lower, call, call.inputs)

    return BuiltInLayer(
        name=definition.name,
        run=compute,
        layouts=newest_layouts(definition.fields),
        local_layouts=newest_layouts(definition.local_fields),
        definition=definition,
        lower=lower,
    )


def evaluated(lower: Lower, call: DynamicCall, inputs: Sequence[Array]) -> list[Array]:
    """Lower a layer, or a part of one, on arrays and run it once."""
    lowering = Lowering(
        chip=CHIPS[call.chip.name],
        inputs=tuple(map(host_view, inputs)),
        outputs=call.outputs,
        local=call.local,
        value=inputs.__getitem__,
        is_weight=(False,) * len(inputs),
        workspace=Workspace([]),
    )
    results = listed(lower(lowering, call.parameters))
    run(lowering.ops)
    return [result.read() if isinstance(result, View) else result for result in results]


def listed(results: Any) -> list[Any]:
    return results if isinstance(results, list) else [results]


def signed_as_input(call: Lowering, result: View, position: int = 0) -> View:
    """After some layers, firmware reads 8-bit results with an input's signedness, not their own."""
    source = call.inputs[position].dtype
    if source is result.dtype or not source.itemsize == result.dtype.itemsize == 1:
        return result
    firmware_fault(call, "reads some 8-bit results with the wrong signedness", copied=True)
    return result.astype(source)


def firmware_fault(call: Lowering | DynamicCall, fault: str, *, copied: bool = False) -> None:
    """Tell the user that the chip gets this layer wrong, and whether tpuhal's result is wrong too."""
    outcome = "and so does tpuhal" if copied else "while tpuhal computes what the layer means"
    remedy = "without --dynamic" + " or with --disable_layer_group" * call.local
    warnings.warn(
        f"in a dynamic subnet, the chip's firmware {fault}, {outcome}; compile {remedy}", stacklevel=2
    )


def integers(tensor: Array) -> list[int]:
    """The numbers in a tensor that holds a shape or positions, which may have a float type."""
    limits.check("the length of a shape tensor", tensor.size, 2 * limits.TENSOR_RANK)
    return [int(number) for number in tensor.astype(np.float64).ravel()]
