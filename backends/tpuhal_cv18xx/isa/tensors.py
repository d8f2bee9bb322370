"""How tensors lie in local memory: channels are dealt over the lanes, and strides count bytes."""

from enum import IntEnum

from tpuhal_cv18xx.isa.chips import VECTOR_BYTES

Shape = tuple[int, ...]


class Packing(IntEnum):
    """How an operand's strides follow from its shape."""

    ALIGNED = 0
    COMPACT = 1
    PER_CHANNEL = 2
    EXPLICIT = 3


def channels_per_lane(lanes: int, first_lane: int, channels: int) -> int:
    return -(-(first_lane + channels) // lanes)


def packed_strides(
    lanes: int, first_lane: int, shape: Shape, itemsize: int, packing: Packing
) -> tuple[int, ...]:
    """For n, c, h and w, and then from one plane of a wide element to the next."""
    n, c, h, w = shape
    if packing is Packing.PER_CHANNEL:
        batch = itemsize * channels_per_lane(lanes, 0, c)
        return batch, itemsize, w * itemsize, itemsize, n * batch
    channel = h * w * itemsize
    if packing is Packing.ALIGNED:
        channel += -channel % VECTOR_BYTES
    batch = channel * channels_per_lane(lanes, first_lane, c)
    return batch, channel, w * itemsize, itemsize, n * batch
