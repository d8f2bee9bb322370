"""The work of one command, and an estimate of its cycles from the shapes that it touches."""

import math
from collections.abc import Sequence

import attrs

from tpuhal.hal import Access, Chip, DeviceTensor, Step
from tpuhal_profile.records import Work


@attrs.frozen(kw_only=True)
class Rates:
    """A lane's matrix unit takes `cube_bytes` of input channels at `cube_pixels` places each cycle.

    Without one, products run on the vector unit. DMA rates are bytes a cycle, and a channel takes as long
    as `burst_bytes` at least. `passes` gives the cycles for each vector, by how a command's name starts.
    """

    cube_bytes: int = 0
    cube_pixels: int = 4
    read_rate: float = 8
    write_rate: float = 8
    burst_bytes: int = 16
    passes: dict[str, int] = attrs.field(factory=dict)


_BM_PASSES = {
    "arith.div": 31,
    "arith.cast": 1,
    "arith.copy": 1,
    "arith": 2,
    "sfu": 10,
    "pord.max": 3,
    "mm.": 4,
}
# Fitted to the compiler's estimates. Other chips, the CV18xx among them, take the defaults.
_RATES = {
    "bm1684x": Rates(cube_bytes=64, read_rate=54, write_rate=41, burst_bytes=256, passes=_BM_PASSES),
    "bm1688": Rates(cube_bytes=32, read_rate=16.4, write_rate=16.4, burst_bytes=64, passes=_BM_PASSES),
}
_CPU_CYCLES_PER_ELEMENT = 10
_MATRIX_PRODUCTS = ("conv", "mm2")
_SPREAD_OVER_LANES = ("mm.", "matmul")
_WINDOWED = ("pool", "pord", "depthwise")


class Costs:
    def __init__(self, chip: Chip) -> None:
        self._chip, self._rates = chip, _RATES.get(chip.name, Rates())

    def of_command(self, step: Step) -> Work:
        reads, writes = ([each for each in step.accesses if each.writes is way] for way in (False, True))
        read, written = _global_bytes(reads, writes), _global_bytes(writes, reads)
        if not writes:
            cycles = 0
        elif step.command.engine == self._chip.engines[0]:
            cycles = self._computing(step, reads, max(writes, key=_count))
        else:
            cycles = self._moving(max(writes, key=_count), read, written)
        return Work(
            commands=1,
            macs=step.macs,
            dma_read_bytes=read,
            dma_written_bytes=written,
            estimated_cycles=cycles,
        )

    def of_cpu_layer(self, tensors: Sequence[DeviceTensor]) -> Work:
        elements = sum(math.prod(tensor.shape) for tensor in tensors)
        return Work(commands=1, estimated_cycles=elements * _CPU_CYCLES_PER_ELEMENT)

    def of_dynamic_subnet(self, inputs: Sequence[DeviceTensor], outputs: Sequence[DeviceTensor]) -> Work:
        read, written = (sum(t.dtype.nbytes(math.prod(t.shape)) for t in side) for side in (inputs, outputs))
        cycles = math.ceil(read / self._rates.read_rate + written / self._rates.write_rate)
        return Work(commands=1, dma_read_bytes=read, dma_written_bytes=written, estimated_cycles=cycles)

    def _moving(self, result: Access, read: int, written: int) -> int:
        rates = self._rates
        if not read and not written:
            return self._vectors(result, result.dtype.bits)
        least = (
            math.prod(result.shape[:2]) * rates.burst_bytes if len(result.shape) == 4 and result.exact else 0
        )
        sides = ((read, rates.read_rate), (written, rates.write_rate))
        return math.ceil(sum(max(size, least) / rate for size, rate in sides if size))

    def _computing(self, step: Step, reads: Sequence[Access], result: Access) -> int:
        name, chip, rates = step.command.name, self._chip, self._rates
        terms = max(step.macs // _count(result), 1)
        passes = next((count for start, count in rates.passes.items() if name.startswith(start)), 1)
        if step.macs and name.startswith(_MATRIX_PRODUCTS) and len(reads) > 1:
            bits, filters = reads[0].dtype.bits, reads[1].shape
            if not rates.cube_bytes or bits > 16:
                return self._vectors(result, bits) * terms
            places = math.prod(filters[2:])
            depth = _parts(max(terms // places, 1) * bits, rates.cube_bytes * 8)
            return self._tiles(result, rates.cube_pixels) * places * depth
        bits = max(access.dtype.bits for access in (*reads[:1], result))
        if name.startswith(_SPREAD_OVER_LANES):
            return _parts(_count(result) * bits, chip.lanes * chip.vector_bytes * 8) * terms * passes
        if name.startswith(_WINDOWED):
            fields = step.command.fields
            return (
                self._vectors(result, bits)
                * max(fields.get("opd1_h", 1) * fields.get("opd1_w", 1), 1)
                * passes
            )
        return self._vectors(result, bits) * passes

    def _vectors(self, result: Access, bits: int) -> int:
        return self._tiles(result, max(self._chip.vector_bytes * 8 // bits, 1))

    def _tiles(self, result: Access, width: int) -> int:
        """The steps that cover a result, at a channel a lane and `width` elements of each."""
        if len(result.shape) != 4:
            return _parts(_count(result), self._chip.lanes * width)
        n, c, h, w = result.shape
        return n * _parts(c, self._chip.lanes) * _parts(h * w, width)


def _parts(size: int, unit: int) -> int:
    return -(-size // unit)


def _count(access: Access) -> int:
    return math.prod(access.shape)


def _bytes(access: Access) -> int:
    return access.dtype.nbytes(_count(access))


def _global_bytes(accesses: Sequence[Access], opposite: Sequence[Access]) -> int:
    """Where data decides what is touched, as in a gather, the other end of the transfer bounds it."""
    bound = max(map(_bytes, opposite), default=math.inf)
    return sum(
        _bytes(access) if access.exact else int(min(_bytes(access), bound))
        for access in accesses
        if access.space == "global"
    )
