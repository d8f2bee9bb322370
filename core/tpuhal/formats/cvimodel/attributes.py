"""A CPU routine's arguments, which are a flatbuffer of their own."""

from collections.abc import Mapping

from tpuhal.errors import FormatError, InputError
from tpuhal.formats.flatbuffer import Schema
from tpuhal.formats.model import Attribute

_SCHEMA = Schema(
    Parameter="attributes:[Attribute]",
    Attribute="float:Float bool:Bool int:Int str:Str floats:Floats ints:Ints",
    Float="key:string value:f32",
    Bool="key:string value:bool",
    Int="key:string value:i32",
    Str="key:string value:string",
    Floats="key:string value:[f32]",
    Ints="key:string value:[i32]",
)


def decode_attributes(data: bytes) -> dict[str, Attribute]:
    attributes = {}
    for choice in _SCHEMA.decode(data)["attributes"] if data else ():
        if len(choice) != 1:
            raise FormatError(f"a CPU routine's argument has {len(choice)} values instead of one")
        (attribute,) = choice.values()
        attributes[attribute["key"]] = attribute["value"]
    return attributes


def encode_attributes(attributes: Mapping[str, Attribute]) -> bytes:
    choices = [{_kind(key, value): {"key": key, "value": value}} for key, value in attributes.items()]
    return _SCHEMA.encode({"attributes": choices})


def _kind(key: str, value: Attribute) -> str:
    if isinstance(value, tuple | list):
        return "ints" if all(isinstance(item, int) for item in value) else "floats"
    for kind in (bool, int, float, str):
        if isinstance(value, kind):
            return kind.__name__
    raise InputError(f"attribute {key!r} must be a bool, number, string or tuple, not {type(value).__name__}")
