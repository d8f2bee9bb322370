"""Drops the rounding and flushing that cannot change a small integer. Chained casts are full of them."""

import numpy as np

from tpuhal.sim.evaluate import evaluate
from tpuhal.sim.expr import Expr, load, nodes, with_args
from tpuhal.sim.memories import host_view

_MOST_VALUES = 1024


def without_round_trips(root: Expr) -> Expr:
    ordered = nodes(root)
    new: dict[Expr, Expr] = {}
    for node in ordered:
        if node not in new:
            args = tuple(new[arg] for arg in node.args)
            new[node] = with_args(node, args)
            if node.op == "to_float" and node.kind == "f32" and args[0].kind == "int":
                new |= dict.fromkeys(_equals(node, ordered), new[node])
    return new[root]


def _equals(converted: Expr, ordered: list[Expr]) -> list[Expr]:
    """The later nodes that depend on nothing else, and have its bits for every integer that it may take."""
    integer = converted.args[0]
    if integer.high - integer.low >= _MOST_VALUES or max(-integer.low, integer.high) >= 1 << 24:
        return []
    values = np.arange(integer.low, integer.high + 1).astype(np.float32)
    tried, found = {converted: load(host_view(values))}, []
    for node in ordered:
        if node.op in ("constant", "scalar") or node is converted:
            tried.setdefault(node, node)
        elif node.args and node.op not in ("lookup", "fold") and tried.keys() >= set(node.args):
            tried[node] = with_args(node, tuple(tried[arg] for arg in node.args))
            if node.kind == "f32" and evaluate(tried[node], values.shape).tobytes() == values.tobytes():
                found.append(node)
    return found
