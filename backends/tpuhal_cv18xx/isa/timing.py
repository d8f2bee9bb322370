"""How long each command takes, after a CV183x's hardware counters and the vendor's own formulas."""

import math
from collections.abc import Sequence

import attrs

from tpuhal.hal import Access, Chip, Step, Timing
from tpuhal.isa import Command
from tpuhal.numerics import DType

# The bytes that the DMA engine passes on in a cycle, where that is not 8.
_PORT_BYTES = {"cv183x": 16}

# Its commands ask for two input channels at once too, but its published times are those of one.
_UNPAIRED_CHIPS = ("cv180x",)

_START = 41
_COPY_START = 50
_PRODUCT_START = 67

# The cycles that a vector takes, as (INT8, BF16). Integers have a 16-bit result, written a byte at a time.
_PASSES = {
    "arith.mul": (5, 2),
    "arith.mac": (8, 3.5),
    "arith.add": (6, 2.75),
    "arith.sub": (6, 2.75),
    "arith.shift": (4, 4),
    "arith.copy": (2, 2),
    "lookup": (19, 33),
}
_OTHER_PASSES = (3, 3)

# The share of their bytes that compressed tensors kept in the counters' ResNet-50.
_WEIGHTS_SHARE = 0.9
_ACTIVATIONS_SHARE = 0.6
_WEIGHTS_BASE = 1


@attrs.frozen(kw_only=True)
class Cv18xxTiming(Timing):
    """The speed of a chip whose products all run on the lanes' vector units.

    An INT8 convolution takes `paired_channels` of its input at once, if its command asks for that.
    """

    paired_channels: int = 2

    def computing(self, step: Step, reads: Sequence[Access], result: Access) -> int:
        command = step.command
        is_float = bool(command.get("is_float"))
        width = self.chip.vector_bytes // (2 if is_float else 1)
        if command.name.startswith("matmul"):
            turns = command.get("operand0_n") * math.ceil(command.get("result_c") / self.chip.lanes)
            terms = step.macs // result.elements
            return _PRODUCT_START + turns * math.ceil(command.get("result_w") / width) * (terms + 1)
        channels = math.ceil(command.get("result_c") / self.chip.lanes)
        vectors = (
            command.get("result_n")
            * channels
            * math.ceil(command.get("result_h") * command.get("result_w") / width)
        )
        if command.name.startswith("conv"):
            return math.ceil(_PRODUCT_START + vectors * (self._convolving(command) + 1))
        if command.name.startswith(("pool", "depthwise")):
            return math.ceil(_START + vectors * (self._sliding(command) + 3))
        return math.ceil(_START + vectors * _PASSES.get(command.name, _OTHER_PASSES)[is_float])

    def traffic(self, step: Step, access: Access) -> float:
        command, size = step.command, step.bytes_moved(access)
        if not command.name.endswith("compress"):
            return size
        is_weights = not access.writes and command.get("src_base") == _WEIGHTS_BASE
        return size * (_WEIGHTS_SHARE if is_weights else _ACTIVATIONS_SHARE)

    def copying(self, step: Step, result: Access) -> int:
        """The engine's one port carries these too."""
        return math.ceil(_COPY_START + self.moving(step, result))

    def products_per_cycle(self, dtype: DType) -> float:
        return super().products_per_cycle(dtype) * (1 if dtype.is_float else self.paired_channels)

    def _convolving(self, command: Command) -> float:
        """The cycles of one vector of a convolution."""
        paired = command.get("double_conv") and not command.get("is_float")
        channels = math.ceil(command.get("operand0_c") / (self.paired_channels if paired else 1))
        return self._scaled(command, _taps(command) * max(channels, self._fetching(command)))

    def _sliding(self, command: Command) -> float:
        """The cycles of one vector of a pool or a depthwise convolution, which wait for their operands."""
        taps = _taps(command)
        alone = taps == 1 or command.get("result_h") * command.get("result_w") == 1
        return self._scaled(command, taps * (1 if alone else self._fetching(command)))

    def _fetching(self, command: Command) -> float:
        """The rows of local memory that a vector of strided operands lies across, on average."""
        gaps = self.chip.vector_bytes - 1
        span = gaps * command.get("x_stride") / (command.get("x_insert") + 1) + 1
        return (span + gaps) / self.chip.vector_bytes

    def _scaled(self, command: Command, cycles: float) -> float:
        """A lane has one multiplier for requantizing, which takes an element a cycle beside the sums."""
        return max(cycles, self.chip.vector_bytes) if command.get("has_multiplier") else cycles


def chip_timing(chip: Chip) -> Timing:
    """The latency is the counters'. The cost of a run is fitted, and falls all on the engine."""
    port = _PORT_BYTES.get(chip.name, 8)
    return Cv18xxTiming(
        chip=chip,
        paired_channels=1 if chip.name in _UNPAIRED_CHIPS else 2,
        read_rate=port,
        write_rate=port,
        dma_latency=110,
        run_cycles=0.46,
    )


def _taps(command: Command) -> int:
    return max(command.get("operand1_h") * command.get("operand1_w"), 1)
