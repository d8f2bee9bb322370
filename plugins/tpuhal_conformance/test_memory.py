"""Global memory: allocating, freeing and moving bytes."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tpuhal
from tpuhal.hal import Backend, Buffer, Device

_SIZES = (1, 3, 64, 1000, 4096, 4097, 70_001)


def _noise(size: int, seed: int = 0) -> bytes:
    return np.random.default_rng(seed).bytes(size)


def _filled(device: Device, size: int, seed: int) -> Buffer:
    buffer = device.memory.allocate(size)
    buffer.write(_noise(size, seed))
    return buffer


@pytest.mark.parametrize("size", _SIZES)
def test_a_buffer_keeps_its_bytes(device: Device, size: int) -> None:
    buffer = _filled(device, size, 0)
    assert buffer.read() == _noise(size)
    buffer.free()


def test_a_write_changes_only_its_own_bytes(device: Device) -> None:
    buffer, expected = _filled(device, 300, 0), bytearray(_noise(300))
    buffer[100:].write(b"odd", offset=7)
    expected[107:110] = b"odd"
    assert buffer.read() == expected
    assert buffer[105:].read(6, offset=1) == expected[106:112]
    buffer.free()


def test_what_is_read_is_a_copy(device: Device) -> None:
    buffer = _filled(device, 64, 0)
    earlier = device.memory.read(buffer)
    buffer.write(bytes(64))
    assert earlier.tobytes() == _noise(64)
    buffer.free()


def test_allocations_never_overlap(device: Device) -> None:
    """Not even in the gaps that freed ones leave."""
    live = {seed: _filled(device, size, seed) for seed, size in enumerate(_SIZES * 2)}
    for seed in list(live)[::2]:
        live.pop(seed).free()
    live |= {seed: _filled(device, size, seed) for seed, size in enumerate(reversed(_SIZES), 100)}
    for low, high in itertools.pairwise(sorted(live.values(), key=lambda buffer: buffer.address)):
        assert low.address + low.size <= high.address, f"{low} overlaps {high}"
    for seed, buffer in live.items():
        assert buffer.read() == _noise(buffer.size, seed)
        buffer.free()


def test_threads_may_allocate_at_once(device: Device) -> None:
    with ThreadPoolExecutor(4) as pool:
        buffers = list(pool.map(lambda seed: _filled(device, 500, seed), range(32)))
    for seed, buffer in enumerate(buffers):
        assert buffer.read() == _noise(500, seed)
        buffer.free()


def test_a_copy_within_the_device(device: Device) -> None:
    source, destination = _filled(device, 1000, 1), _filled(device, 1000, 2)
    device.memory.copy(destination[3:], source[10:511])
    assert destination.read() == _noise(1000, 2)[:3] + _noise(1000, 1)[10:511] + _noise(1000, 2)[504:]
    source.free()
    destination.free()


def test_freed_memory_can_be_used_again(device: Device) -> None:
    for _ in range(10):
        device.memory.allocate(device.memory.capacity // 8).free()
    assert device.memory.used == 0


def test_running_out_of_memory_is_an_error_that_does_no_harm(device: Device) -> None:
    buffer = _filled(device, 64, 0)
    with pytest.raises(tpuhal.OutOfMemoryError):
        device.memory.allocate(device.memory.capacity)
    assert buffer.read() == _noise(64)
    buffer.free()


def test_misusing_a_buffer_is_an_error(device: Device) -> None:
    buffer = device.memory.allocate(16)
    with pytest.raises(tpuhal.InputError):
        buffer.write(bytes(17))
    buffer.free()
    for use in (buffer.read, buffer.free):
        with pytest.raises(tpuhal.DeviceError):
            use()


def test_closing_frees_everything_and_may_be_repeated(backend: Backend) -> None:
    with tpuhal.open_device(backend.name) as device:
        buffer = device.memory.allocate(16)
    device.close()
    assert device.closed
    assert buffer.freed
    with pytest.raises(tpuhal.DeviceError):
        device.memory.allocate(16)
