"""Shortens the products of integers and scales, as long as the scales are moderate.

Such products need no flushing and are never NaN, and those of 8-bit factors round to bf16 more simply.
"""

from collections.abc import Collection
from functools import reduce
from operator import or_

from tpuhal.numerics import DType
from tpuhal.sim.expr import Expr, nodes, rarely, with_args
from tpuhal.sim.rules import narrowed

_LEAST, _MOST = 2.0**-40, 2.0**40
_SAFE = 2.0**100

_Sizes = tuple[float, float]
"""The least and the greatest magnitude of a float that is not zero. It is never NaN."""


def with_shortcut(root: Expr, steady: Collection[Expr]) -> Expr | None:
    """The same value: `root` in the rare case, and else a shorter expression. None if there is no such.

    The scales are the floats that depend on `steady` loads alone, so they are cheap to test.
    A zero may lose its sign, which a sum of products does not show.
    """
    scales, sizes, new = set(steady), dict[Expr, _Sizes](), dict[Expr, Expr]()
    tested, quick, is_shorter = dict[Expr, None](), None, False
    for node in nodes(root):
        args = tuple(new[arg] for arg in node.args)
        if all(arg in scales for arg in args) and (node.op != "load" or node in scales):
            scales.add(new.setdefault(node, node))
        elif node.op == "select" and _is_idle(node, args[0], sizes):
            new[node], is_shorter = args[2], True
            match narrowed(node):
                case x, DType.BF16 if node is _bf16_bits(root):
                    quick = _quickly_rounded(new[x], scales)
        else:
            new[node] = with_args(node, args) if args else node
            if node.op == "mul" and node.kind == "f32":
                tested |= dict.fromkeys(arg for arg in args if arg in scales)
                sizes |= dict.fromkeys(tested, (_LEAST, _MOST))
            if found := _sizes(new[node], sizes):
                sizes[new[node]] = found
    if not (tested and is_shorter):
        return None
    extreme = (~(x.equals(0.0) | (abs(x) >= _LEAST) & (abs(x) <= _MOST)) for x in tested)
    return rarely(reduce(or_, extreme), root, new[root] if quick is None else quick)


def _quickly_rounded(product: Expr, scales: Collection[Expr]) -> Expr | None:
    """A product rounded to bf16, if it has at most 16 digits.

    Times 65537, it rounds to f32 just where it alone rounds to bf16. Times 65536, it is exact.
    """
    if product.op != "mul":
        return None
    for whole, scale in product.args, product.args[::-1]:
        is_byte = whole.op == "to_float" and whole.args[0].kind == "int" and abs(whole.args[0]).high <= 256
        unflushed = scale.args[2] if scale.op == "select" and scale.value == "flush" else scale
        if is_byte and scale in scales and _bf16_bits(unflushed) is not None:
            return whole * (scale * 65537.0) - whole * (scale * 65536.0)
    return None


def _bf16_bits(x: Expr) -> Expr | None:
    """What a float was widened from, if that is a bf16's bits."""
    shifted = x.args[0] if x.op == "from_bits" and x.kind == "f32" else x
    if shifted is x or shifted.op != "shl" or (shifted.args[1].low, shifted.args[1].high) != (16, 16):
        return None
    raw = shifted.args[0]
    return raw.args[0] if raw.op == "wrap" and raw.value == 16 else raw


def _sizes(node: Expr, known: dict[Expr, _Sizes]) -> _Sizes | None:
    if node.kind != "f32":
        return None
    if node.op == "to_float" and node.args[0].kind == "int":
        return 1, 2 * max(-node.args[0].low, node.args[0].high)
    if node.op == "mul" and all(arg in known for arg in node.args):
        (a_least, a_most), (b_least, b_most) = (known[arg] for arg in node.args)
        least, most = a_least * b_least / 2, a_most * b_most * 2
        return (least, most) if least > 1 / _SAFE and most < _SAFE else None
    return None


def _is_idle(select: Expr, condition: Expr, known: dict[Expr, _Sizes]) -> bool:
    """Whether it flushes what is never tiny, or replaces the NaN of what is never one."""
    if select.value == "flush":
        size, bound = condition.args
        return size.args[0] in known and bound.value <= known[size.args[0]][0]
    if condition.op != "not":
        return False
    test = condition.args[0]
    return test.op == "eq" and test.args[0] is test.args[1] and test.args[0] in known
