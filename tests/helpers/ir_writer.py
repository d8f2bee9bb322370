"""Writes small pieces of dynamic IR, and runs them, for cases that no compiler would produce."""

import struct

import numpy as np

import tpuhal
from tpuhal.hal import AddressMap, Binding, DeviceTensor, DynamicLaunch
from tpuhal.numerics import DType

CODES = {"f32": 0, "f16": 1, "i8": 2, "u8": 3, "i32": 6, "bf16": 8, "i4": 9, "f8e4m3": 13}
WEIGHTS = 1 << 32


def words(*numbers):
    return b"".join(struct.pack("<f" if isinstance(number, float) else "<i", number) for number in numbers)


def neuron(tensor, dtype="f32"):
    return struct.pack("<BIIBB", 0, tensor, CODES[dtype], 0, 0)


def weight(offset, dtype, shape):
    return struct.pack(f"<BIIB{len(shape)}iQ", 1, 999, CODES[dtype], len(shape), *shape, WEIGHTS + offset)


def layer(code, inputs, outputs, parameters=b"", *, old_magic=False):
    """A group of one global layer. `outputs` maps tensor ids to types."""
    results = [struct.pack("<BIIQB", 0, tensor, CODES[dtype], 0, 0) for tensor, dtype in outputs.items()]
    body = b"".join([words(len(inputs)), *inputs, words(len(results)), *results, parameters])
    magic, header = (0x0F00FFFF, b"") if old_magic else (0x1F00FFFF, bytes(16))
    return struct.pack("<2xHxBBBB7x", 1, 0, 0, 0, 1) + words(code, magic, len(body)) + header + body


def subnet(inputs, outputs, *groups):
    return words(*inputs, *outputs, len(groups)) + b"".join(groups)


def run(ir, inputs, output_types, *, weights=b"\0", room=4096):
    """The outputs, of at most `room` elements each."""
    with tpuhal.open_device("bm1684x-sim") as device:
        tensors = [DeviceTensor.allocate(device.memory, DType.of(x.dtype), x.shape) for x in inputs]
        for tensor, x in zip(tensors, inputs, strict=True):
            tensor.write(x)
        outputs = [DeviceTensor.allocate(device.memory, DType(dtype), (room,)) for dtype in output_types]
        stored = device.memory.allocate(len(weights))
        stored.write(weights)
        regions = AddressMap([Binding(WEIGHTS, stored)])
        launch = DynamicLaunch(ir=ir, inputs=tuple(tensors), outputs=tuple(outputs), regions=regions)
        shapes = device.load_module().launch_dynamic(launch)
        return [output.reshape(shape).numpy() for output, shape in zip(outputs, shapes, strict=True)]


def run_layer(code, inputs, output_type, parameters=b""):
    inputs = [np.asarray(x) for x in inputs]
    ids = range(len(inputs))
    operands = [neuron(tensor, str(DType.of(x.dtype))) for tensor, x in enumerate(inputs)]
    ir = subnet(ids, [99], layer(code, operands, {99: output_type}, parameters))
    return run(ir, inputs, [output_type])[0]
