"""Elementwise expressions: what a command computes, as a tree of a few primitives.

Integers are exact up to 64 bits and wrap beyond, so there is no promotion to get wrong; each node knows its
range, which lets compiled code work in 32 bits. Floats are IEEE f32 or f64 with subnormals, rounded to
nearest even; which NaN an operation gives is left open, but loads, stores, `select`, `bits` and `from_bits`
keep every bit of an f32. Comparisons give conditions, which combine with `&`, `|`, `^` and `~`.

A Python number in an expression is part of the rule, and is compiled in. Wrap a number that comes from a
command's field in `scalar`, so that commands which differ only in such numbers share their compiled code.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Union

import numpy as np

from tpuhal.errors import CommandError, UnsupportedError
from tpuhal.numerics import DType
from tpuhal.sim.view import Shape, View

Kind = Literal["int", "bool", "f32", "f64"]
Operand = Union["Expr", int, float]

_INT64 = (-(1 << 63), (1 << 63) - 1)
_INT32 = DType.I32.range
_FLOATS = ("f32", "f64")
_NUMBERS = ("int", *_FLOATS)
_BITS = ("int", "bool")


class Expr:
    """An elementwise expression: `op` applied to `args`.

    `value` is a leaf's number or view. An integer lies within `low` to `high`.
    """

    __slots__ = ("args", "high", "kind", "low", "op", "value")

    def __init__(
        self,
        op: str,
        kind: Kind,
        args: tuple["Expr", ...] = (),
        bounds: Sequence[int] = (0,),
        value: Any = None,
    ) -> None:
        self.op, self.kind, self.args, self.value = op, kind, args, value
        self.low, self.high = min(bounds), max(bounds)
        if self.low < _INT64[0] or self.high > _INT64[1]:
            self.low, self.high = _INT64

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value; use select")

    @property
    def is_float(self) -> bool:
        return self.kind in ("f32", "f64")

    def __add__(self, other: Operand) -> "Expr":
        a, b = _pair(self, other)
        if _is(a, 0) or _is(b, 0):
            return b if _is(a, 0) else a
        return Expr("add", a.kind, (a, b), (a.low + b.low, a.high + b.high))

    def __sub__(self, other: Operand) -> "Expr":
        a, b = _pair(self, other)
        return a if _is(b, 0) else Expr("sub", a.kind, (a, b), (a.low - b.high, a.high - b.low))

    def __mul__(self, other: Operand) -> "Expr":
        a, b = _pair(self, other)
        if _is(a, 1) or _is(b, 1):
            return b if _is(a, 1) else a
        return Expr("mul", a.kind, (a, b), (a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high))

    def __truediv__(self, other: Operand) -> "Expr":
        a, b = _pair(self, other, _FLOATS)
        return Expr("div", a.kind, (a, b))

    def __neg__(self) -> "Expr":
        return Expr("neg", self.kind, (self,)) if self.is_float else 0 - self

    def __abs__(self) -> "Expr":
        expect_kind(self, *_NUMBERS)
        least = max(self.low, -self.high, 0)
        return Expr("abs", self.kind, (self,), (least, max(-self.low, self.high)))

    def __and__(self, other: Operand) -> "Expr":
        a, b = _pair(self, other, _BITS)
        masks = [x.high for x in (a, b) if x.low >= 0]
        return Expr("and", a.kind, (a, b), (0, min(masks)) if masks else _bit_bounds(a, b))

    def __or__(self, other: Operand) -> "Expr":
        a, b = _pair(self, other, _BITS)
        return Expr("or", a.kind, (a, b), _bit_bounds(a, b))

    def __xor__(self, other: Operand) -> "Expr":
        a, b = _pair(self, other, _BITS)
        return Expr("xor", a.kind, (a, b), _bit_bounds(a, b))

    def __invert__(self) -> "Expr":
        return Expr("not", "bool", (self,)) if self.kind == "bool" else -1 - expect_kind(self, "int")

    def __lshift__(self, other: Operand) -> "Expr":
        """Amounts are clamped to 0 to 63."""
        a, n = expect_kind(self, "int"), expect_kind(clamp(other, 0, 63), "int")
        bounds = (a.low << n.low, a.low << n.high, a.high << n.low, a.high << n.high)
        return a if n.high == 0 else Expr("shl", "int", (a, n), bounds)

    def __rshift__(self, other: Operand) -> "Expr":
        """Rounds down. Amounts are clamped to 0 to 63."""
        a, n = expect_kind(self, "int"), expect_kind(clamp(other, 0, 63), "int")
        bounds = (a.low >> n.low, a.low >> n.high, a.high >> n.low, a.high >> n.high)
        return a if n.high == 0 else Expr("shr", "int", (a, n), bounds)

    def __radd__(self, other: Operand) -> "Expr":
        return expression(other, self.kind) + self

    def __rsub__(self, other: Operand) -> "Expr":
        return expression(other, self.kind) - self

    def __rmul__(self, other: Operand) -> "Expr":
        return expression(other, self.kind) * self

    def __rtruediv__(self, other: Operand) -> "Expr":
        return expression(other, self.kind) / self

    def __rlshift__(self, other: Operand) -> "Expr":
        return expression(other) << self

    def __rrshift__(self, other: Operand) -> "Expr":
        return expression(other) >> self

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __lt__(self, other: Operand) -> "Expr":
        return Expr("lt", "bool", _pair(self, other))

    def __le__(self, other: Operand) -> "Expr":
        return Expr("le", "bool", _pair(self, other))

    def __gt__(self, other: Operand) -> "Expr":
        return Expr("lt", "bool", _pair(other, self))

    def __ge__(self, other: Operand) -> "Expr":
        return Expr("le", "bool", _pair(other, self))

    def equals(self, other: Operand) -> "Expr":
        """As the other comparisons, false where either side is NaN."""
        return Expr("eq", "bool", _pair(self, other))


def _is(x: Expr, number: int) -> bool:
    return x.kind == "int" and x.low == x.high == number


def _bit_bounds(a: Expr, b: Expr) -> tuple[int, int]:
    top = 1 << max(a.high, b.high, ~a.low, ~b.low, 0).bit_length()
    return (0 if min(a.low, b.low) >= 0 else -top), top - 1


def expect_kind(x: Expr, *kinds: str) -> Expr:
    """Refuse an operand that the operation has no meaning for. Compiled code would compute something else."""
    if x.kind not in kinds:
        raise TypeError(f"this operation takes {' or '.join(kinds)} expressions, not {x.kind}")
    return x


def _pair(a: Operand, b: Operand, kinds: Sequence[str] = _NUMBERS) -> tuple[Expr, Expr]:
    kind = a.kind if isinstance(a, Expr) else b.kind if isinstance(b, Expr) else None
    a, b = expression(a, kind), expression(b, kind)
    if a.kind != b.kind:
        raise TypeError(f"an expression mixes {a.kind} and {b.kind}")
    return expect_kind(a, *kinds), b


def expression(x: Operand, kind: Kind | None = None) -> Expr:
    """An expression as it is, or a number as a constant: an integer, or else f32."""
    if isinstance(x, Expr):
        return x
    if kind in ("f32", "f64") or isinstance(x, float | np.floating):
        return Expr("constant", "f64" if kind == "f64" else "f32", value=float(x))
    return Expr("constant", "int", bounds=(int(x),), value=int(x))


def scalar(value: int | float) -> Expr:
    """A number from a command's field: an integer, or else f32. For a float's bits, see `from_bits`."""
    if isinstance(value, float | np.floating):
        return Expr("scalar", "f32", value=float(value))
    return Expr("scalar", "int", bounds=(int(value),), value=int(value))


def _element(op: str, view: View, args: tuple[Expr, ...] = ()) -> Expr:
    dtype = view.dtype
    if dtype.bits < 8:
        raise CommandError(f"{dtype} elements must be unpacked from bytes")
    if not dtype.is_float:
        return Expr(op, "int", args, dtype.range, view)
    return widen(_element(op, view.raw, args), dtype)


def widen(x: Expr, dtype: DType) -> Expr:
    """The f32 that the bits of a float of any type stand for."""
    match dtype:
        case DType.F32 | DType.BF16:
            return from_bits(x << 32 - dtype.bits)
        case DType.F16:
            return Expr("widen", "f32", (expect_kind(x, "int"),))
        case DType.F8E5M2:
            return widen(x << 8, DType.F16)
        case DType.F8E4M3:
            # These are the bits of an f16 that is 256 times smaller. There is one NaN, and no infinity.
            sign, magnitude = (x & 0x80) << 8, x & 0x7F
            value = widen(sign | magnitude << 7, DType.F16) * 256
            return select(magnitude.equals(0x7F), from_bits(sign << 16 | 0x7FC00000), value)
    raise UnsupportedError(f"{dtype} is not a float type")


def integer_range(dtype: DType) -> tuple[int, int]:
    if dtype.is_float:
        raise UnsupportedError(f"{dtype} is not an integer type")
    return dtype.range


def load(view: View) -> Expr:
    """A view's elements, broadcast to the result's shape. Narrow floats widen; `view.raw` gives bits."""
    return _element("load", view)


def lookup(table: View, index: Expr) -> Expr:
    """The entry of the table's last axis, which must be stepped, at a clamped index. Other axes broadcast."""
    if not table.shape[-1] or table.axes[-1].step is None:
        raise CommandError("a look-up needs a table of evenly spaced entries")
    return _element("lookup", table, (clamp(expect_kind(index, "int"), 0, table.shape[-1] - 1),))


def fold(step: Callable[..., Expr], initial: Operand, *terms: View) -> Expr:
    """A reduction: `total = step(total, *elements)` for each index of the views' first axis, in order.

    Their other axes broadcast to the result's shape. An integer total wraps to i32. `step` may use any
    expression made outside it, an earlier fold included, but may not fold over its own arguments.
    """
    start = expression(initial)
    count = terms[0].shape[0]
    if any(view.shape[0] != count for view in terms):
        raise CommandError("the operands of a reduction differ in length")
    bounds = _INT32 if start.kind == "int" else (0,)
    total = Expr("total", start.kind, bounds=bounds)
    body = _pair(step(total, *(_element("term", view) for view in terms)), total)[0]
    if start.kind == "int":
        start, body = wrap(start, DType.I32), wrap(body, DType.I32)
    return Expr("fold", start.kind, (start, total, body), bounds, count) if count else start


def select(condition: Expr, yes: Operand, no: Operand) -> Expr:
    """`yes` where the condition holds, else `no`."""
    expect_kind(condition, "bool")
    a, b = _pair(yes, no)
    return Expr("select", a.kind, (condition, a, b), (a.low, a.high, b.low, b.high))


def rarely(condition: Expr, yes: Operand, no: Operand) -> Expr:
    """As `select`, where the condition seldom holds: `yes` need not be computed until it does."""
    chosen = select(condition, yes, no)
    chosen.value = "rare"
    return chosen


def maximum(x: Operand, y: Operand) -> Expr:
    """`x` where it is greater, else `y`."""
    a, b = _pair(x, y)
    if a.is_float:
        return select(a > b, a, b)
    if a.low >= b.high or b.low >= a.high:
        return a if a.low >= b.high else b
    return Expr("max", "int", (a, b), (max(a.low, b.low), max(a.high, b.high)))


def minimum(x: Operand, y: Operand) -> Expr:
    """`x` where it is less, else `y`."""
    a, b = _pair(x, y)
    if a.is_float:
        return select(a < b, a, b)
    if a.high <= b.low or b.high <= a.low:
        return a if a.high <= b.low else b
    return Expr("min", "int", (a, b), (min(a.low, b.low), min(a.high, b.high)))


def clamp(x: Operand, low: Operand, high: Operand) -> Expr:
    """`x`, held between two bounds."""
    return minimum(maximum(x, low), high)


def wrap(x: Expr, dtype: DType) -> Expr:
    """An integer's low bits, as a value of `dtype`."""
    low, high = integer_range(dtype)
    if low <= expect_kind(x, "int").low and x.high <= high:
        return x
    return Expr("wrap", "int", (x,), (low, high), dtype.bits) if dtype.is_signed else x & high


def bits(x: Expr) -> Expr:
    """A float's bits, as a signed integer."""
    if x.op == "from_bits":
        return x.args[0]
    return Expr("bits", "int", (expect_kind(x, *_FLOATS),), _INT32 if x.kind == "f32" else _INT64)


def from_bits(x: Operand, kind: Literal["f32", "f64"] = "f32") -> Expr:
    """The float that an integer's low bits spell."""
    x = expect_kind(expression(x), "int")
    return Expr("from_bits", kind, (wrap(x, DType.I32) if kind == "f32" else x,))


def to_float(x: Expr, kind: Literal["f32", "f64"] = "f32") -> Expr:
    """An integer or another float, rounded to nearest even."""
    return x if x.kind == kind else Expr("to_float", kind, (expect_kind(x, *_NUMBERS),))


def truncate(x: Expr, dtype: DType = DType.I32) -> Expr:
    """A float as an integer of `dtype`: toward zero, saturating, and 0 for NaN."""
    return Expr("truncate", "int", (expect_kind(x, *_FLOATS),), integer_range(dtype))


def unary(op: Literal["sqrt", "floor", "ceil", "trunc", "rint"], x: Expr) -> Expr:
    """A float function that IEEE defines exactly."""
    if op not in ("sqrt", "floor", "ceil", "trunc", "rint"):
        raise UnsupportedError(f"expressions have no function {op!r}")
    return Expr(op, x.kind, (expect_kind(x, *_FLOATS),))


def bit_length(x: Expr) -> Expr:
    """The number of bits in a non-negative integer; 0 for the rest."""
    x = maximum(expect_kind(x, "int"), 0)
    return Expr("bit_length", "int", (x,), (x.low.bit_length(), x.high.bit_length()))


def nodes(root: Expr) -> list[Expr]:
    """Each node once, after its arguments."""
    return list(_visit(root, {}))


def _visit(node: Expr, found: dict[Expr, None]) -> dict[Expr, None]:
    for arg in node.args:
        if arg not in found:
            _visit(arg, found)
    found[node] = None
    return found


def views(root: Expr) -> list[View]:
    return [node.value for node in nodes(root) if node.op in ("load", "lookup", "term")]


def aligned(node: Expr, shape: Shape) -> View:
    """A leaf's view with the result's axes, and after them a look-up's entries or a fold's terms."""
    view: View = node.value
    if node.op == "load":
        return view.broadcast(shape)
    if node.op == "term":
        view = view.transpose(*range(1, len(view.shape)), 0)
    return view.broadcast((*shape, view.shape[-1]))


def with_args(node: Expr, args: tuple[Expr, ...]) -> Expr:
    """The same operation on other arguments, which must keep it within its range."""
    return Expr(node.op, node.kind, args, (node.low, node.high), node.value)


def rearranged(root: Expr, shape: Shape, change: Callable[[View], View]) -> Expr:
    """An expression over `shape`, indexed otherwise: `change` slices or permutes the first axes of a view."""
    new: dict[Expr, Expr] = {}
    for node in nodes(root):
        value = node.value
        if node.op in ("load", "lookup", "term"):
            value = aligned(node, shape)
            if node.op == "load":
                value = change(value)
            else:
                outer = change(value.with_axes(value.axes[:-1]))
                rest = value.axes[-1:]
                value = outer.with_axes(rest + outer.axes if node.op == "term" else outer.axes + rest)
        new[node] = Expr(node.op, node.kind, tuple(new[a] for a in node.args), (node.low, node.high), value)
    return new[root]
