"""Lowerings of the vector instructions. The `*_rules` modules hold their arithmetic, free of any command."""

from tpuhal_bm168x.sim.operands import Lowering
from tpuhal_bm168x.sim.vector import arithmetic, compare, functions, gather, quant, rearrange, scatter

LOWERINGS: dict[str, Lowering] = {
    **arithmetic.LOWERINGS,
    **compare.LOWERINGS,
    **functions.LOWERINGS,
    **gather.LOWERINGS,
    **quant.LOWERINGS,
    **rearrange.LOWERINGS,
    **scatter.LOWERINGS,
}
