"""Chained micro-ops leave every byte of every memory as their definitions do."""

import numpy as np
import pytest

import tpuhal
from tpuhal.builder import Builder
from tpuhal.hal import AddressMap, Binding, HostMemory
from tpuhal.numerics import DType
from tpuhal.sim import (
    Convolve,
    GroupedSum,
    Host,
    Map,
    TruncatingSum,
    Window,
    load,
    matmul,
    rules,
    scalar,
    to_float,
)
from tpuhal.sim.expr import clamp
from tpuhal.sim.memories import LocalMemory, global_view
from tpuhal.sim.native import chaining
from tpuhal.sim.replay import Executor, LoweredCommand, Replay
from tpuhal.sim.sums import AlternatingSum, IntegerSum

LANES, CHANNELS, ROW = 8, 20, 64
SLOT = 3 * ROW * 4


@pytest.fixture(autouse=True)
def chaining_small_results(monkeypatch):
    monkeypatch.setattr(chaining, "_FEWEST_ELEMENTS", 1)


class Memories:
    def __init__(self, seed=0):
        self.local, self.outer = LocalMemory(LANES, 8 * SLOT), HostMemory(1 << 20)
        self.outer.allocate(CHANNELS * ROW * 4)
        self.arrays = self.local.data, self.outer.allocation(0)
        for array in self.arrays:
            array[...] = np.random.default_rng(seed).integers(0, 64, array.shape)

    def slot(self, number, dtype=DType.I16, rows=1, moved=0):
        """A tensor in one of eight places, which is large enough for any type."""
        strides = 0, ROW, ROW // rows, 1
        return self.local.view(number * SLOT + moved, dtype, (1, CHANNELS, rows, ROW // rows), strides)

    def far(self, dtype=DType.I16):
        return global_view(self.outer, 0, dtype, (1, CHANNELS, 1, ROW))

    def run_both_ways(self, ops):
        """The chains, once the compiled run has given the same memory as the definitions."""
        before, executor, states = [array.copy() for array in self.arrays], Executor(), []
        for compiled in (False, True):
            for array, state in zip(self.arrays, before, strict=True):
                array[...] = state
            Replay([(None, LoweredCommand([op], executor)) for op in ops]).run(compiled)
            states.append(np.concatenate([array.ravel() for array in self.arrays]))
        np.testing.assert_array_equal(*states)
        return chaining.find_chains(ops)


def test_a_result_is_left_out_only_if_it_is_overwritten_unread():
    m = Memories()
    first, second = Map(m.slot(0), load(m.far()) * 999), Map(m.slot(1, rows=4), load(m.slot(0, rows=4)) >> 3)
    wipe = Map(m.slot(0), 0)
    assert m.run_both_ways([first, second, wipe]) == {1: [0]}
    assert m.run_both_ways([first, second]) == {}
    assert m.run_both_ways([first, second, Map(m.slot(0)[:, :, :, 1:], 0)]) == {}
    assert m.run_both_ways([first, second, Map(m.far()[0, 0], load(m.slot(0)[0, 9])), wipe]) == {}
    assert m.run_both_ways([first, Map(m.far(), 5), second, wipe]) == {}
    assert m.run_both_ways([first, second, Host(lambda: None, targets=[m.slot(0)])]) == {}


@pytest.mark.parametrize(("rule", "chains"), [(GroupedSum(), {2: [1, 0]}), (TruncatingSum(), {})])
@pytest.mark.parametrize("columns", [1, 5])
def test_weights_are_dequantised_as_they_are_multiplied(rule, chains, columns):
    m = Memories()
    weights, sums = m.slot(1, DType.BF16), m.slot(2, DType.F32)[0, :, 0, :columns]
    factors = load(m.slot(3, DType.BF16)[0, :columns, 0].transpose(1, 0))
    ops = [
        Map(m.slot(0, DType.I8), load(m.far(DType.I8))),
        Map(weights, to_float(load(m.slot(0, DType.I8)) - 30) * 0.37),
        matmul(sums, load(weights[0, :, 0]), factors, ROW, rule=rule),
        Map(m.slot(0, DType.I8), 0),
        Map(weights.raw, 0),
    ]
    assert m.run_both_ways(ops) == (chains or {1: [0]})


@pytest.mark.parametrize(("source", "chains"), [(0, {1: [0]}), (1, {})])
def test_nibbles_are_unpacked_in_one_pass_unless_in_place(source, chains):
    m = Memories()
    packed, pairs = load(m.slot(source, DType.U8)), m.slot(1).astype(DType.I8)
    ops = [Map(pairs[:, :, :, :, 0], (packed & 15) - 8), Map(pairs[:, :, :, :, 1], packed >> 4)]
    assert m.run_both_ways(ops) == chains


@pytest.mark.parametrize(("most", "is_exact"), [(256, True), (257, False)])
def test_a_cast_that_changes_no_value_is_dropped(most, is_exact):
    m = Memories()
    ops = [
        Map(m.slot(0), clamp(load(m.far()), -most, most)),
        Map(m.slot(1, DType.BF16), to_float(load(m.slot(0)))),
        Map(m.slot(2, DType.F32), rules.flush(load(m.slot(1, DType.BF16))) * 0.3),
        Map(m.slot(0), 0),
        Map(m.slot(1), 0),
    ]
    assert m.run_both_ways(ops) == {2: [1, 0]}
    steps = {node.op for node in chaining.chained(ops[2], ops[1::-1]).nodes}
    assert steps.isdisjoint({"shr", "select"}) == is_exact


def test_sums_are_requantised_as_they_are_finished():
    m = Memories()
    sums, result = m.slot(0, DType.I32, rows=2), m.slot(1, DType.I8, rows=2)
    product = Convolve(
        result=sums,
        image=load(result),
        weights=load(m.slot(2, DType.I8)[0, :, 0, : 3 * CHANNELS].split(1, 3)[:, :, None]),
        channels=CHANNELS,
        window=Window(size=(2, 32), kernel=(1, 3), before=(0, 1)),
    )
    ops = [product, Map(sums, load(sums) + 77), Map(result, load(sums) >> 6), Map(sums, 0)]
    assert m.run_both_ways(ops) == {2: [1, 0]}


def test_random_programs():
    links = 0
    for seed in range(40):
        m, random, ops = Memories(seed), np.random.default_rng(seed), []

        def some(rows, m=m, random=random):
            dtype = DType.U16 if random.random() < 0.1 else DType.I16
            return m.slot(random.integers(4), dtype, rows, moved=2 * (random.random() < 0.05))

        for kind in random.choice(["load", "store", "add"], 14, p=[0.3, 0.1, 0.6]):
            rows = int(random.choice([1, 4]))
            if kind == "add":
                ops.append(Map(some(rows), load(some(rows)) + scalar(9)))
            else:
                ops.append(Map(some(1), load(m.far())) if kind == "load" else Map(m.far(), load(some(1))))
        links += sum(map(len, m.run_both_ways(ops).values()))
    assert links > 30


def test_a_chain_follows_a_buffer_that_moves(monkeypatch):
    monkeypatch.setenv("TPUHAL_COMPILE", "always")
    shape, values = (1, 9, 2, 8), np.arange(144, dtype=np.uint8)
    with tpuhal.open_device("bm1688-sim") as device:
        builder, engine = Builder(device), device.engine
        local = builder.tensor(DType.U8, shape)
        builder.load(local, builder.input("x", DType.U8, shape, base=3))
        builder.maximum(local, local, 9)
        builder.store(builder.output("y", DType.U8, shape, base=4), local)
        program, y, prepared, plans = builder.build().program, device.memory.allocate(144), None, set()
        for added, x in enumerate([device.memory.allocate(144) for _ in range(3)]):
            x.write(values + added)
            regions = AddressMap([Binding(engine.region_address(3), x), Binding(engine.region_address(4), y)])
            converted = engine.convert(program, engine.decode(program), regions)
            prepared = engine.prepare(converted, (0,), previous=prepared)
            device.submit(prepared)
            np.testing.assert_array_equal(device.memory.read(y), np.maximum(values + added, 9))
            assert prepared.lowered.replay.tasks(0) == ()
            plans.add(prepared.lowered.replay.plan.plan)
        assert len(plans) == 1


@pytest.mark.parametrize(
    "rule", [AlternatingSum(), GroupedSum(), IntegerSum()], ids=lambda rule: type(rule).__name__
)
@pytest.mark.parametrize("fault", [None, "the bias is copied too", "the source changes"])
def test_a_product_reads_copied_weights_at_their_source(rule, fault):
    m, dtype = Memories(), DType.I8 if rule.kind == "int" else DType.BF16
    copied, source = m.slot(0, dtype), m.far(dtype)[:, ::-1]
    product = Convolve(
        result=m.slot(1, DType.I32 if rule.kind == "int" else DType.F32, rows=2),
        image=load(m.slot(2, dtype, rows=2)),
        weights=load(copied[0, :, 0, 3 : 3 + 3 * CHANNELS].split(1, CHANNELS).transpose(0, 2, 1)[:, :, None]),
        channels=CHANNELS,
        window=Window(size=(2, 32), kernel=(1, 3), before=(0, 1)),
        block=CHANNELS,
        rule=rule,
        initial=(load(copied[:, :, :, :1]),) * (fault == "the bias is copied too"),
    )
    between = Map(m.far() if fault == "the source changes" else m.slot(3), 5)
    ops = [Map(copied, load(source.raw)), between, product, Map(copied.raw, 0)]
    assert m.run_both_ways(ops) == ({} if fault else {2: [0]})
