"""Every layer, by the name or number that models know it by."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence

import attrs
import numpy as np

from tpuhal import FormatError
from tpuhal.hal import CpuCall, CpuLayer
from tpuhal.numerics import Array
from tpuhal_cpu_layers import (
    conversions,
    deformable,
    detectors,
    indexing,
    rcnn,
    reductions,
    resize,
    sampling,
    selection,
    ssd,
)
from tpuhal_cpu_layers.call import Call

Body = Callable[[Call], Sequence[Array]]


def _results(call: Call, body: Body) -> list[Array]:
    """Run a layer, and give its results' bits the types that the model declares."""
    with np.errstate(all="ignore"):
        results = body(call)
    outputs = call.given.outputs
    call.require(len(outputs) <= len(results), f"has {len(results)} outputs at most, not {len(outputs)}")
    typed = []
    for index, (result, output) in enumerate(zip(results, outputs, strict=False)):
        call.reserve(*result.shape, output=index)
        if result.itemsize * 8 != output.dtype.bits:
            raise call.malformed(f"gives {result.dtype} as output {index}, not {output.dtype}")
        typed.append(np.asarray(result, order="C").view(output.dtype.numpy))
    return typed


def _fill(result: Array, shape: tuple[int, ...]) -> Array:
    if result.size == math.prod(shape):
        return result.reshape(shape)
    filled = np.zeros(shape, result.dtype)
    filled.reshape(-1)[: result.size] = result.ravel()
    return filled


@attrs.frozen
class Routine:
    """A cvimodel's routine. Its outputs always have their declared shapes; what it leaves unused is zero."""

    name: str
    body: Body

    def __call__(self, given: CpuCall) -> list[Array]:
        results = _results(Call(self.name, given, given.parameters), self.body)
        return [_fill(result, output.shape) for result, output in zip(results, given.outputs, strict=True)]


@attrs.frozen
class Operator:
    """A bmodel's layer, with the fields of its C struct as `name:code`. It sets its outputs' shapes."""

    name: str
    body: Body
    fields: str

    def __call__(self, given: CpuCall) -> list[Array]:
        names, codes = zip(*(field.split(":") for field in self.fields.split()), strict=True)
        layout = struct.Struct("<" + "".join(codes))
        size = len(given.raw_parameters)
        if size < layout.size:
            raise FormatError(f"CPU layer {self.name} needs {layout.size} bytes of parameters, not {size}")
        parameters = dict(zip(names, layout.unpack_from(given.raw_parameters), strict=True))
        return _results(Call(self.name, given, parameters), self.body)


ROUTINES: Mapping[str, Body] = {
    "argmax": selection.argmax,
    "argmax_v3": selection.argmax_and_values,
    "argmax_with_conf": selection.argmax_pairs,
    "cpu_reduce_max": reductions.reduce_max,
    "cpu_reduce_mean": reductions.reduce_mean,
    "cumsum": reductions.cumulative_sum,
    "deform_conv2d": deformable.convolve,
    "deform_im2col": deformable.to_columns,
    "detectionoutput": ssd.detect,
    "embedding": indexing.embedding,
    "frcn_detection": rcnn.detect,
    "gatherelements_pt": indexing.gather_elements,
    "gathernd_tf": indexing.gather_nd_padded,
    "grid_sampler": sampling.grid_sampler,
    "instance_norm": reductions.instance_norm,
    "interp": resize.interpolate,
    "pixelshuffle": conversions.pixel_shuffle,
    "preprocess": conversions.preprocess,
    "proposal": rcnn.propose,
    "quant": conversions.convert,
    "reduce_l2": reductions.reduce_l2,
    "retinaface_detection": detectors.retinaface,
    "roi_pooling": rcnn.pool_regions,
    "softmax": reductions.softmax,
    "softmax_cpu": reductions.softmax,
    "topk": selection.top_values,
    "transpose": conversions.to_channels_first,
    "yolo_detection": detectors.yolo,
}

OPERATORS: Mapping[int, Operator] = {
    17: Operator("topk", selection.top_k_with_indices, "k:i axis:i sorted:? descending:? values_only:?"),
    19: Operator("gathernd_tf", indexing.gather_nd, "indices_are_integers:i batch_dims:i"),
    29: Operator("gatherelements_pt", indexing.gather_elements, "axis:i"),
    38: Operator(
        "roi_align",
        sampling.align_regions,
        "pooled_h:i pooled_w:i spatial_scale:f sampling_ratio:i aligned:?",
    ),
    40: Operator("grid_sampler", sampling.grid_sampler, "mode:i padding_mode:i align_corners:?"),
    46: Operator("onnx_nms", detectors.non_maximum_suppression, "center_point_box:i max_output_size:i"),
    47: Operator(
        "deform_gather",
        deformable.gather,
        "modulated:?xxx deform_group:i kernel_h:i kernel_w:i padding_t:i padding_b:i padding_l:i padding_r:i"
        " stride_h:i stride_w:i dilation_h:i dilation_w:i mode:i",
    ),
    56: Operator("tensor_scatter", indexing.scatter, "dtype:i operation:i"),
}

LAYERS: dict[str | int, CpuLayer] = {name: Routine(name, body) for name, body in ROUTINES.items()}
LAYERS.update(OPERATORS.items())
