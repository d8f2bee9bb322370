"""Every compiled kernel gives the bits of its numpy definition, on every target and any number of threads."""

import attrs
import numpy as np
import pytest

import tpuhal
from helpers.compiled_ops import assert_same, kernels_of
from tpuhal.numerics import DType, Rounding
from tpuhal.sim import Convolve, Map, Window, block_code, copy, expr, host_view, matmul, rules, windows
from tpuhal.sim.expr import load, scalar, select
from tpuhal.sim.memories import LocalMemory
from tpuhal.sim.native import (
    block_kernel,
    compiler,
    moderate_scales,
    plan,
    self_check,
    sum_forms,
    target,
    winograd,
)
from tpuhal.sim.native.dot_kernel import DotKernel
from tpuhal.sim.native.planner import Planner
from tpuhal.sim.native.product_kernel import ProductKernel
from tpuhal.sim.sums import AlternatingSum, GroupedSum, IntegerSum
from tpuhal.sim.truncating_sum import TruncatingSum

FLOAT_EDGES = [0, -0.0, 0.5, -0.5, 1.5, 2.5, 1e-45, 1e-39, 2.0**-126, 1 - 2.0**-24, 6e-8, 2.0**-25, 6.1e-5]
FLOAT_EDGES += [65504, 65519, 65520, 2.0**31, -(2.0**31), 2.0**32, 3.4e38, np.inf, -np.inf, np.nan]


def values(rng, dtype, shape):
    """Random values, half of them at an edge."""
    if dtype.is_float:
        plain = rng.standard_normal(shape) * 2.0 ** rng.integers(-20, 20, shape)
        edges = FLOAT_EDGES
    else:
        low, high = dtype.range
        plain = rng.integers(low, high + 1, shape) >> rng.integers(0, dtype.bits, shape)
        edges = [low, low + 1, 0, 1, 2, high - 1, high]
    with np.errstate(over="ignore"):
        return np.where(rng.random(shape) < 0.5, plain, rng.choice(edges, shape)).astype(dtype.numpy)


def canonical(x):
    return select(rules.is_nan(x), 0, expr.bits(x))


def mixed(*parts):
    """One integer that changes with any of the parts."""
    total = expr.expression(0)
    for i, part in enumerate(parts):
        part = canonical(part) if part.is_float else part
        total = total ^ expr.wrap(part * (2 * i + 1), DType.I32) ^ part >> 32
    return total


I32, U32, I8, F32, F16, BF16 = DType.I32, DType.U32, DType.I8, DType.F32, DType.F16, DType.BF16
FP8 = [DType.F8E4M3, DType.F8E5M2]
EXPRESSIONS = {
    "narrow integers": (
        I8,
        lambda a, b: mixed(a + b, a - b, a * b, abs(a), ~a, a & b, a | b, a >> b, a << b),
    ),
    "wide integers": (I32, lambda a, b: mixed(a * b, abs(a), a >> b, a * b >> 40, expr.bit_length(a * b))),
    "unsigned": (U32, lambda a, b: mixed(a * b, expr.maximum(a, b), expr.wrap(a, I8), expr.to_float(a))),
    "conditions": (
        I32,
        lambda a, b: select((a < b) ^ a.equals(1) | ~(b >= scalar(7)), a, expr.minimum(b, -3)),
    ),
    "rounding shifts": (I32, lambda a, b: mixed(*(rules.shift(a, expr.wrap(b, I8), r) for r in Rounding))),
    "rare": (I32, lambda a, b: expr.rarely(a.equals(2) & b.equals(1), a * b << 33 >> 31, a)),
    "arithmetic": (
        F32,
        lambda a, b: mixed(a + b, a - b, a * b, a / b, -a, expr.unary("sqrt", a), a * scalar(0.1)),
    ),
    "doubles": (
        F32,
        lambda a, b: mixed(expr.to_float(expr.to_float(a, "f64") * expr.to_float(b, "f64") + 0.1)),
    ),
    "whole floats": (F32, lambda a, b: mixed(*(rules.round_whole(a, r) for r in Rounding))),
    "to integers": (F32, lambda a, b: mixed(*(expr.truncate(a, t) for t in (I8, DType.U16, I32, U32)))),
    "narrowing": (
        F32,
        lambda a, b: mixed(rules.narrow(a, F16), rules.narrow(a, BF16), rules.narrow(b, F16, Rounding.UP)),
    ),
    "chip floats": (
        F32,
        lambda a, b: mixed(rules.multiply_flushing(rules.flush(a), b), rules.add_toward_zero(a, b)),
    ),
    "f16": (F16, lambda a, b: expr.bits(expr.maximum(a, b))),
    "bf16": (BF16, lambda a, b: expr.bits(expr.minimum(a, b))),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_primitives(planner, name):
    dtype, function = EXPRESSIONS[name]
    rng = np.random.default_rng(0)
    a, b, result = values(rng, dtype, (50, 61)), values(rng, dtype, (50, 61)), np.zeros((50, 61), np.int32)
    assert_same(planner, [Map(host_view(result), function(load(host_view(a)), load(host_view(b))))], result)


@pytest.mark.parametrize("dtype", [F16, *FP8], ids=str)
def test_every_narrow_float_widens_to_its_value(planner, dtype):
    every = np.arange(1 << dtype.bits).astype(f"u{dtype.itemsize}").view(dtype.numpy)
    result = np.zeros(every.size, np.float32)
    assert_same(planner, [Map(host_view(result), load(host_view(every)))], result)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(result, every.astype(np.float32))
    np.testing.assert_array_equal(np.signbit(result), np.arange(every.size) >= every.size // 2)


def every_kind_of_f32():
    """Each sign, exponent and leading fraction, with the low bits that decide a rounding."""
    high = np.arange(1 << 16, dtype=np.uint32) << 16
    return np.add.outer(high, np.array([0, 1, 0x1000, 0x3000, 0x8000, 0xFFFF], np.uint32)).view(np.float32)


@pytest.mark.parametrize("dtype", [F16, BF16, *FP8], ids=str)
def test_narrowing_keeps_nans_infinities_and_subnormals(planner, dtype):
    x = every_kind_of_f32()
    stored, rounded = np.zeros(x.shape, dtype.numpy), np.zeros_like(x)
    value = load(host_view(x))
    ops = [Map(host_view(stored), value), Map(host_view(rounded), rules.round_float(value, dtype))]
    assert_same(planner, ops, stored, rounded)
    with np.errstate(all="ignore"):
        expected = x.astype(dtype.numpy).astype(np.float32)
        np.testing.assert_array_equal(stored.astype(np.float32), expected)
        np.testing.assert_array_equal(rounded[:, 0], expected[:, 0])


@pytest.mark.parametrize("dtype", FP8, ids=str)
def test_directed_rounding_to_fp8_gives_the_neighbours(dtype):
    finite = np.arange(256, dtype=np.uint8).view(dtype.numpy).astype(np.float32)
    finite = np.unique(finite[np.isfinite(finite)])
    x = every_kind_of_f32().ravel()
    x = x[(x.view(np.int32) & 0x7FFFFFFF) <= finite[-1].view(np.int32)]
    below, above = finite[np.searchsorted(finite, x, "right") - 1], finite[np.searchsorted(finite, x)]
    for rounding, expected in (Rounding.DOWN, below), (Rounding.UP, above):
        result = np.zeros(x.shape, dtype.numpy)
        Map(host_view(result), rules.narrow(load(host_view(x)), dtype, rounding)).evaluate()
        np.testing.assert_array_equal(result.astype(np.float32), expected)


def test_what_has_no_meaning_is_refused():
    x, n = load(host_view(np.ones(1, np.float32))), load(host_view(np.ones(1, np.int8)))
    result = host_view(np.ones((1, 1), np.int8))
    for wrong in (
        lambda: x & x,
        lambda: x >> 1,
        lambda: n / n,
        lambda: (n < 1) + (n < 2),
        lambda: rules.narrow(expr.to_float(x, "f64"), F16),
        lambda: matmul(result, x, x, 1),
        lambda: matmul(result, x, x, 1, rule=GroupedSum(), initial=(x, x)),
    ):
        with pytest.raises(TypeError):
            wrong()
    for wrong in (
        lambda: rules.narrow(x, I8),
        lambda: rules.widen(n, I8),
        lambda: rules.saturate(n, F16),
        lambda: expr.truncate(x, DType.F8E4M3),
        lambda: Map(result.astype(DType.I4), n),
    ):
        with pytest.raises(tpuhal.Error):
            wrong()


@pytest.mark.parametrize("width", [1, 3, 7, 37])
def test_layouts_and_overlaps(planner, width):
    local = LocalMemory(4, 4096)
    local.data[:] = np.random.default_rng(0).integers(0, 256, local.data.shape)

    def tensor(address, step=1, dtype=DType.I16):
        return local.view(address, dtype, (2, 6, 2, width), (400, 160, 80, step))

    matrix = local.view(2200, DType.I16, (3, 8 * width), (200, 5), run=5)
    bias = local.view(4000, DType.I8, (1, 6, 1, 1), (0, 1, 0, 0))
    table = local.view(3700, DType.I8, (6, 1, 1, 100), (100, 0, 0, 1), lane_axis=0)
    ops = [
        Map(tensor(0), load(tensor(0)) * 3 + load(bias)),
        Map(tensor(2), load(tensor(0))),
        Map(tensor(4096 + 2000, 2), load(tensor(0, 2)) + load(tensor(80, -1))),
        Map(tensor(2000), expr.lookup(table, load(tensor(0)) >> 8)),
        Map(local.view(3000, DType.I8, (2, width), (1, 2), lane_axis=None), load(tensor(0)[0, 0])),
        *copy(matrix, tensor(0)),
    ]
    assert_same(planner, ops, local.data)


def test_folds(planner):
    rng = np.random.default_rng(0)
    image, weights = values(rng, I8, (2, 5, 9, 40)), host_view(values(rng, I8, (9, 5, 1, 1)))
    result = np.zeros((2, 5, 5, 20), np.int32)
    window = Window(size=(9, 40), kernel=(3, 3), stride=(2, 2), before=(1, 1))
    maps, taps = windows(host_view(image), window, result.shape, pad=scalar(3))
    largest = expr.fold(expr.maximum, -128, taps)
    total = expr.fold(lambda total, x, w: total + (x - largest) * w, scalar(5), taps, weights)
    assert_same(planner, [*maps, Map(host_view(result), total)], result)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("width", [5, 14, 31, 33])
def test_a_depthwise_convolution_stays_within_its_rows(planner, stride, width):
    rng, memory = np.random.default_rng(width), np.full((1, 3, 4, 40), -1, np.int32)
    size, result = (4 * stride, width * stride), host_view(memory)[:, :, :, 2 : 2 + width]
    image, weights = host_view(values(rng, I8, (1, 3, *size))), host_view(values(rng, I8, (9, 3, 1, 1)))
    window = Window(size=size, kernel=(3, 3), stride=(stride, stride), before=(1, 1))
    maps, taps = windows(image, window, result.shape, pad=scalar(3))
    total = expr.fold(lambda total, x, w: total + x * w, load(result), taps, weights)
    assert_same(planner, [*maps, Map(result, total)], memory)


RULES = {
    "int8": (IntegerSum(), I8, 4),
    "int32": (IntegerSum(), I32, 1),
    "alternating": (AlternatingSum(), F32, 1),
    "four accumulators": (AlternatingSum(accumulators=4), F32, 35),
    "f16 groups": (GroupedSum(group=16, garbles_tiny_products=True), F16, 16),
    "bf16 groups": (GroupedSum(), BF16, 32),
    "e4m3 groups": (GroupedSum(group=64), DType.F8E4M3, 64),
    "e5m2 groups": (GroupedSum(group=64), DType.F8E5M2, 64),
    "truncating": (TruncatingSum(), BF16, 35),
}
WINDOWS = [
    (Window(size=(7, 7), kernel=(3, 3), before=(1, 1)), (2, 37, 7, 7)),
    (Window(size=(9, 70), kernel=(2, 3), stride=(2, 3), dilation=(2, 1), before=(0, 2)), (1, 5, 4, 25)),
    (Window(size=(3, 4), kernel=(2, 9), before=(1, 1), insert=(1, 1), insert_last=(0, 1)), (1, 1, 6, 2)),
]


def factors(rng, dtype, shape, scale):
    if not dtype.is_float:
        return values(rng, dtype, shape)
    sizes = scale * 2.0 ** rng.integers(-8, 3, shape) * (rng.random(shape) < 0.8)
    with np.errstate(over="ignore"):
        return (rng.standard_normal(shape) * sizes).astype(dtype.numpy)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(("window", "shape"), WINDOWS)
def test_convolutions(planner, name, window, shape):
    rule, dtype, block = RULES[name]
    rng = np.random.default_rng(0)
    # Ordinary products; those around the smallest normal; and those that overflow.
    scales = [1, 2.0**-19, 2.0**14] if dtype is F16 else [1, 2.0**-58, 2.0**63]
    for scale in [2.0**-3] if dtype in FP8 else scales if dtype.is_float else [1]:
        image = factors(rng, dtype, (shape[0], 35, *window.size), scale)
        weights = factors(rng, dtype, (shape[1], 35, *window.kernel), scale)
        pad = factors(rng, dtype, (35, 1, 1), scale)
        result = factors(rng, F32 if dtype.is_float else I32, shape, min(scale, 1) ** 2)
        op = Convolve(
            result=host_view(result),
            image=load(host_view(image)),
            weights=load(host_view(weights)),
            channels=35,
            window=window,
            rule=rule,
            block=block,
            pad=load(host_view(pad)),
            inserted=1,
            initial=(load(host_view(result)),),
        )
        assert_same(planner, [op], result)


NAN_RULES = [
    (AlternatingSum(), F32),
    (AlternatingSum(weights_win=True, second_wins=True, accumulators=4), F32),
    (GroupedSum(), BF16),
    (GroupedSum(group_wins=True, infinity_hides_nan=False), BF16),
    (GroupedSum(garbles_tiny_products=True), F16),
]


@pytest.mark.parametrize("rows", [3, 19])
def test_one_odd_factor_among_many_groups(planner, rows):
    rng = np.random.default_rng(0)
    odd = [
        (1, 1),
        (np.nan, 1),
        (1, np.nan),
        (np.inf, 0),
        (0, -np.inf),
        (3e38, 3e38),
        (1e30, 1),
        (1e-19, 1e-19),
    ]
    for term in (0, 45, 127):
        for a, b in odd:
            left, right = (rng.standard_normal(shape, np.float32) for shape in ((rows, 128), (128, 40)))
            left[1, term // 32 * 32 :][:32] = 0
            left[1, term], right[term, 21] = a, b
            result = np.zeros((rows, 40), np.float32)
            factors = (load(host_view(x.astype(DType.BF16.numpy))) for x in (left, right))
            assert_same(planner, [matmul(host_view(result), *factors, 128, rule=GroupedSum())], result)


def test_a_product_is_flushed_only_if_it_is_tiny_once_rounded(planner):
    left = np.float32(
        [[2.0**-126 * (1 + 2.0**-23)], [2.0**-126], [-(2.0**-63) * (1 + 2.0**-23)], [0], [3e38]]
    )
    right = np.float32([[1 - 2.0**-23, 1 - 2.0**-24, 2.0**-63 * (1 - 2.0**-23), 0, 3e38]])
    result = np.zeros((5, 5), np.float32)
    op = matmul(host_view(result), load(host_view(left)), load(host_view(right)), 1, rule=AlternatingSum())
    with np.errstate(all="ignore"):
        assert_same(planner, [op], result)
    assert (result[0, 0], result[1, 1], result[2, 2]) == (2.0**-126, 0, -(2.0**-126))


@pytest.mark.parametrize(("rule", "dtype"), NAN_RULES, ids=range(len(NAN_RULES)))
@pytest.mark.parametrize("columns", [1, 19], ids=["vector", "matrix"])
def test_products_give_the_rules_own_nans(planner, rule, dtype, columns):
    rng = np.random.default_rng(0)
    for scale, odd in (1, 0), (2.0**-19 if dtype is F16 else 2.0**-58, 0), (1, 0.01), (1, 0.2), (2.0**62, 0):
        left, right = (factors(rng, dtype, shape, scale) for shape in ((37, 96), (96, columns)))
        result = factors(rng, F32, (37, columns), 1)
        for each, kind, share in (left, dtype, odd), (right, dtype, odd * (columns > 1)), (result, F32, odd):
            words = each.view(f"u{each.itemsize}")
            low_bits = rng.integers(0, 128, each.shape) * (rng.random(each.shape) < 0.5)
            special = np.array(np.inf, kind.numpy).view(words.dtype) | low_bits.astype(words.dtype)
            words[...] = np.where(rng.random(each.shape) < share, words & 1 << kind.bits - 1 | special, words)
        view, (a, b) = host_view(result), (load(host_view(each)) for each in (left, right))
        op = matmul(view, a, b, 96, rule=rule, initial=(load(view),))
        assert not any(task.redo for task in planner.tasks(op))
        with np.errstate(all="ignore"):
            assert_same(planner, [op], result)


@pytest.mark.parametrize("takes", [DType.U8, I8], ids=str)
@pytest.mark.parametrize("dtype", [DType.U8, I8], ids=str)
@pytest.mark.parametrize(("window", "shape"), WINDOWS)
def test_products_of_four_bytes_at_once(takes, dtype, window, shape):
    quads = attrs.evolve(target.named("host"), quad_product=target.SPELT_OUT, quad_image=takes)
    rng = np.random.default_rng(0)
    for channels, block in (35, 8), (2, 1), (8, 3):
        result = values(rng, I32, shape)
        op = Convolve(
            result=host_view(result),
            image=load(host_view(values(rng, dtype, (shape[0], channels, *window.size)))),
            weights=load(host_view(values(rng, I8, (shape[1], channels, *window.kernel)))),
            channels=channels,
            window=window,
            block=block,
            pad=scalar(100),
            initial=(load(host_view(result)),),
        )
        assert sum_forms.Integers.of(op, quads).run == 4
        assert_same(Planner(quads, 2), [op], result)


@pytest.mark.skipif(not target.named("generic").x86, reason="needs LLVM's x86 back end")
@pytest.mark.parametrize(("cpu", "lanes"), [("alderlake", 8), ("znver4", 16)])
def test_vnni_kernels_use_the_instruction(cpu, lanes):
    vnni = target.Target(cpu, lanes=lanes, quad_product=f"x86.avx512.vpdpbusd.{32 * lanes}")
    module = compiler.optimised(ProductKernel(sum_forms.Integers(4), 6, 2).source("k", vnni), vnni)
    assert compiler._machine(cpu, "").emit_assembly(module).count("vpdpbusd") >= 12


def test_a_target_whose_kernels_are_wrong_is_not_used(monkeypatch, caplog):
    host = target.named("host")
    quads = attrs.evolve(host, quad_product=target.SPELT_OUT)
    assert self_check.trusted(quads, host) is quads
    monkeypatch.setattr(Convolve, "evaluate", lambda op: op.result.write(1))
    assert self_check.trusted(attrs.evolve(quads, registers=17), host) is host
    assert "wrong results" in caplog.text


@pytest.mark.parametrize("largest", [False, True])
def test_3x3_integer_convolutions_with_fewer_products(planner, largest):
    rng = np.random.default_rng(0)
    image, weights = values(rng, DType.U8, (2, 34, 8, 10)), values(rng, I8, (35, 34, 3, 3))
    if largest:
        image[:], weights[:] = 255, -128
    result = values(rng, I32, (2, 35, 7, 11))
    op = Convolve(
        result=host_view(result),
        image=load(host_view(image)),
        weights=load(host_view(weights)) - 127,
        channels=34,
        window=Window(size=(8, 10), kernel=(3, 3), before=(1, 2)),
        block=64,
        pad=scalar(200),
        initial=(load(host_view(result)),),
    )
    assert winograd.suits(op)
    assert_same(planner, [op], result)


def test_a_long_product_that_starts_from_a_subnormal_is_redone_once(planner, monkeypatch):
    monkeypatch.setattr(plan, "_BATCH_NANOSECONDS", 100)
    left, right = np.full((2, 1), 2.0**-126, np.float32), np.ones((1, 2000), np.float32)
    result = np.zeros((2, 2000), np.float32)
    result[0, 0] = 1e-39
    left, right, start = (load(host_view(x)) for x in (left, right, result))
    op = matmul(host_view(result), left, right, 1, rule=TruncatingSum(), initial=(start,))
    assert_same(planner, [op], result)


def test_truncating_sums_overflow_without_being_redone(planner):
    rng = np.random.default_rng(0)
    odd = [3.38e38, -3.38e38, 2e38, -2e38, 1e20, np.inf, -np.inf, np.nan, 0]

    def some(*shape):
        return np.where(rng.random(shape) < 0.1, rng.choice(odd, shape), rng.standard_normal(shape))

    left, right = (load(host_view(x.astype(BF16.numpy))) for x in (some(21, 5), some(5, 90)))
    starts, result = some(21, 90).astype(np.float32), np.zeros((21, 90), np.float32)
    op = matmul(host_view(result), left, right, 5, rule=TruncatingSum(), initial=(load(host_view(starts)),))
    planner.bound_plan([planner.tasks(op)]).run(None, None)
    np.testing.assert_array_equal(result, op.totals()[0, :, 0])
    assert 0.2 < np.isinf(result).mean() < 0.8


def test_arms_integer_sums_in_instructions_that_any_host_has():
    left, right = np.random.default_rng(0).integers(-128, 128, (2, 21, 21), np.int8)
    result = np.zeros((21, 21), np.int32)
    op = matmul(host_view(result), load(host_view(left)), load(host_view(right)), 21, rule=IntegerSum())
    assert_same(Planner(attrs.evolve(target.named("generic"), widening_sums=True), 1), [op], result)


def test_a_product_may_overwrite_its_own_factors(planner):
    square = values(np.random.default_rng(0), I8, (70, 70))
    view = host_view(square)
    op = matmul(view, load(view), load(view), 70, finish=lambda total: total >> 7)
    assert_same(planner, [op], square)


def test_a_kernel_far_taller_than_its_result_is_not_computed_in_between(planner):
    def convolve(rows):
        window = Window(size=(rows, 1), kernel=(rows, 1))
        result, one = host_view(np.zeros((2, 1, 1, 1), np.int32)), scalar(1)
        return Convolve(result=result, image=one, weights=one, channels=32, window=window)

    assert planner.tasks(convolve(30_000)) is None
    with pytest.raises(tpuhal.LimitError, match="terms in one sum"):
        convolve(60_000)


@pytest.mark.parametrize("spread", [0.5, 3, 20, 200])
def test_decompressing_bytes(planner, spread, monkeypatch):
    monkeypatch.setenv("TPUHAL_COMPILE", "never")
    rng, coding = np.random.default_rng(0), block_code.Coding(signed=1, bias0=3)
    elements = (rng.standard_normal(150) * spread).astype(np.int64).astype(np.uint8)
    whole = np.concatenate(block_code.compress(elements, coding))
    for trial in range(60):
        stream = whole[: whole.size - trial % 3].copy()
        stream[rng.integers(stream.size, size=trial // 20)] ^= 1 << trial % 8
        got = block_kernel.decompress(stream, elements.size, coding.elements(), planner.target)
        if got is None:
            with pytest.raises(tpuhal.CommandError):
                block_code.decompress(stream, elements.size, coding)
        else:
            np.testing.assert_equal(got, block_code.decompress(stream, elements.size, coding))


@pytest.mark.parametrize("stored", [DType.U8, I8, DType.I16, F16, DType.F32], ids=str)
@pytest.mark.parametrize(("group", "scaled_run"), [(32, 64), (16, 192), (32, 8)])
def test_a_vector_times_weights_that_are_computed_on_the_way(planner, stored, group, scaled_run):
    rng, rows, terms = np.random.default_rng(group), 21, 192
    raw = load(host_view(values(rng, stored, (rows, terms))))
    scales = host_view(values(rng, BF16, (rows, terms // scaled_run)))
    scales = scales.take(1, np.arange(terms) // scaled_run)
    weights = (raw if stored.is_float else expr.to_float(raw - scalar(3))) * load(scales)
    vector, result = rng.standard_normal((terms, 1)).astype(BF16.numpy), np.zeros((rows, 1), np.float32)
    weights, rule = (
        rules.round_float(select(rules.is_nan(weights), 0.5, weights), BF16),
        GroupedSum(group=group),
    )
    product = matmul(host_view(result), weights, load(host_view(vector)), terms, rule=rule)
    assert any(isinstance(kernel, DotKernel) for kernel in kernels_of(planner, product))
    assert_same(planner, [product], result)


def test_dequantising_takes_a_shortcut_only_for_moderate_scales(planner):
    rng, odd = (
        np.random.default_rng(0),
        [0, 1e-39, 2.0**-126, 2.0**-41, 2.0**-40, 2.0**41, 3e38, np.inf, np.nan],
    )
    scales = rng.standard_normal((17 * len(odd), 2))
    scales[::17] = np.array(odd)[:, None]
    steady = host_view(scales.astype(BF16.numpy)).take(1, np.arange(128) // 64)
    whole = expr.to_float(load(host_view(values(rng, I8, steady.shape))))
    scaled = rules.flush(whole * load(steady), below=2.0**-123)
    weights = rules.round_float(select(rules.is_nan(scaled), 3.0, scaled), BF16)
    vector, result = rng.standard_normal((128, 1)).astype(BF16.numpy), np.zeros((len(scales), 1), np.float32)
    product = matmul(host_view(result), weights, load(host_view(vector)), 128, rule=GroupedSum())
    kernels = kernels_of(planner, product)
    assert any(isinstance(kernel, DotKernel) and kernel.has_shortcut for kernel in kernels)
    assert_same(planner, [product], result)


@pytest.mark.parametrize("spread", [0, 30, 120])
def test_a_vector_flushes_subnormal_weights_however_large_its_factors(planner, spread):
    rng, result = np.random.default_rng(spread), np.zeros((160, 1), np.float32)
    sizes = np.linspace(-135, -85, 160).round()[:, None] - rng.integers(0, 30, (160, 64))
    weights = (rng.standard_normal(sizes.shape) * 2.0**sizes).astype(BF16.numpy)
    vector = (rng.standard_normal((64, 1)) * 2.0 ** rng.integers(0, spread + 1, (64, 1))).astype(BF16.numpy)
    operands = load(host_view(weights)), load(host_view(vector))
    assert_same(planner, [matmul(host_view(result), *operands, 64, rule=GroupedSum())], result)


@pytest.mark.parametrize("rows", [129, 400])
@pytest.mark.parametrize("bias", [(1,), (900,)], ids=["by row", "by column"])
def test_columns_that_repeat_give_the_same_sums_as_if_they_were_computed(planner, rows, bias):
    rng, result = np.random.default_rng(rows), np.zeros((rows, 900), np.float32)
    left, right = (rng.standard_normal(shape).astype(BF16.numpy) for shape in ((rows, 40), (40, 900)))
    right[:, 21:700] = right[:, 20:21]
    right[39, 333], right[0, 500:600] = 7, np.nan
    start = load(host_view(rng.standard_normal((rows, *bias)).astype(np.float32)))
    product = matmul(
        host_view(result),
        load(host_view(left)),
        load(host_view(right)),
        40,
        rule=GroupedSum(),
        initial=(start,),
    )
    kernels = kernels_of(planner, product)
    assert any(getattr(kernel, "skips_repeats", False) for kernel in kernels) == (bias == (1,))
    assert_same(planner, [product], result)


def test_the_shortcut_rounds_every_byte_times_every_scale_as_narrowing_does():
    scales = (np.arange(128, 256) * np.array([[2.0**-20], [-1.0]])).ravel().astype(BF16.numpy)
    whole, scale = np.arange(-256, 257, dtype=np.int16)[:, None], load(host_view(scales))
    product = rules.flush(expr.to_float(expr.clamp(load(host_view(whole)), -256, 256)) * rules.flush(scale))
    weights = rules.widen(expr.wrap(rules.narrow(product, BF16), DType.I16), BF16)
    shorter = moderate_scales.with_shortcut(
        weights, [node for node in expr.nodes(scale) if node.op == "load"]
    )
    assert shorter.args[2].op == "sub"
    result = np.zeros((whole.size, scales.size), np.float32)
    Map(host_view(result), shorter).evaluate()
    np.testing.assert_array_equal(
        result, (whole * scales.astype(np.float32)).astype(BF16.numpy).astype(np.float32)
    )
