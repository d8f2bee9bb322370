"""Lowerings of the vector instructions."""

from tpuhal_bm168x.sim.operands import Lowering

LOWERINGS: dict[str, Lowering] = {}
