"""Built kernels give numpy's results on every chip, in whatever order the engines take turns."""

import numpy as np
import pytest
from kernel_cases import CHIPS, OPERATIONS, convolve, example_case, operation_case

import tpuhal
from tpuhal.builder import Builder
from tpuhal.numerics import DType

ORDERS = ("compute-first", "dma-first", "random")


def assert_same(outputs, expected):
    assert list(outputs) == list(expected)
    for name, values in expected.items():
        assert outputs[name].dtype == values.dtype
        np.testing.assert_array_equal(outputs[name].astype(np.float32), values.astype(np.float32), name)


def check(chip, operation, dtype):
    with tpuhal.open_device(f"{chip}-sim", order="random") as device:
        kernel, inputs, expected = operation_case(device, operation, dtype)
        with kernel.load(device) as loaded:
            assert_same(loaded.run(inputs), expected)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("operation", "dtype"), OPERATIONS, ids=lambda x: getattr(x, "__name__", str(x)))
def test_an_operation(chip, operation, dtype):
    check(chip, operation, dtype)


@pytest.mark.parametrize("chip", CHIPS[:2])
@pytest.mark.parametrize("dtype", [DType.F16, DType.F32], ids=str)
def test_the_other_floats_of_bm168x(chip, dtype):
    for operation in dict.fromkeys(operation for operation, _ in OPERATIONS):
        if dtype is DType.F32 and operation.__name__ == "matmul":
            with pytest.raises(tpuhal.UnsupportedError, match="matmul for f32"):
                check(chip, operation, dtype)
        else:
            check(chip, operation, dtype)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("name", ["add", "matmul", "sigmoid"])
def test_an_example_in_every_order(chip, name):
    with tpuhal.open_device(f"{chip}-sim") as device:
        kernel, inputs, is_right = example_case(device, name)
    for order in ORDERS:
        with tpuhal.open_device(f"{chip}-sim", order=order) as device, kernel.load(device) as loaded:
            (output,) = loaded.run(inputs).values()
        assert is_right(output), order


@pytest.mark.parametrize("chip", CHIPS)
def test_a_kernel_saved_as_a_model(chip, tmp_path):
    with tpuhal.open_device(f"{chip}-sim") as device:
        kernel, inputs, expected = operation_case(device, convolve, DType.I8)
    kernel.save(tmp_path / "kernel", name="filter")
    assert tpuhal.read(tmp_path / "kernel").nets[0].name == "filter"
    for source in (tmp_path / "kernel", kernel.model()):
        with tpuhal.load(source) as model:
            assert_same(model.run(inputs), expected)


def counting_kernel(device, count):
    """A bf16 tensor's trip through `count` commands, nearly all on the DMA engine, and what it adds."""
    builder = Builder(device)
    x, y = builder.input("x", DType.BF16, [8]), builder.output("y", DType.BF16, [8])
    local, added = builder.tensor(DType.BF16, [8]), 0
    builder.load(local, x)
    for step in range((count - 2) // 2):
        if step % 500 == 0:
            builder.add(local, local, 1)
            added += 1
        builder.store(y, local)
        builder.load(local, y)
    builder.store(y, local)
    return builder.build(), added


@pytest.mark.parametrize("chip", ["cv181x", "bm1684x"])
def test_100000_commands_run_past_the_last_id(chip):
    with tpuhal.open_device(f"{chip}-sim", order="compute-first") as device:
        kernel, added = counting_kernel(device, 100_000)
        with kernel.load(device) as loaded:
            y = loaded.run({"x": np.arange(8).astype(DType.BF16.numpy)})["y"]
    assert y.astype(int).tolist() == [added + start for start in range(8)]
