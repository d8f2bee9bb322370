"""Drops the flushing and the NaN handling of integers times scales, as long as the scales are moderate."""

from collections.abc import Collection
from functools import reduce
from operator import or_

from tpuhal.sim.expr import Expr, nodes, rarely, with_args

_LEAST, _MOST = 2.0**-40, 2.0**40
_SAFE = 2.0**120

_Sizes = tuple[float, float]
"""The least and the greatest magnitude of a float that is not zero. It is never NaN."""


def with_shortcut(root: Expr, steady: Collection[Expr]) -> Expr | None:
    """The same value: `root` in the rare case, and else a shorter expression. None if there is no such.

    The scales are the floats that depend on `steady` loads alone, so they are cheap to test.
    """
    scales, sizes, new = set(steady), dict[Expr, _Sizes](), dict[Expr, Expr]()
    extreme, dropped = [], 0
    for node in nodes(root):
        args = tuple(new[arg] for arg in node.args)
        if all(arg in scales for arg in args) and (node.op != "load" or node in scales):
            scales.add(new.setdefault(node, node))
            if node.kind == "f32" and node.args:
                sizes[node] = _LEAST, _MOST
                extreme.append(~(node.equals(0.0) | (abs(node) >= _LEAST) & (abs(node) <= _MOST)))
        elif node.op == "select" and _is_idle(node, args[0], sizes):
            new[node], dropped = args[2], dropped + 1
        else:
            new[node] = with_args(node, args) if args else node
            if found := _sizes(new[node], sizes):
                sizes[new[node]] = found
    return rarely(reduce(or_, extreme), root, new[root]) if extreme and dropped else None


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
