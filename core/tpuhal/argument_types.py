"""Turns the failure that an argument of the wrong Python type causes into an error that names the argument.

Arguments are held against their annotations only once a call has failed. So the check costs a good call next
to nothing, and it never refuses a value that works.
"""

import enum
import functools
import inspect
import os
import re
import reprlib
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from types import FunctionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import attrs

from tpuhal.errors import Error, WrongTypeError

_Export = TypeVar("_Export")

_SYMPTOMS = (AttributeError, LookupError, TypeError, ValueError)
_GUARDED = "_names_wrong_types"


def guard_exports(namespace: dict[str, Any], *, skip: Iterable[str] = ()) -> None:
    """Guard each name of a module's `__all__` that it has imported so far. `namespace` is its `globals()`."""
    for name in namespace.keys() & set(namespace["__all__"]) - set(skip):
        namespace[name] = guarded(namespace[name])


def refuse_file_name(labels: object) -> None:
    """Text is a sequence of letters, so a label file's name would pass for the labels themselves."""
    if isinstance(labels, str) and (os.path.lexists(labels) or re.search(r"\w\.(txt|names)$", labels)):
        raise WrongTypeError(f"labels must be a list of names, not a file; pass read_labels({labels!r})")


def guarded(export: _Export) -> _Export:
    """A function, or a class with its constructor and public methods, that names its wrong arguments."""
    if not getattr(export, "__module__", "").startswith("tpuhal"):
        return export
    if isinstance(export, FunctionType):
        wrapper: Any = _wrapped(export)
        name = wrapper.__name__
        # Pickle finds a function by its name in its own module.
        home = sys.modules[export.__module__]
        if getattr(home, name, None) is export:
            setattr(home, name, wrapper)
        export = wrapper
    elif isinstance(export, type) and not issubclass(export, BaseException):
        for owner in export.__mro__:
            if owner.__module__.startswith("tpuhal"):
                _guard_methods(owner)
    return export


def _guard_methods(owner: type) -> None:
    constructs = not issubclass(owner, enum.Enum) and not _only_stores(owner)
    for name, member in list(vars(owner).items()):
        if name.startswith("_") and not (name == "__init__" and constructs):
            continue
        if isinstance(member, FunctionType):
            setattr(owner, name, _wrapped(member))
        elif isinstance(member, classmethod | staticmethod):
            setattr(owner, name, type(member)(_wrapped(member.__func__)))


def _only_stores(kind: type) -> bool:
    """Whether this is a record whose constructor takes any value, and so cannot fail."""
    if not attrs.has(kind) or hasattr(kind, "__attrs_post_init__"):
        return False
    return not any(field.converter or field.validator for field in attrs.fields(kind))


def _wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    if hasattr(function, _GUARDED) or function.__annotations__.keys() <= {"return"}:
        return function

    @functools.wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        try:
            return function(*args, **named)
        except _SYMPTOMS as error:
            if not isinstance(error, Error) and (fault := _fault(function, args, named)):
                raise WrongTypeError(f"{function.__qualname__.removesuffix('.__init__')}: {fault}") from error
            raise

    setattr(call, _GUARDED, True)
    return call


def _fault(function: Callable[..., Any], args: tuple[Any, ...], named: Mapping[str, Any]) -> str | None:
    """What is wrong with the first argument that belies its annotation, if one does."""
    signature = inspect.signature(function)
    try:
        arguments = signature.bind(*args, **named).arguments
    except TypeError:
        return None  # Python's own message says which argument is missing or unknown.
    for name, value in arguments.items():
        parameter = signature.parameters[name]
        values = value if parameter.kind is parameter.VAR_POSITIONAL else [value]
        if parameter.kind is not parameter.VAR_KEYWORD:
            for item in values:
                if fault := _mismatch(f"argument {name!r}", item, parameter.annotation, function.__module__):
                    return fault
    return None


def _mismatch(what: str, value: Any, annotation: Any, module: str) -> str | None:
    try:
        holder = type("Holder", (), {"__annotations__": {"value": annotation}})
        expected = get_type_hints(holder, _names_in_annotations(module))["value"]
    except (AttributeError, NameError):
        return None
    if annotation is not inspect.Parameter.empty and not _is_a(value, expected):
        return f"{what} must be {_spelled(expected)}, not {_described(value)}"
    # A record takes any fields, so the fault may lie inside one.
    for item in value if isinstance(value, list | tuple) else [value]:
        for field in attrs.fields(type(item)) if attrs.has(type(item)) else ():
            inner, kind = getattr(item, field.name, None), type(item)
            if (
                not field.name.startswith("_")
                and field.type is not None
                and (fault := _mismatch(f"{kind.__name__}.{field.name}", inner, field.type, kind.__module__))
            ):
                return fault
    return None


def _is_a(value: Any, expected: Any) -> bool:
    import numpy as np
    import typeguard  # Only a failed call pays for this.
    from numpy.typing import ArrayLike

    if expected == ArrayLike:  # To numpy, text and None are arrays too.
        try:
            return np.asarray(value).dtype.kind not in "OSU"
        except ValueError:
            return False
    if get_origin(expected) is Iterable and isinstance(value, Collection):
        return all(_is_a(item, get_args(expected)[0]) for item in value)
    try:
        every_item = typeguard.CollectionCheckStrategy.ALL_ITEMS
        typeguard.check_type(value, expected, collection_check_strategy=every_item)
    except typeguard.TypeCheckError:
        return False
    return True


def _names_in_annotations(module: str) -> dict[str, Any]:
    """A module's names, after the core's, which it may import for type checkers only."""
    names: dict[str, Any] = {}
    for package in (*(f"tpuhal.{name}" for name in ("numerics", "isa", "hal", "formats")), module):
        names |= vars(sys.modules[package]) if package in sys.modules else {}
    return names


def _spelled(annotation: Any) -> str:
    """An annotation without its modules' names."""
    if isinstance(annotation, type) and not get_args(annotation):
        return annotation.__name__
    text = re.sub(r"(?:\w+\.)+(?=\w)", "", str(annotation))
    return "an array of numbers" if "_SupportsArray" in text or text == "ArrayLike" else text


def _described(value: Any) -> str:
    return f"the {type(value).__name__} {reprlib.repr(value)}" if value is not None else "None"
