"""Finds the implementation of a layer by its type, and reads its parameters as its release wrote them."""

from types import SimpleNamespace
from typing import Any

from tpuhal import UnsupportedError, find_dynamic_layer
from tpuhal.hal import DynamicLayer, Release
from tpuhal_bm168x.dynamic.ir import Layer
from tpuhal_bm168x.dynamic.layers.define import BuiltInLayer
from tpuhal_bm168x.dynamic.releases import read_parameters
from tpuhal_layers.structs import decode

_NO_FP8 = "no compiler release can write it in a dynamic subnet"

# What else the vendor's compiler knows, and why it cannot run. None stands for a layer that a plugin may add.
_REFUSED: dict[int, tuple[str, str | None]] = {
    118: ("custom", None),
    145: ("deconv3d", "no compiler release writes its parameters"),
    171: ("selective_scan", "no compiler release writes its parameters"),
    175: ("fused_mlp", "the vendor's simulator aborts on it in a dynamic subnet; compile without --dynamic"),
    176: ("fp8_matmul", _NO_FP8),
    178: ("operator_without_a_dynamic_form", "the compiler wrote nothing for it; compile without --dynamic"),
    10005: ("insert", "the compiler leaves its parameters unwritten, and the firmware aborts on it"),
    10010: ("w8a8_block_matmul", _NO_FP8),
}
_UNKNOWN = "unknown", None


def name_of(layer: Layer) -> str:
    known = find_dynamic_layer(layer.type)
    return known.name if known else _REFUSED.get(layer.type, _UNKNOWN)[0]


def look_up(layer: Layer, release: Release | None) -> tuple[DynamicLayer, SimpleNamespace]:
    """A layer's implementation and its decoded parameters."""
    known = find_dynamic_layer(layer.type)
    try:
        if known is None:
            reason = _REFUSED.get(layer.type, _UNKNOWN)[1] or "a plugin can add it with tpuhal_dynamic_layers"
            raise UnsupportedError(f"is not supported: {reason}")
        return known, SimpleNamespace(**_parameters(known, layer, release))
    except UnsupportedError as problem:
        raise UnsupportedError(
            f"the {'local' if layer.local else 'global'} dynamic layer {name_of(layer)} "
            f"(type {layer.type}, {len(layer.parameters)} bytes of parameters) {problem}"
        ) from None


def _parameters(known: DynamicLayer, layer: Layer, release: Release | None) -> dict[str, Any]:
    layouts = known.local_layouts if layer.local else known.layouts
    if not layouts:
        raise UnsupportedError("is not supported in that place; compile with --disable_layer_group")
    if isinstance(known, BuiltInLayer):
        fields = known.definition.local_fields if layer.local else known.definition.fields
        return read_parameters(fields, layer.parameters, len(layer.inputs), release)
    for layout in layouts:
        if layout.itemsize == len(layer.parameters):
            return decode(layout, layer.parameters)
    sizes = " or ".join(str(layout.itemsize) for layout in layouts)
    raise UnsupportedError(f"is not supported: its parameters are known at {sizes} bytes")
