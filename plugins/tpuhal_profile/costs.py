"""The work of one command, and an estimate of its cycles from the shapes that it touches."""

import math
from collections.abc import Sequence

from tpuhal.hal import Access, Chip, DeviceTensor, Step
from tpuhal_profile.rates import RATES, Rates
from tpuhal_profile.records import Work

_CPU_CYCLES_PER_ELEMENT = 10
_MATRIX_PRODUCTS = ("conv", "mm2")
_SPREAD_OVER_LANES = ("mm.", "matmul")
_ELEMENT_BY_ELEMENT = "sg."
_LANE_BY_LANE = "tsbc.l_copy"
_WINDOWED = ("pool", "pord", "depthwise")


class Costs:
    def __init__(self, chip: Chip) -> None:
        self._chip, self._rates = chip, RATES.get(chip.name, Rates())

    def of_command(self, step: Step) -> Work:
        reads, writes = ([each for each in step.accesses if each.writes is way] for way in (False, True))
        read, written = _global_bytes(reads, writes), _global_bytes(writes, reads)
        if not writes:
            cycles = 0
        elif step.command.engine == self._chip.engines[0]:
            cycles = self._computing(step, reads, max(writes, key=_count))
        else:
            cycles = self._moving(reads, writes)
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

    def _moving(self, reads: Sequence[Access], writes: Sequence[Access]) -> int:
        rates, result = self._rates, max(writes, key=_count)
        local = any(access.space == "local" for access in (*reads, *writes))
        sides = ((reads, writes, rates.read_rate), (writes, reads, rates.write_rate))
        cycles = sum(
            max(_moved(access, opposite), self._least_bytes(access, by_channel=local)) / rate
            for accesses, opposite, rate in sides
            for access in accesses
            if access.space == "global"
        )
        return rates.dma_latency + math.ceil(cycles) if cycles else self._vectors(result, result.dtype.bits)

    def _least_bytes(self, access: Access, *, by_channel: bool) -> int:
        """Short runs waste a burst: each channel to or from local memory, else each row that has a gap."""
        size, span = _bytes(access), access.stop - access.start
        if not access.exact or len(access.shape) != 4 or span < size:
            return 0
        if not by_channel:
            return math.prod(access.shape[:3]) * self._rates.burst_bytes * (span > size)
        channels = math.prod(access.shape[:2])
        return channels * self._rates.short_run_bytes * (size < channels * self._rates.burst_bytes)

    def _computing(self, step: Step, reads: Sequence[Access], result: Access) -> int:
        name, chip, rates = step.command.name, self._chip, self._rates
        terms = max(step.macs // _count(result), 1)
        passes = next((count for start, count in rates.passes.items() if name.startswith(start)), 1)
        if step.macs and name.startswith(_MATRIX_PRODUCTS) and len(reads) > 1:
            bits, filters = reads[0].dtype.bits, reads[1].shape
            if bits not in rates.cube_places:
                return self._vectors(result, bits) * terms
            places = math.prod(filters[2:])
            depth = _parts(max(terms // places, 1) * bits, rates.cube_bytes * 8)
            return self._tiles(result, rates.cube_places[bits]) * places * depth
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
        if name.startswith(_ELEMENT_BY_ELEMENT):
            return self._tiles(result, 1)
        if name.startswith(_LANE_BY_LANE):
            return _parts(_bytes(result), chip.vector_bytes)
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


def _moved(access: Access, opposite: Sequence[Access]) -> int:
    """A broadcast reads its source once. Where data decides, as in a gather, the other end is the bound."""
    bounds = [_bytes(access), access.stop - access.start]
    if not access.exact and opposite:
        bounds.append(max(map(_bytes, opposite)))
    return min(bounds)


def _global_bytes(accesses: Sequence[Access], opposite: Sequence[Access]) -> int:
    return sum(_moved(access, opposite) for access in accesses if access.space == "global")
