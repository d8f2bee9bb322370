"""The kernel builder's operations, in each of the chip's types, on values that need no rounding."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tpuhal.numerics import Array, DType
from tpuhal_conformance.support import SHAPE, small
from tpuhal_testing import Bench, assert_tensors_equal

pytestmark = pytest.mark.needs("kernels")

_ARITHMETIC = ("add", "subtract", "multiply", "maximum", "minimum")


def _types(bench: Bench, *, products: bool = False) -> list[DType]:
    types = [
        each for each in bench.device.emitter().types if not products or each.is_float or each is DType.I8
    ]
    assert types, "the emitter names no type for this operation"
    return types


def _windows(image: Array) -> Array:
    """2 by 2, at a stride of 2."""
    return sliding_window_view(image.astype(np.float32), (2, 2), axis=(2, 3))[:, :, ::2, ::2]


@pytest.mark.needs("arithmetic")
@pytest.mark.parametrize("name", _ARITHMETIC)
def test_arithmetic_on_tensors_and_constants(bench: Bench, name: str) -> None:
    for dtype in _types(bench):
        a, b = 2 * small(dtype, SHAPE, 1) + small(dtype, SHAPE, 2), small(dtype, SHAPE, 3)
        a = a.astype(dtype.numpy)
        for right, operand in ((b, bench.put(b)), (np.array(2, dtype.numpy), 2)):
            result = bench.tensor(dtype, SHAPE)
            getattr(bench, name)(result, bench.put(a), operand)
            assert_tensors_equal(bench.get(result), getattr(np, name)(a, right))


@pytest.mark.needs("arithmetic")
def test_the_engines_wait_for_each_other(bench: Bench) -> None:
    """One local tensor is loaded, doubled and stored over and over."""
    dtype = _types(bench)[0]
    rows = small(dtype, (20, 16))
    stored, local = bench.put_global(rows), bench.tensor(dtype, (1, 16))
    for row in range(len(rows)):
        bench.load(local, stored[row : row + 1])
        bench.add(local, local, local)
        bench.store(stored[row : row + 1], local)
    assert_tensors_equal(bench.get(stored), rows + rows)


@pytest.mark.needs("matmul")
def test_matrix_product(bench: Bench) -> None:
    """A chip that has narrower types need not multiply matrices of f32."""
    types = _types(bench, products=True)
    for dtype in [each for each in types if each is not DType.F32] or types:
        a, b, result = small(dtype, (3, 11), 1), small(dtype, (11, 21), 2), bench.matrix(dtype, 3, 21)
        bench.matmul(result, bench.put_matrix(a), bench.put_matrix(b))
        assert_tensors_equal(
            bench.get(result), (a.astype(np.float32) @ b.astype(np.float32)).astype(dtype.numpy)
        )


@pytest.mark.needs("convolution")
def test_convolution(bench: Bench) -> None:
    for dtype in _types(bench, products=True):
        image, weights = small(dtype, (2, 3, 4, 6), 1), small(dtype, (5, 3, 2, 2), 2)
        expected = np.einsum("ncyxij,fcij->nfyx", _windows(image), weights.astype(np.float32))
        result = bench.tensor(dtype, expected.shape)
        bench.convolve(result, bench.put(image), bench.filters(weights), stride=2)
        assert_tensors_equal(bench.get(result), expected.astype(dtype.numpy))


@pytest.mark.needs("pooling")
@pytest.mark.parametrize(("name", "reduction"), [("max_pool", "max"), ("average_pool", "mean")])
def test_pooling(bench: Bench, name: str, reduction: str) -> None:
    for dtype in _types(bench, products=True):
        image = (4 * small(dtype, (2, 3, 4, 6))).astype(dtype.numpy)
        expected = getattr(_windows(image), reduction)(axis=(4, 5))
        result = bench.tensor(dtype, expected.shape)
        getattr(bench, name)(result, bench.put(image), kernel=2, stride=2)
        assert_tensors_equal(bench.get(result), expected.astype(dtype.numpy))


@pytest.mark.needs("look_up")
def test_table_look_up(bench: Bench) -> None:
    for dtype in _types(bench, products=True):
        entries = np.random.default_rng(0).integers(-100, 100, 256).astype(dtype.numpy)
        indices, result = np.arange(-120, 120, 8).reshape(SHAPE), bench.tensor(dtype, SHAPE)
        bench.look_up(result, bench.put(indices.astype(dtype.numpy)), bench.table(entries))
        assert_tensors_equal(bench.get(result), entries[indices])
