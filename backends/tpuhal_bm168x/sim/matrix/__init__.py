"""The instructions that reduce: convolutions, matrix products and pools."""

from tpuhal_bm168x.sim.matrix import convolution, mm, mm2, pooling, roi
from tpuhal_bm168x.sim.operands import Lowering

LOWERINGS: dict[str, Lowering] = {
    **convolution.LOWERINGS,
    **mm.LOWERINGS,
    **mm2.LOWERINGS,
    **pooling.LOWERINGS,
    **roi.LOWERINGS,
}
