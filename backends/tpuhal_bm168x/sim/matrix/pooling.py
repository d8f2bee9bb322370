"""Pools and depthwise convolutions over sliding windows."""

from collections.abc import Iterator

from tpuhal.sim import Op, windows
from tpuhal_bm168x.sim.matrix.planes import padded
from tpuhal_bm168x.sim.matrix.reductions import image_of, reduce_taps
from tpuhal_bm168x.sim.operands import Lowering, Operation


def _lower(op: Operation) -> Iterator[Op]:
    stored = image_of(op)
    # Floats move as their bits, which keeps every NaN.
    source = stored.raw if stored.dtype.is_float else stored
    image = padded(op, source, source.dtype)
    maps, taps = windows(
        image.elements, image.window, op.shape(), pad=image.pad, inserted=image.inserted, dtype=source.dtype
    )
    yield from maps
    yield from reduce_taps(op, taps.astype(stored.dtype))


LOWERINGS: dict[str, Lowering] = {
    f"pord.{name}": _lower
    for name in ("depthwise", "depthwise_relu", "avgpooling", "maxpooling", "minpooling")
}
