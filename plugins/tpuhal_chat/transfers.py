"""Moves arrays to and from a model. bf16 is f32 on the host, because ml_dtypes is slow to import."""

from collections.abc import Sequence

import numpy as np

import tpuhal
from tpuhal.hal import DeviceTensor, Observer
from tpuhal.numerics import Array, DType


def widened(raw: Array, dtype: DType) -> Array:
    """The values that these bytes hold."""
    if dtype is DType.BF16:
        return (raw.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return raw.view(dtype.numpy)


def read(tensor: DeviceTensor) -> Array:
    return widened(tensor.buffer.memory.read(tensor.buffer[: tensor.nbytes]), tensor.dtype).reshape(
        tensor.shape
    )


def write(tensor: DeviceTensor, values: Array) -> DeviceTensor:
    """The start of `tensor`, which now holds these values, rounded to its type."""
    tensor = tensor.reshape(values.shape)
    if tensor.dtype is DType.BF16:
        bits = values.astype(np.float32).view(np.uint32)
        tensor.buffer.write(((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16))
    else:
        tensor.write(values.astype(tensor.dtype.numpy))
    return tensor


def run(
    model: tpuhal.Model,
    net: str,
    inputs: Sequence[Array],
    *,
    stage: int = 0,
    observers: Sequence[Observer] = (),
) -> list[Array]:
    """A net's outputs, by way of the buffers of a stage that has room for the inputs."""
    own = model.buffers(net, stage=stage)
    placed = [write(tensor, values) for tensor, values in zip(own.inputs, inputs, strict=True)]
    return list(map(read, model.launch(placed, net=net, outputs=own.outputs, observers=observers).values()))
