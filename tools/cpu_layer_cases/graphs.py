"""Tiny graphs of independent layers, written as MLIR for the vendor's compiler."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = Sequence[int]

# bf16 travels as its bits, in a type that no layer here uses for anything else.
BF16 = np.dtype(np.uint32)
ELEMENTS = {
    "float32": "f32",
    "uint32": "bf16",
    "int8": "i8",
    "uint8": "ui8",
    "int16": "i16",
    "uint16": "ui16",
    "int32": "i32",
}


class Weight(NamedTuple):
    """An operand that is stored in the model rather than passed to a run."""

    values: Array


class Layer(NamedTuple):
    """One operation: a CPU routine by its name, or a front-end operation such as `top.Interp`."""

    name: str
    attributes: dict[str, Any]
    inputs: Sequence[Array | Weight | None]
    outputs: Sequence[tuple[Shape, str] | None]


class Verbatim(str):
    """An attribute already in MLIR's syntax."""


def to_bf16(values: Array) -> Array:
    return values.astype(np.float32).view(BF16) >> 16


def attribute(value: Any) -> str:
    if isinstance(value, Verbatim):
        return value
    if isinstance(value, bool | str):
        return json.dumps(value)
    if isinstance(value, float):
        return f"{value:.9e} : f64"
    if isinstance(value, np.ndarray):
        return f"dense<{value.tolist()}> : {tensor(value.shape, ELEMENTS[value.dtype.name])}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {attribute(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(attribute, value)) + "]"
    return f"{value} : i64"


def tensor(shape: Shape, element: str) -> str:
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


class Graph:
    """Layers side by side: each has inputs of its own, and every result is an output of the model."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.inputs: dict[str, Array] = {}
        self.weights: dict[str, Array] = {}
        self.outputs: list[str] = []
        self.types = {"none": "none"}
        self.declarations = ['%none = "top.None"() : () -> none loc(unknown)']
        self.operations = [self.operation(f"{layer.name}_{i}", layer) for i, layer in enumerate(layers)]

    def operand(self, name: str, value: Array | Weight | None) -> str:
        if value is None:
            return "none"
        values = value.values if isinstance(value, Weight) else value
        kind = self.types[name] = tensor(values.shape, ELEMENTS[values.dtype.name])
        stored = values.astype(np.uint16) if values.dtype == BF16 else values
        if isinstance(value, Weight):
            self.weights[name] = stored
            source = '"top.Weight"() : ()'
        else:
            self.inputs[name] = stored
            source = f'"top.Input"(%arg_{name}) : ({kind})'
        self.declarations.append(f'%{name} = {source} -> {kind} loc("{name}")')
        return name

    def operation(self, label: str, layer: Layer) -> str:
        label = label.removeprefix("top.")
        operands = [self.operand(f"{label}_in{i}", value) for i, value in enumerate(layer.inputs)]
        results = [f"{label}_out{i}" for i in range(len(layer.outputs))]
        for name, output in zip(results, layer.outputs, strict=True):
            self.types[name] = tensor(*output) if output else "none"
            self.outputs += [name] if output else []
        name, attributes = layer.name, layer.attributes
        if not name.startswith("top."):
            name, attributes = "tpu.GenericCpu", {"cpu_op_name": name, "param": attributes}
        place = json.dumps(results[0]) if len(results) == 1 else f"fused{json.dumps(results)}"
        return (
            f'{self.values(results)} = "{name}"({self.values(operands)}) {attribute(attributes)}'
            f" : ({self.kinds(operands)}) -> ({self.kinds(results)}) loc({place})"
        )

    @staticmethod
    def values(names: Sequence[str]) -> str:
        return ", ".join(f"%{name}" for name in names)

    def kinds(self, names: Sequence[str]) -> str:
        return ", ".join(self.types[name] for name in names)

    def mlir(self, module: dict[str, Any]) -> str:
        arguments = ", ".join(f"%arg_{name}: {self.types[name]} loc(unknown)" for name in self.inputs)
        return "\n".join(
            [
                f"module @layers attributes {attribute({f'module.{k}': v for k, v in module.items()})} {{",
                f"func.func @main({arguments}) -> ({self.kinds(self.outputs)}) {{",
                *self.declarations,
                *self.operations,
                f"return {self.values(self.outputs)} : {self.kinds(self.outputs)} loc(unknown)",
                "} loc(unknown)\n} loc(unknown)\n",
            ]
        )
