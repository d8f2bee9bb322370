"""Relocation, waits and refusals. What each instruction computes is recorded in tests/commands."""

import numpy as np
import pytest

import tpuhal
from tpuhal_bm1684.isa.card import descriptors
from tpuhal_bm1684.isa.chip import L2_START, LOCAL_START, region_address
from tpuhal_bm1684.isa.instructions import assemble
from tpuhal_bm1684.isa.transfers import LOAD, STORE, SYSTEM

FOUR_FLOATS = {f"source_{axis}": size for axis, size in zip("nchw", (1, 1, 1, 4), strict=True)}


def move(direction, source, target, **fields):
    ends = {"direction": direction, "source_address": source, "target_address": target}
    return assemble("dma.tensor", FOUR_FLOATS | ends | {"plain_copy": 1} | fields)


def double(**fields):
    floats = {f"{operand}_type": 2 for operand in ("result", "operand0", "operand1")}
    places = {f"{operand}_address": LOCAL_START for operand in ("result", "operand0", "operand1")}
    return assemble("arith.add", floats | places | {"result_w": 4, "operand1_w_stride": 1} | fields)


def run(*commands):
    with tpuhal.open_device("bm1684-sim") as device:
        device.memory.allocate(4096)
        buffer = device.memory.allocate(32)
        buffer.write(np.float32([1, 2, 3, 4, 10, 10, 10, 10]))
        device.submit(device.engine.encode(commands), bases=[buffer, buffer[16:]])
        return np.frombuffer(buffer.read(16, offset=16), np.float32).tolist()


def test_only_the_ends_in_global_memory_are_relocated():
    assert run(
        move(SYSTEM, region_address(0), L2_START, id=1),
        move(LOAD, L2_START, LOCAL_START, id=2),
        double(id=1, wait_id=2),
        move(STORE, LOCAL_START, region_address(1), id=3, wait_id=1),
    ) == [2, 4, 6, 8]


def test_a_transfer_can_add_to_its_target():
    assert run(move(SYSTEM, region_address(0), region_address(1), accumulates=1)) == [11, 12, 13, 14]


def test_a_wait_for_an_id_that_never_comes_is_a_deadlock():
    with pytest.raises(tpuhal.DeadlockError, match="gdma id 2"):
        run(move(LOAD, region_address(0), LOCAL_START, id=1), double(id=1, wait_id=2))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (assemble("decompress", {}), "decompress.*lacks"),
        (assemble("conv", {"winograd": 1}), "Winograd"),
        (double(lane_mask=5), "leaving lanes out"),
        (double(operand0_w_shift=1), "by a shift"),
        (move(LOAD, region_address(0), LOCAL_START, accumulates=1, source_type=3), "accumulating i8"),
    ],
)
def test_what_is_not_simulated_is_refused_by_name(command, message):
    with pytest.raises(tpuhal.UnsupportedError, match=message):
        run(command)


def test_a_card_gets_an_end_mark_and_reversed_words():
    compute, transfer = double(), move(LOAD, region_address(0), LOCAL_START)
    words = np.frombuffer(descriptors([compute, compute]), "<u4").reshape(2, 32)[:, ::-1]
    assert words[0].tobytes() == compute.data and (words[1] ^ words[0]).tolist() == [2] + [0] * 31
    assert descriptors([transfer]) == bytes([transfer.data[0] | 4]) + transfer.data[1:]


def test_a_result_may_overwrite_the_last_items_of_its_operand():
    """Five 16-bit items lie in three words. The 8-bit result starts on the third."""
    fields = {"result_n": 5, "operand0_type": 3, "operand1_type": 3, "operand1_constant": 1, "result_type": 0}
    for operand, offset in (("operand0", 0), ("result", 8)):
        fields |= {
            f"{operand}_address": LOCAL_START + offset,
            f"{operand}_layout": 3,
            f"{operand}_n_stride": 1,
        }
    with tpuhal.open_device("bm1684-sim") as device:
        lane = device.local_memory()[0]
        lane[:10] = np.uint16([1, 2, 3, 4, 5]).view(np.uint8)
        device.submit(device.engine.encode([assemble("arith.add", fields | {"operand1_address": 10})]))
        assert lane[8:13].tolist() == [11, 12, 13, 14, 15]
