"""The built-in layers. Importing a module defines its layers."""

from tpuhal_bm168x.dynamic.layers import (  # noqa: F401
    activations,
    attention,
    binary,
    conversions,
    convolution,
    delta_rule,
    detection,
    fused_attention,
    indexing,
    mask_rcnn,
    matrix,
    movement,
    normalization,
    pooling,
    recurrent,
    reduction,
    resize,
    shapes,
)
from tpuhal_bm168x.dynamic.layers.define import built_in_layers

LAYERS = built_in_layers()

__all__ = ["LAYERS"]
