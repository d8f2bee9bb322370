"""Writes ONNX graphs with seeded weights, a layer a call."""

import math
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Tensor(NamedTuple):
    name: str
    channels: int


class Graph:
    """A network under construction. Convolutions have their batch norms folded in, and then `activation`."""

    def __init__(self, shape, activation="Relu", kind=TensorProto.FLOAT):
        self.batch, self.activation = shape[0], activation
        self.input = Tensor("input", shape[1])
        self._declared = helper.make_tensor_value_info("input", kind, shape)
        self._nodes, self._constants, self._random = [], [], np.random.default_rng(0)
        self.first_float_layer = math.inf

    def keep_floats(self):
        """The layers from here on stay out of INT8."""
        self.first_float_layer = len(self._nodes)

    def model(self, outputs):
        declared = [helper.make_tensor_value_info(each.name, TensorProto.FLOAT, None) for each in outputs]
        graph = helper.make_graph(self._nodes, "net", [self._declared], declared, self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def constant(self, values, dtype=np.int64):
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return Tensor(name, 0)

    def weights(self, *shape, mean=0):
        deviation = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1
        return self.constant(self._random.standard_normal(shape, np.float32) * deviation + mean, np.float32)

    def op(self, kind, *inputs, channels=None, **attributes):
        name = f"layer{len(self._nodes)}"
        names = [each.name if each else "" for each in inputs]
        self._nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return Tensor(name, channels or inputs[0].channels)

    def activate(self, x, kind=None):
        match kind or self.activation:
            case "SiLU":
                return self.op("Mul", x, self.op("Sigmoid", x))
            case "Relu6":
                return self.op("Clip", x, self.constant(0, np.float32), self.constant(6, np.float32))
            case "LeakyRelu":
                return self.op("LeakyRelu", x, alpha=0.1)
            case "PRelu":
                return self.op("PRelu", x, self.weights(x.channels, 1, 1))
            case other:
                return self.op(other, x)

    def linear(self, x, channels, kernel=1, stride=1, *, groups=1, padded=True):
        """A convolution with no activation."""
        kernel = list(kernel) if isinstance(kernel, tuple) else [kernel] * 2
        return self.op(
            "Conv",
            x,
            self.weights(channels, x.channels // groups, *kernel),
            self.weights(channels),
            channels=channels,
            kernel_shape=kernel,
            strides=[stride] * 2,
            pads=[(side - 1) // 2 * padded for side in kernel] * 2,
            group=groups,
        )

    def conv(self, x, *arguments, **options):
        return self.activate(self.linear(x, *arguments, **options))

    def chain(self, x, *layers, **options):
        """Convolutions in a row, each given as (channels, kernel) or (channels, kernel, stride)."""
        for layer in layers:
            x = self.conv(x, *layer, **options)
        return x

    def norm(self, x):
        statistics = (self.weights(x.channels, mean=mean) for mean in (1, 0, 0, 1))
        return self.op("BatchNormalization", x, *statistics)

    def pool(self, x, kernel, stride, padding=0, kind="MaxPool", **attributes):
        kernel, stride = ([*each] if isinstance(each, tuple) else [each] * 2 for each in (kernel, stride))
        pads = [*padding] if isinstance(padding, tuple) else [padding] * 4
        return self.op(kind, x, kernel_shape=kernel, strides=stride, pads=pads, **attributes)

    def concat(self, *parts, axis=1):
        return self.op("Concat", *parts, axis=axis, channels=sum(part.channels for part in parts))

    def slice(self, x, start, stop, axis=1, step=1):
        bounds = (self.constant([each]) for each in (start, stop, axis, step))
        return self.op("Slice", x, *bounds, channels=len(range(start, stop, step)) if axis == 1 else None)

    def halves(self, x):
        return self.slice(x, 0, x.channels // 2), self.slice(x, x.channels // 2, x.channels)

    def reshape(self, x, *shape):
        """The batch stays, and a 0 keeps a side as it is."""
        return self.op("Reshape", x, self.constant([self.batch, *shape]))

    def transpose(self, x, *order):
        return self.op("Transpose", x, perm=order)

    def upsample(self, x, factor=2):
        scales = self.constant([1, 1, factor, factor], np.float32)
        return self.op(
            "Resize", x, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )

    def dense(self, x, channels):
        product = self.op("MatMul", x, self.weights(x.channels, channels), channels=channels)
        return self.op("Add", product, self.weights(channels))

    def classify(self, x):
        return [self.dense(self.op("Flatten", self.op("GlobalAveragePool", x)), 1000)]
