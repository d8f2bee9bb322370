"""How a built-in layer is declared, and the checks that layers share."""

import math
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from tpuhal import limits
from tpuhal.errors import UnsupportedError
from tpuhal.hal import DynamicCall, DynamicLayer
from tpuhal.numerics import Array

Parameters = SimpleNamespace
Function = Callable[[DynamicCall, Parameters], Array | Sequence[Array]]
T = TypeVar("T")

LAYERS: dict[int, DynamicLayer] = {}


def layout(fields: str) -> np.dtype[Any]:
    """A C struct from words such as `axis eps:f order:8i _:Q`.

    A type is a count and a `struct` module code; without one, a field is an i32. Fields named `_` are
    skipped: scratch addresses, pointers and what the IR already tells.
    """
    names, formats, offsets = [], [], []
    offset, widest = 0, 1
    for field in fields.split():
        name, _, code = field.partition(":")
        element = np.dtype("<" + (code[-1:] or "i"))
        count = (int(code[:-1]),) if code[:-1] else ()
        offset += -offset % element.itemsize
        if name != "_":
            names.append(name)
            formats.append((element, count))
            offsets.append(offset)
        offset += element.itemsize * math.prod(count)
        widest = max(widest, element.itemsize)
    size = offset + -offset % widest
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def with_any_tail(fields: str) -> list[str]:
    """Layouts that end in a varying number of words which only place data in the chip's memories."""
    return [f"{fields} _:{words}i" for words in range(128)]


def layer(
    code: int, fields: str | Sequence[str] = (), *, local: str | Sequence[str] = (), name: str = ""
) -> Callable[[Function], Function]:
    """Define the layer of type `code`, with its layouts as a global layer and in a local group."""

    def define(function: Function) -> Function:
        def run(call: DynamicCall) -> Sequence[Array]:
            results = function(call, call.parameters)
            return results if isinstance(results, list | tuple) else [np.asarray(results)]

        LAYERS[code] = DynamicLayer(
            name=name or function.__name__.rstrip("_"),
            run=run,
            layouts=_layouts(fields),
            local_layouts=_layouts(local),
        )
        return function

    return define


def _layouts(fields: str | Sequence[str]) -> tuple[np.dtype[Any], ...]:
    return tuple(map(layout, [fields] if isinstance(fields, str) else fields))


def checked(shape: Sequence[int]) -> tuple[int, ...]:
    """An inferred shape, once it is known to be fit to allocate."""
    shape = tuple(int(extent) for extent in shape)
    if any(extent < 0 for extent in shape):
        raise ValueError(f"the result would have the shape {list(shape)}")
    elements = math.prod(max(extent, 1) for extent in shape)
    limits.check("the number of elements in a tensor", elements, limits.SCRATCH_BYTES >> 2)
    return shape


def signed_as_input(call: DynamicCall, result: Array) -> Array:
    """After some layers, firmware reads 8-bit results with the first input's signedness, not their own."""
    source = call.inputs[0].dtype
    return result.view(source) if source.itemsize == result.itemsize == 1 else result


def choose(options: Mapping[int, T], code: int, what: str) -> T:
    if code not in options:
        raise UnsupportedError(f"{what} {code} is not supported")
    return options[code]


def integers(tensor: Array) -> list[int]:
    """The numbers in a tensor that holds a shape or positions, which may have a float type."""
    limits.check("the length of a shape tensor", tensor.size, 2 * limits.TENSOR_RANK)
    return [int(number) for number in tensor.astype(np.float64).ravel()]
