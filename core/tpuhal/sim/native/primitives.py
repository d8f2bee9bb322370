"""Each expression primitive as LLVM instructions, on scalars or vectors alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tpuhal.sim.native.code import Function, Value, constant
from tpuhal.sim.native.target import Target


class Node(NamedTuple):
    """An expression node without its views and scalars. `args` are earlier nodes' positions."""

    op: str
    element: str
    args: tuple[int, ...]
    detail: Any = None


_COMPARISONS = {"lt": ("slt", "olt"), "le": ("sle", "ole"), "eq": ("eq", "oeq")}
_FLOATS = ("float", "double")


def constant_of(node: Node, lanes: int) -> Value:
    number = float.fromhex(node.detail) if isinstance(node.detail, str) else node.detail
    return constant(node.element, number, lanes)


def scalar_of(f: Function, node: Node, word: Value) -> Value:
    """A scalar node's value, from the argument that holds its bits."""
    return f.cast("bitcast", f.resize(word, "i64" if node.element == "i64" else "i32"), node.element)


def apply(f: Function, node: Node, args: Sequence[Value], target: Target) -> Value:
    """`args` all have the same number of lanes."""
    op, element = node.op, node.element
    x = args[0]
    is_float = args[-1].element in _FLOATS
    match op:
        case "add" | "sub" | "mul" | "div" if is_float:
            return f.op(f"f{op}", x, args[1])
        case "add" | "sub" | "mul" | "and" | "or" | "xor":
            return f.op(op, f.resize(x, element), f.resize(args[1], element))
        case "not":
            return f.op("xor", x, -1)
        case "neg":
            return f.emit(element, x.lanes, f"fneg {x}")
        case "abs" if is_float:
            return f.intrinsic("fabs", x)
        case "sqrt" | "floor" | "ceil" | "trunc" | "rint":
            return f.intrinsic(op, x)
        case "lt" | "le" | "eq":
            a, b = args if is_float else _widest(f, args, "i32")
            return f.compare(_COMPARISONS[op][is_float], a, b)
        case "select":
            yes, no = args[1:] if is_float else (f.resize(arg, element) for arg in args[1:])
            return f.select(x, yes, no)
        case "wrap":
            return f.resize(f.resize(x, f"i{node.detail}"), element)
        case "bits":
            return f.cast("bitcast", x, element)
        case "from_bits":
            return f.cast("bitcast", f.resize(x, "i32" if element == "float" else "i64"), element)
        case "to_float":
            return f.cast(
                "sitofp" if not is_float else "fpext" if element == "double" else "fptrunc", x, element
            )
        case "truncate":
            return _truncate(f, x, element, *node.detail)
        case "widen":
            return widened(f, x, target)
        case "narrow":
            return _narrow(f, x, target)
    return f.resize(_integer(f, node, _widest(f, args, element)), element)


def _widest(f: Function, args: Sequence[Value], at_least: str) -> list[Value]:
    element = max(at_least, *(arg.element for arg in args))
    return [f.resize(arg, element) for arg in args]


def _integer(f: Function, node: Node, args: Sequence[Value]) -> Value:
    x = args[0]
    width = int(x.element[1:])
    match node.op:
        case "max" | "min":
            return f.intrinsic(f"s{node.op}", x, args[1])
        case "abs":
            return f.intrinsic("abs", x, constant("i1", 0))
        case "bit_length":
            return f.op("sub", constant(x.element, width, x.lanes), f.intrinsic("ctlz", x, constant("i1", 0)))
        case "shl" | "shr":
            may_pass_31, unsigned = node.detail
            amount = f.intrinsic("smin", args[1], 31) if may_pass_31 and width == 32 else args[1]
            return f.op("shl" if node.op == "shl" else "lshr" if unsigned else "ashr", x, amount)
    raise AssertionError(node.op)


def _truncate(f: Function, x: Value, element: str, low: int, high: int) -> Value:
    x = f.select(f.compare("ord", x, x), x, 0.0)
    x = f.select(f.compare("ogt", x, float(low)), x, float(low))
    if high < 1 << 24:
        return f.cast("fptosi", f.select(f.compare("olt", x, float(high)), x, float(high)), element)
    fits = f.compare("olt", x, float(high + 1))
    return f.select(fits, f.cast("fptosi", x, element), high)


def widened(f: Function, x: Value, target: Target) -> Value:
    if target.converts_f16:
        return f.cast("fpext", f.cast("bitcast", f.resize(x, "i16"), "half"), "float")
    x = f.resize(x, "i32")
    magnitude = f.op("and", x, 0x7FFF)
    normal = f.op("add", f.op("shl", magnitude, 13), 112 << 23)
    subnormal = f.cast("bitcast", f.op("fmul", f.cast("sitofp", magnitude, "float"), 2.0**-24), "i32")
    bits = f.select(f.compare("slt", magnitude, 0x400), subnormal, normal)
    bits = f.select(f.compare("sge", magnitude, 0x7C00), f.op("or", bits, 0x7F800000), bits)
    bits = f.select(f.compare("sgt", magnitude, 0x7C00), f.op("or", bits, 0x400000), bits)
    return f.cast("bitcast", f.op("or", bits, f.op("shl", f.op("and", x, 0x8000), 16)), "float")


def _narrow(f: Function, x: Value, target: Target) -> Value:
    if target.converts_f16:
        return f.resize(f.cast("bitcast", f.cast("fptrunc", x, "half"), "i16"), "i32", signed=False)
    bits = f.cast("bitcast", x, "i32")
    magnitude = f.op("and", bits, 0x7FFFFFFF)
    odd = f.op("and", f.op("lshr", magnitude, 13), 1)
    normal = f.op("lshr", f.op("add", f.op("add", magnitude, 0xFFF - (112 << 23)), odd), 13)
    # Adding one half leaves a subnormal's digits, rounded, at the bottom of the sum.
    shifted = f.cast("bitcast", f.op("fadd", f.intrinsic("fabs", x), 0.5), "i32")
    small = f.compare("slt", magnitude, 113 << 23)
    rounded = f.select(small, f.op("sub", shifted, 126 << 23), f.intrinsic("smin", normal, 0x7C00))
    nan = f.op("or", f.op("and", f.op("lshr", magnitude, 13), 0x3FF), 0x7E00)
    rounded = f.select(f.compare("sgt", magnitude, 0x7F800000), nan, rounded)
    return f.op("or", rounded, f.op("and", f.op("lshr", bits, 16), 0x8000))
