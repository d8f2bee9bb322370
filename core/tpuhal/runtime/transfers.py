"""Copies to, from and between devices, with the devices working in parallel."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

import attrs
import numpy as np

from tpuhal.errors import InputError
from tpuhal.hal import Buffer, DeviceTensor
from tpuhal.numerics import Array, to_float

_Result = TypeVar("_Result")


@attrs.frozen
class Copy:
    """`size` bytes from `source` to `destination`, which may be on another device; by default, all.

    Each of `repeats` is a count, a destination stride and a source stride in bytes, the outermost first.
    """

    destination: Buffer
    source: Buffer
    size: int | None = attrs.field(default=None, kw_only=True)
    repeats: Sequence[tuple[int, int, int]] = attrs.field(default=(), kw_only=True)


def write_parallel(tensors: Sequence[DeviceTensor], arrays: Sequence[Array]) -> None:
    """Write each array to its tensor."""
    if len(tensors) != len(arrays):
        raise InputError(f"got {len(arrays)} arrays for {len(tensors)} tensors")
    in_parallel([(t.buffer.memory, partial(t.write, a)) for t, a in zip(tensors, arrays, strict=True)])


def read_parallel(tensors: Sequence[DeviceTensor]) -> list[Array]:
    """A copy of each tensor on the host."""
    return in_parallel([(tensor.buffer.memory, tensor.numpy) for tensor in tensors])


def copy_parallel(copies: Sequence[Copy]) -> None:
    """Check every copy, then make them: in order for each destination device."""
    in_parallel([(copy.destination.memory, partial(_copy, copy, _checked_size(copy))) for copy in copies])


def all_reduce(tensors: Sequence[DeviceTensor]) -> None:
    """Replace each float tensor by the sum of all, added in order in f32 and rounded once."""
    if len({(t.dtype, t.shape) for t in tensors}) != 1 or not tensors[0].dtype.is_float:
        raise InputError("all_reduce takes one or more f32, f16 or bf16 tensors of the same type and shape")
    first, *rest = (part.astype(np.float32) for part in read_parallel(tensors))
    with np.errstate(over="ignore", invalid="ignore"):
        total = to_float(sum(rest, start=first), tensors[0].dtype)
    write_parallel(tensors, [total] * len(tensors))


def in_parallel(jobs: Sequence[tuple[Hashable, Callable[[], _Result]]]) -> list[_Result]:
    """The jobs' results. Those with the same key run in order, on a thread for that key."""
    keys = {key for key, _ in jobs}
    if len(keys) <= 1:
        return [job() for _, job in jobs]
    threads = {key: ThreadPoolExecutor(1, thread_name_prefix="tpuhal-device") for key in keys}
    try:
        futures = [threads[key].submit(job) for key, job in jobs]
        wait(futures)
        return [future.result() for future in futures]
    finally:
        # Without waiting, so that Ctrl-C comes through at once.
        for thread in threads.values():
            thread.shutdown(wait=False, cancel_futures=True)


def _checked_size(copy: Copy) -> int:
    size = copy.source.size if copy.size is None else copy.size
    if size < 0 or any(count < 1 or to < 0 or source < 0 for count, to, source in copy.repeats):
        raise InputError("a copy's counts must be positive, and its size and strides not negative")
    for name, buffer, axis in (("destination", copy.destination, 1), ("source", copy.source, 2)):
        buffer.memory.check(buffer)
        reach = size + sum((repeat[0] - 1) * repeat[axis] for repeat in copy.repeats)
        if reach > buffer.size:
            raise InputError(
                f"the copy reaches over {reach:,} bytes of its {name}, which has {buffer.size:,}"
            )
    return size


def _copy(copy: Copy, size: int) -> None:
    for indexes in itertools.product(*(range(count) for count, _, _ in copy.repeats)):
        to = sum(index * repeat[1] for index, repeat in zip(indexes, copy.repeats, strict=True))
        start = sum(index * repeat[2] for index, repeat in zip(indexes, copy.repeats, strict=True))
        copy.destination.memory.copy(copy.destination[to:], copy.source[start : start + size])
