"""Sums that are estimated round to the same 16 bits as those of the rule, however the errors add up."""

import numpy as np
import pytest

from helpers.compiled_ops import assert_same, kernels_of
from tpuhal.numerics import DType, Rounding
from tpuhal.sim import Convolve, GroupedSum, Window, bits, host_view, load, matmul, rules
from tpuhal.sim.native import estimated_form

F16, BF16 = DType.F16, DType.BF16
RULES = [
    (GroupedSum(), F16),
    (GroupedSum(group_wins=True, infinity_hides_nan=False), BF16),
    (GroupedSum(group=16, garbles_tiny_products=True), F16),
]
every_rule = pytest.mark.parametrize(("rule", "dtype"), RULES, ids=["f16", "bf16", "garbling"])


def loaded(values, dtype):
    with np.errstate(over="ignore"):
        return load(host_view(np.ascontiguousarray(values).astype(dtype.numpy)))


def is_estimated(planner, op):
    return any("Settling" in type(kernel).__name__ for kernel in kernels_of(planner, op))


def product(left, right, starts, rule, dtype, **options):
    result = np.zeros(starts.shape, dtype.numpy)
    factors, initial = (loaded(left, dtype), loaded(right, dtype)), (loaded(starts, DType.F32),)
    return matmul(host_view(result), *factors, len(right), rule=rule, initial=initial, **options), result


def hard_group(kind, size):
    """A group of products whose errors all point one way, as (weights, image)."""
    weights, image = np.full(size, 2.0**-12), np.full(size, 2.0**-12)
    if kind == "cut by the rule":  # The small products are just below its unit, and the large ones cancel.
        image *= 255 / 256
        weights[:2], image[:2] = 1, (1, -1)
    elif kind == "lost by the estimate":  # They are half of the last place of a large partial sum.
        weights[[0, -1]], image[[0, -1]] = 1, (1, -1)
    elif kind == "lost in a long climb":
        weights[:], image[:] = 1, 1
        weights[1::2], image[1::2] = 2.0**-10, 2.0**-10 * 127 / 128
        image[size // 2 :: 2] = -1
    elif kind == "rounded as a group":
        weights[0], image[0] = 1, 1
    return weights, image


HARD = ["cut by the rule", "lost by the estimate", "lost in a long climb", "rounded as a group"]


def sums_beside_ties(kind, rule, dtype):
    """Equal products, with starts that leave sums of many sizes, some of which lie just beside a tie."""
    rng, rows, columns = np.random.default_rng(0), 128, 32
    weights, image = (np.tile(x, 128 // rule.group) for x in hard_group(kind, rule.group))
    starts = 2.0 ** rng.uniform(-14, 0, (rows, columns)) * rng.choice([-1, 1], (rows, columns))
    left, right = np.tile(weights, (rows, 1)), np.tile(image[:, None], columns)
    return product(left, right, starts - weights @ image, rule, dtype)


@every_rule
@pytest.mark.parametrize("kind", HARD)
def test_errors_that_all_point_one_way(planner, rule, dtype, kind):
    op, result = sums_beside_ties(kind, rule, dtype)
    assert is_estimated(planner, op)
    assert_same(planner, [op], result)


@every_rule
@pytest.mark.parametrize(
    ("window", "shape", "channels"),
    [
        (Window(size=(7, 7), kernel=(3, 3), before=(1, 1)), (2, 37, 7, 7), 69),
        (
            Window(size=(9, 270), kernel=(2, 3), stride=(2, 3), dilation=(2, 1), before=(0, 2)),
            (1, 23, 4, 90),
            21,
        ),
        (Window(size=(3, 4), kernel=(2, 9), before=(1, 1), insert=(1, 1)), (1, 16, 6, 2), 64),
    ],
)
def test_convolutions(planner, rule, dtype, window, shape, channels):
    rng, result = np.random.default_rng(0), np.zeros(shape, dtype.numpy)
    # Ordinary products; those around the smallest normal; and those that overflow.
    for scale in [1, 2.0**-17, 2.0**6] if dtype is F16 else [1, 2.0**-61, 2.0**-66, 2.0**58, 2.0**62]:
        op = Convolve(
            result=host_view(result),
            image=loaded(np.maximum(rng.normal(0, scale, (shape[0], channels, *window.size)), 0), dtype),
            weights=loaded(rng.normal(0, scale, (shape[1], channels, *window.kernel)), dtype),
            channels=channels,
            window=window,
            rule=rule,
            block=rule.group * (1 + (channels == 69)),
            pad=loaded(rng.normal(0, scale, (channels, 1, 1)), dtype),
            initial=(loaded(rng.normal(0, min(scale, 1) ** 2, (shape[1], 1, 1)), DType.F32),),
        )
        assert is_estimated(planner, op)
        with np.errstate(all="ignore"):
            assert_same(planner, [op], result)


@every_rule
def test_zeros_nans_infinities_and_extremes(planner, rule, dtype):
    rng = np.random.default_rng(0)
    odd = [0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 6e4, 6e-8, 3e38, 1e30, 1e-30, 1e-39]
    for share, usual in (0.002, 1), (0.05, 1), (0.01, 0):
        left, right, starts = (
            np.where(rng.random(shape) < share, rng.choice(odd, shape), usual * rng.standard_normal(shape))
            for shape in ((150, 128), (128, 19), (150, 19))
        )
        op, result = product(
            left,
            right,
            starts,
            rule,
            dtype,
            finish=lambda x: rules.narrow(x, dtype, nan=bits(x) >> 16 | 0x7FFF),
        )
        assert is_estimated(planner, op)
        with np.errstate(all="ignore"):
            assert_same(planner, [op], result)


def test_columns_that_repeat_take_the_settled_sums(planner):
    rng, result = np.random.default_rng(0), np.zeros((130, 900), np.float16)
    left, right = rng.standard_normal((130, 96)), rng.standard_normal((96, 900))
    right[:, 21:800] = right[:, 20:21]
    bias = loaded(rng.standard_normal((130, 1)), DType.F32)
    op = matmul(
        host_view(result), loaded(left, F16), loaded(right, F16), 96, rule=GroupedSum(), initial=(bias,)
    )
    assert is_estimated(planner, op)
    assert any(getattr(kernel, "skips_repeats", False) for kernel in kernels_of(planner, op))
    assert_same(planner, [op], result)


@pytest.mark.parametrize(
    ("finish", "rounding"),
    [
        (lambda x: x, F16),
        (lambda x: rules.narrow(x, BF16) ^ 1, BF16),
        (lambda x: x * 3, None),
        (lambda x: rules.narrow(x, F16, Rounding.UP), None),
        (lambda x: rules.narrow(x, F16) + (bits(x) & 1), None),
        (lambda x: rules.narrow(x, F16) + rules.narrow(x, BF16), None),
    ],
)
def test_only_a_sum_that_is_used_for_nothing_but_its_rounding_is_estimated(finish, rounding):
    op, _ = product(np.ones((2, 2)), np.ones((2, 2)), np.ones((2, 2)), GroupedSum(), F16, finish=finish)
    assert estimated_form.only_rounding(op) is rounding
