"""`GroupedSum` where only a 16-bit rounding of each sum is used: estimate the sum, and bound the error.

The estimate takes one fused multiply-add a term, where the rule takes six instructions. If both ends of the
bound round alike, the estimate rounds as the rule's sum does. The other sums are left to be settled by the
rule itself. So the data decides the time, and never a result.

The bound, in units of u = 2**-24, adds up these errors for each group. Zero factors of the image cause none.

- The rule cuts each product by less than 2**(25 - digits) times the largest.
- Each step of the estimate errs by at most its partial sum. In a group's first half, that is at most the sum
  of the products' sizes so far. In the second, it is at most the group's sum plus the sizes still to come.
  So a product's size counts once for each step between it and the middle, and once for its own rounding.
- The rule rounds the group's sum, and both round the running total.

By the Cauchy-Schwarz inequality, the parts with products are at most a norm of the group's weights times a
norm of its image. `norm_kernels` computes those.
"""

from typing import ClassVar

import attrs

from tpuhal.numerics import DType
from tpuhal.sim.convolve import Convolve
from tpuhal.sim.expr import Expr, nodes
from tpuhal.sim.memories import scratch
from tpuhal.sim.native.code import Function, Value, constant
from tpuhal.sim.native.map_plan import described
from tpuhal.sim.native.primitives import Node, apply, constant_of
from tpuhal.sim.native.sum_forms import SumForm, Tile
from tpuhal.sim.native.target import Target
from tpuhal.sim.rules import narrow, narrowed
from tpuhal.sim.sums import GroupedSum

# The margin covers the errors of the errors, which grow with the number of groups.
MOST_GROUPS = 4096
_UNIT = 2.0**-24 * (1 + 2.0**-7)
# No sum comes near overflow while the bound, in units, is below this.
_HUGE = 2.0**120
# The most that flushing, or garbling, changes a term.
_FLUSHED, _GARBLED = 2.0**-120, 2.0**-37


def only_rounding(op: Convolve) -> DType | None:
    """The type to whose nearest value `finish` rounds each sum, if it uses them in no other way."""
    sums = scratch((), DType.F32)

    def is_sum(node: Expr) -> bool:
        return node.op == "load" and node.value.block is sums.block

    ordered = op.finishing(sums).nodes
    used, types = {ordered[-1]}, set()
    for node in reversed(ordered):
        if node not in used:
            continue
        if is_sum(node):
            return None
        match narrowed(node):
            case x, dtype if x.op == "from_bits" and is_sum(x.args[0]):
                types.add(dtype)
            case _:
                used.update(node.args)
    return types.pop() if len(types) == 1 else None


@attrs.frozen
class Estimated(SumForm):
    """The estimate's inner loop. It gives NaN for a sum in doubt, and keeps each start in the second chain.

    After the terms comes one more for each group, whose factors are the norms. `rounding` is an expression
    of one sum.
    """

    macs_per_lane_nanosecond: ClassVar[float] = 2.5
    rule: GroupedSum
    rounding: tuple[Node, ...]

    @classmethod
    def of(cls, rule: GroupedSum, dtype: DType) -> "Estimated":
        return cls(rule, described(nodes(narrow(Expr("total", "f32"), dtype)))[0])

    @property
    def chains(self) -> int:
        return 2

    def sums(self, tile: Tile) -> list[Value]:
        f, lanes = tile.f, tile.target.lanes
        totals, bounds = _room(tile), _room(tile)
        for start, kept, total, bound in zip(tile.starts(0), tile.places(1), totals, bounds, strict=True):
            f.store(kept, start.get())
            f.store(total, start.get())
            f.store(bound, constant("float", 0.0, lanes))

        first_norm = f.op("sub", tile.terms, tile.group_count)
        with f.loop(0, tile.group_count) as group:
            parts = tile.zeros("float")
            with f.loop(f.word(tile.groups, group), f.word(tile.groups, f.op("add", group, 1))) as term:
                for part, (a, b) in zip(parts, tile.factors(term, "float"), strict=True):
                    part.set(f.intrinsic("fmuladd", a, b, part.get()))
            norms = tile.factors(f.op("add", first_norm, group), "float")
            for total, bound, part, (a, b) in zip(totals, bounds, parts, norms, strict=True):
                running = f.op("fadd", f.load(total, "float", lanes), part.get())
                f.store(total, running)
                error = f.intrinsic("fmuladd", a, b, f.load(bound, "float", lanes))
                for rounded, times in (part.get(), self.rule.group // 2 + 1.0), (running, 2.0):
                    error = f.intrinsic("fmuladd", f.intrinsic("fabs", rounded), times, error)
                f.store(bound, error)

        lost = _GARBLED if self.rule.garbles_tiny_products else _FLUSHED
        least = f.splat(f.op("fmul", f.cast("sitofp", tile.terms, "float"), lost), lanes)
        return [
            self._if_certain(tile, f.load(total, "float", lanes), f.load(bound, "float", lanes), least)
            for total, bound in zip(totals, bounds, strict=True)
        ]

    def _if_certain(self, tile: Tile, total: Value, bound: Value, least: Value) -> Value:
        f = tile.f
        # An image of zeros loses nothing, and a sum of just zero would otherwise be in doubt for its sign.
        error = f.intrinsic("fmuladd", bound, _UNIT, f.select(f.compare("one", bound, 0.0), least, 0.0))
        low, high = (self._rounded(f, f.op(name, total, error), tile.target) for name in ("fsub", "fadd"))
        is_certain = f.op("and", f.compare("eq", low, high), f.compare("olt", bound, _HUGE))
        return f.select(is_certain, total, float("nan"))

    def _rounded(self, f: Function, x: Value, target: Target) -> Value:
        values: list[Value] = []
        for node in self.rounding:
            if node.args:
                values.append(apply(f, node, [values[arg] for arg in node.args], target))
            else:
                values.append(x if node.op == "total" else constant_of(node, x.lanes))
        return values[-1]


def _room(tile: Tile) -> list[Value]:
    """A place in memory for each sum, since the groups' sums take all registers."""
    f, lanes, count = tile.f, tile.target.lanes, len(tile.weights) * tile.width
    room = f.stack("float", lanes, count)
    return [f.at(room, i * lanes, "float") for i in range(count)]
