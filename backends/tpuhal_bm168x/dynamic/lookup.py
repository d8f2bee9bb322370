"""Finds the implementation of a layer by its type, its place, and the length of its parameters."""

from types import SimpleNamespace

import numpy as np

from tpuhal import registry
from tpuhal.errors import UnsupportedError
from tpuhal.hal import DynamicLayer
from tpuhal_bm168x.dynamic.ir import Layer

# What else the vendor's compiler emits, so that a refusal can say what is missing.
_OTHER_NAMES = {
    2: "local_response_norm",
    115: "gru",
    118: "custom",
    120: "max_unpool",
    126: "index_put",
    129: "deform_gather",
    136: "integer_dequantize",
    139: "scale_lut",
    145: "deconv3d",
    156: "attention",
    161: "mask_rcnn_rpn",
    162: "mask_rcnn_box_pooler",
    163: "mask_rcnn_boxes",
    164: "mask_rcnn_mask_pooler",
    167: "randn_like",
    169: "roi_extractor",
    171: "selective_scan",
    175: "fused_mlp",
    176: "fp8_matmul",
    177: "fused_attention",
    10001: "low_precision_attention",
    10005: "insert",
    10006: "chunk_gated_delta_rule",
    10007: "recurrent_gated_delta_rule",
    10008: "concat_slice",
    10010: "w8a8_block_matmul",
    10011: "quantized_gather",
}


def _registered(layer: Layer) -> DynamicLayer | None:
    return registry.table("tpuhal_dynamic_layers").get(layer.type)


def name_of(layer: Layer) -> str:
    known = _registered(layer)
    return known.name if known else _OTHER_NAMES.get(layer.type, "unknown")


def look_up(layer: Layer) -> tuple[DynamicLayer, SimpleNamespace]:
    """A layer's implementation and its decoded parameters."""
    known, size = _registered(layer), len(layer.parameters)
    place = "local" if layer.local else "global"
    label = f"the {place} dynamic layer {name_of(layer)} (type {layer.type}, {size} bytes of parameters)"
    if known is None:
        raise UnsupportedError(f"{label} is not supported; a plugin can add it with tpuhal_dynamic_layers")
    layouts = known.local_layouts if layer.local else known.layouts
    for layout in layouts:
        if layout.itemsize == size:
            record = np.ndarray((), layout, layer.parameters)
            return known, SimpleNamespace(**{name: record[name].tolist() for name in layout.names or ()})
    if not layouts:
        raise UnsupportedError(f"{label} is not supported in that place; compile with --disable_layer_group")
    sizes = sorted(layout.itemsize for layout in layouts)
    accepted = " or ".join(map(str, sizes)) if len(sizes) < 4 else f"{sizes[0]} to {sizes[-1]}"
    raise UnsupportedError(f"{label} is not supported: its parameters are known at {accepted} bytes")
