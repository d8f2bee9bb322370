"""How long each command takes, after the vendor's performance model and published measurements."""

import math
from collections.abc import Mapping, Sequence

import attrs

from tpuhal.hal import Access, Step, Timing
from tpuhal.numerics import DType

_START = 11
_COPY_START = 50
_PRODUCT_START = 23
_MATRIX_START = 56
_OWN_STRIDES = 3

# The cycles that a vector takes, by how the command's name starts.
_PASSES = {"arith.div": 31, "arith.cast": 1, "arith.copy": 1, "sfu.rsqrt": 30, "sfu.normalize": 1}


@attrs.frozen(kw_only=True)
class Bm168xTiming(Timing):
    """The speed of a chip that has a matrix unit beside each lane's vector unit.

    The matrix unit takes `cube_bytes` of input channels each cycle, at as many places as `cube_places` gives
    for the elements' bits. A stride spreads those places over rows of memory, which take a cycle each.
    Putting a tile away takes `cube_drain` cycles beside the next one's sums, so only shallow products wait.
    F32 products run on the vector unit, at `float_passes` cycles a term. So does the older of the matrix
    instructions, at `matrix_passes`. Other work there takes `vector_passes` cycles a vector.

    benchmarks/timings.py fits the drain and the passes of products. The rest follow the compiler's estimates.
    """

    cube_bytes: int
    cube_places: Mapping[int, int]
    cube_drain: float = 0
    float_passes: float = 1
    matrix_passes: float = 1
    vector_passes: float = 2

    def computing(self, step: Step, reads: Sequence[Access], result: Access) -> int:
        name = step.command.name
        terms = max(step.macs // result.elements, 1)
        if step.macs and name.startswith("conv") and reads:
            stride = max(step.command.get("x_stride"), 1)
            return _PRODUCT_START + self._product(result, terms, reads[0].dtype.bits, _taps(step), stride)
        if step.macs and name.startswith("mm2") and reads:
            return _MATRIX_START + self._product(result, terms, reads[0].dtype.bits)
        return _START + math.ceil(self._vector_cycles(step, reads, result, terms))

    def copying(self, step: Step, result: Access) -> int:
        """The engine's one port carries these too."""
        return math.ceil(_COPY_START + self.moving(step, result))

    def moving(self, step: Step, result: Access) -> float:
        """The engine finds the next run's address while it passes this one on."""
        rate = self.write_rate if result.space == "global" else self.read_rate
        runs = max(access.runs for access in step.accesses)
        return max(step.bytes_moved(result) / rate, runs * self.run_cycles)

    def products_per_cycle(self, dtype: DType) -> float:
        if dtype.bits not in self.cube_places:
            return super().products_per_cycle(dtype) / self.float_passes
        return self.chip.lanes * self.cube_places[dtype.bits] * self.cube_bytes * 8 / dtype.bits

    def _product(self, result: Access, terms: int, bits: int, taps: int = 1, stride: int = 1) -> int:
        if bits not in self.cube_places:
            return math.ceil(self.vectors(result, bits) * terms * self.float_passes)
        depth = math.ceil(max(terms // taps, 1) * bits / (self.cube_bytes * 8))
        places = self.cube_places[bits]
        return math.ceil(
            self.tiles(result, places) * max(taps * depth * min(stride, places), self.cube_drain)
        )

    def _vector_cycles(self, step: Step, reads: Sequence[Access], result: Access, terms: int) -> float:
        command = step.command
        name = command.name
        vectors = self.vectors(result, max(access.dtype.bits for access in (*reads[:1], result)))
        if name.startswith("mm."):
            columns = math.ceil(command.get("result_w") * reads[0].dtype.bits / (self.chip.vector_bytes * 8))
            rows = result.elements / (command.get("result_c") * command.get("result_w"))
            turns = math.ceil(rows) * math.ceil(command.get("result_c") / self.chip.lanes) * columns
            return turns * terms * self.matrix_passes
        if name.startswith("pord"):
            return vectors * _taps(step) * max(self.vector_passes, command.get("x_stride"))
        if name.startswith("sfu.taylor"):
            return vectors * command.get("operand1_n") * self.float_passes
        if name.startswith("sg."):
            return self.tiles(result, 1)
        if name in ("tsbc.l_copy", "tsbc.cw_ts", "tsbc.wc_ts"):  # One vector crosses the lanes at a time.
            return result.dtype.nbytes(result.elements) / self.chip.vector_bytes
        passes = next((n for start, n in _PASSES.items() if name.startswith(start)), self.vector_passes)
        return max(vectors * passes, min(vectors * _widest_stride(step), self.tiles(result, 1)))


def _widest_stride(step: Step) -> int:
    """A strided vector lies across as many rows of local memory, each of which takes a cycle."""
    command = step.command
    own = (
        name for name in ("result", "operand0", "operand1") if command.get(f"{name}_layout") == _OWN_STRIDES
    )
    return max((command.get(f"{name}_w_stride") for name in own), default=1)


def _taps(step: Step) -> int:
    return max(step.command.get("operand1_h") * step.command.get("operand1_w"), 1)
