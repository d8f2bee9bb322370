"""Corner values that random commands seldom reach. The expected bits are the vendor simulator's."""

import numpy as np
import pytest

from tpuhal.numerics import DType, Rounding
from tpuhal.sim import Map, host_view, run
from tpuhal.sim.expr import load, scalar
from tpuhal_bm168x.isa import CHIPS
from tpuhal_bm168x.sim.vector import cast_rules, float_rules, integer_rules

BM1684X, BM1688 = CHIPS["bm1684x"], CHIPS["bm1688"]
F32, F16, BF16 = DType.F32, DType.F16, DType.BF16


def bits_of(dtype, value):
    return load(host_view(np.array([value], f"u{dtype.itemsize}").view(f"i{dtype.itemsize}")))


def stored(dtype, expression):
    result = np.zeros(1, f"u{dtype.itemsize}")
    run([Map(host_view(result), expression)])
    return int(result[0])


@pytest.mark.parametrize(
    ("rule", "dtype", "a", "b", "expected"),
    [
        (float_rules.add, F32, 0x7F800001, 0xFFC00002, 0x7FC00001),
        (float_rules.add, F32, 0x7F800000, 0xFF800000, 0xFFC00000),
        (float_rules.add, F32, 0x80000005, 0x80000005, 0x80000000),
        (float_rules.add, F16, 0x0005, 0x0005, 0x000A),
        (float_rules.add, BF16, 0xFFC2, 0x3F80, 0x7FFF),
        (float_rules.multiply, F32, 0x00800000, 0x3F7FFFFF, 0),
        (float_rules.multiply, BF16, 0x0081, 0x3F7E, 0x0080),
        (float_rules.multiply, BF16, 0x0080, 0x3F7F, 0),
        (float_rules.distance, F32, 0x80800000, 0x80800001, 0x80000000),
        (float_rules.distance, F32, 0x7F800001, 0xFFC00002, 0xFFC00002),
        (float_rules.maximum, F32, 0x7F800001, 0x00000005, 0),
        (float_rules.maximum, F16, 0x3C00, 0x7C01, 0x7C01),
        (float_rules.minimum, F32, 0x7F800001, 0x3F800000, 0x7F800001),
        (float_rules.minimum, BF16, 0x0000, 0x8000, 0x8000),
    ],
)
def test_float_arithmetic(rule, dtype, a, b, expected):
    assert stored(dtype, rule(bits_of(dtype, a), bits_of(dtype, b), dtype)) == expected


@pytest.mark.parametrize(
    ("a", "b", "on_bm1684x", "on_bm1688"),
    [
        (0x3F800000, 0x3F800000, 0x3F7FFFFE, 0x3F7FFFFE),
        (0x3F800000, 0xFF800000, 0xFF800000, 0x80000000),
        (0x00000005, 0x80000000, 0xFFC00000, 0xFF800000),
        (0x3F800000, 0xFFC00002, 0x7FC00002, 0xFFC00000),
    ],
)
def test_division(a, b, on_bm1684x, on_bm1688):
    quotients = [
        float_rules.divide(chip, bits_of(F32, a), bits_of(F32, b), F32, 3) for chip in (BM1684X, BM1688)
    ]
    assert [stored(F32, quotient) for quotient in quotients] == [on_bm1684x, on_bm1688]


def test_a_negative_f16_subnormal_has_a_root_on_bm1688():
    assert stored(F16, float_rules.rsqrt(BM1688, bits_of(F16, 0x8005), F16, 1)) == 0x1C4A


@pytest.mark.parametrize(("x", "expected"), [(0x3FAAAAAB, 127), (0x3FAAAAAC, 128), (0xBFFFFFFF, 127)])
def test_a_positive_exponent_rounds_up_past_four_thirds(x, expected):
    assert stored(F32, float_rules.exponent(bits_of(F32, x), F32)) == expected


@pytest.mark.parametrize(
    ("source", "target", "rounding", "x", "expected"),
    [
        (F32, F16, Rounding.TOWARD_ZERO, 0x7F7FFFFF, 0x7C00),
        (DType.I32, F16, Rounding.TOWARD_ZERO, 0x18CFA0F7, 0x7BFF),
        (F32, F16, Rounding.HALF_UP, 0xBDAAB000, 0xAD56),
        (F32, F16, Rounding.HALF_EVEN, 0xFFC00002, 0xFFFF),
        (F32, DType.I8, Rounding.UP, 0x00000005, 1),
        (F32, DType.I32, Rounding.HALF_EVEN, 0x7F800001, 0),
        (F16, F32, Rounding.HALF_EVEN, 0xFE02, 0xFFFFFFFF),
    ],
)
def test_casts(source, target, rounding, x, expected):
    assert stored(target, cast_rules.cast(BM1684X, bits_of(source, x), source, target, rounding)) == expected


def test_each_chip_overflows_a_shift_in_its_own_way():
    product = bits_of(DType.I32, 0x7FFFFFFF) * scalar(0x7FFFFFFF)
    scaled = [integer_rules.scale(chip, product, scalar(2), Rounding.DOWN) for chip in (BM1684X, BM1688)]
    assert [stored(DType.I16, integer_rules.saturate(each, DType.I16)) for each in scaled] == [0x8000, 0x7FFF]


@pytest.mark.parametrize("rounding", [Rounding.HALF_UP, Rounding.HALF_AWAY])
@pytest.mark.parametrize("source", [np.int8, np.uint16, np.int32, np.uint32])
def test_requantizing_in_32_bits_equals_whole_number_arithmetic(source, rounding):
    rng, limits = np.random.default_rng(0), np.iinfo(source)
    # Short multipliers make ties common.
    x = (rng.integers(limits.min, limits.max + 1, 4000) >> rng.integers(0, limits.bits, 4000)).astype(source)
    multipliers = (rng.integers(-(2**31), 2**31, 4000) >> rng.integers(0, 32, 4000)).astype(np.int32)
    amounts = rng.integers(-63, 0, 4000).astype(np.int8)
    x[:64], multipliers[:128:2] = [limits.min] * 32 + [limits.max] * 32, -(2**31)

    def rounded(product, n):
        ties_down = product < 0 and rounding is Rounding.HALF_AWAY
        return min(max((product + (1 << n - 1) - ties_down >> n) + 7, -32768), 32767)

    result = np.zeros(4000, np.int16)
    operands = (load(host_view(each)) for each in (x, multipliers, amounts))
    value = integer_rules.requantize(BM1684X, *operands, scalar(7), rounding, DType.I16)
    run([Map(host_view(result), integer_rules.saturate(value, DType.I16))])
    assert result.tolist() == [
        rounded(int(a) * int(m), -int(n)) for a, m, n in zip(x, multipliers, amounts, strict=True)
    ]
