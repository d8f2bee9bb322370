"""An estimate of BM1684's speed, from its published rates."""

from collections.abc import Sequence

import attrs

from tpuhal.hal import Access, Step, Timing
from tpuhal_bm1684.isa.tensors import INTEGER_BITS

_UNITS = 32
_INTEGER_CHANNELS = 2

# The vendor gives no cycles for this chip, so these are its successor's, the BM1684X's.
_DIVISION_PASSES = 31
_VECTOR_PASSES = 2


@attrs.frozen(kw_only=True)
class Bm1684Timing(Timing):
    """Each lane has 32 units that take a word a cycle, whether it holds one batch item or four.

    An integer convolution takes two input channels at once. That makes the published 2.2 TFLOPS and 17.6 TOPS
    at 550 MHz. The transfer rate is that of its memory. Its latency and cost of a run are a BM1684X's.
    A compute command takes `start_cycles` more, which benchmarks/timings.py fits.
    """

    read_rate: float = 56
    write_rate: float = 56
    dma_latency: float = 110
    run_cycles: float = 6
    start_cycles: float = 330

    def computing(self, step: Step, reads: Sequence[Access], result: Access) -> int:
        return round(self.start_cycles) + self._working(step, result)

    def _working(self, step: Step, result: Access) -> int:
        command = step.command
        terms = max(step.macs // result.elements, 1)
        if command.name == "matmul":
            return self.vectors(result, result.dtype.bits) * terms
        if command.name == "lookup":  # A lane finds one element a cycle.
            return self.tiles(result, 1)
        if not step.macs:
            terms = _DIVISION_PASSES if command.name.endswith(".div") else _VECTOR_PASSES
        if command.name == "conv" and not result.dtype.is_float:
            terms = -(-terms // _INTEGER_CHANNELS)
        groups = -(-command["result_n"] * INTEGER_BITS.get(command["result_type"], 32) // 32)
        turns = -(-command["result_c"] // self.chip.lanes) * -(
            -command["result_h"] * command["result_w"] // _UNITS
        )
        return groups * turns * terms
